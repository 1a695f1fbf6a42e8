{{- if and (include "nvlink.enabled" .) (include "nvlink.tendsShares" .) }}
{{- $name := include "nvlink.name" . }}
# RBAC can grant only the right to delete any Pod, and to create or delete any claim. This policy narrows both to shares.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-shares
  labels:
    {{- include "nvlink.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
      - {apiGroups: [resource.k8s.io], apiVersions: ["*"], resources: [resourceclaims], operations: [CREATE, DELETE]}
  matchConditions:
    - name: is-our-account
      expression: {{ include "nvlink.isAccount" (printf "%s-reconciler" $name) }}
  variables:
    - {name: it, expression: "dyn(request.operation == 'CREATE' ? object : oldObject)"}
    - {name: isPod, expression: "request.resource.resource == 'pods'"}
  validations:
    - expression: "variables.isPod || variables.it.metadata.name.matches('{{ include "nvlink.shareRegex" . }}')"
      message: nvlink-webhook may create or delete only the claim of a share
      reason: Forbidden
    - expression: >-
        !variables.isPod || (variables.it.spec.?nodeName.orValue('') == '' &&
        variables.it.spec.?resourceClaims.orValue([]).exists(claim,
        claim.?resourceClaimName.orValue('').matches('{{ include "nvlink.shareRegex" . }}')) &&
        variables.it.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind in ['ReplicaSet', 'StatefulSet']))
      message: nvlink-webhook may delete only an unbound Pod of a share that a ReplicaSet or StatefulSet owns
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-shares
  labels:
    {{- include "nvlink.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}-shares
  validationActions: [Deny]
{{- end }}
