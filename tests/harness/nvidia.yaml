# What NVIDIA's DRA driver installs, cut down to the rules that bear on us.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: computedomains.resource.nvidia.com
spec:
  group: resource.nvidia.com
  scope: Namespaced
  names: {kind: ComputeDomain, plural: computedomains}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              required: [numNodes, channel]
              x-kubernetes-validations:
                - {rule: self == oldSelf, message: the spec is immutable}
              properties:
                numNodes: {type: integer, minimum: 0}
                channel:
                  type: object
                  required: [resourceClaimTemplate]
                  properties:
                    allocationMode: {type: string, enum: [Single, All], default: Single}
                    resourceClaimTemplate:
                      type: object
                      required: [name]
                      properties:
                        name: {type: string}
