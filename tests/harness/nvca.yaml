# The shape of NVCA's MiniService: cluster-scoped, with a spec that may hold anything.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: miniservices.nvca.nvcf.nvidia.io
spec:
  group: nvca.nvcf.nvidia.io
  scope: Cluster
  names: {kind: MiniService, plural: miniservices}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
