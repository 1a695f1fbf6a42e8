{{- if and (include "nvlink.enabled" .) .Values.protectDomains }}
{{- $name := include "nvlink.name" . }}
# A finalizer would protect nothing: the driver stops IMEX as soon as a deletion begins.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "nvlink.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [resource.nvidia.com]
        apiVersions: ["*"]
        resources: [computedomains]
        operations: [DELETE]
    objectSelector:
      matchLabels:
        nvlink-webhook.io/in-use: "true"
    namespaceSelector:
      matchExpressions:
        {{- include "nvlink.namespaces" . | nindent 8 }}
  validations:
    - expression: >-
        has(namespaceObject.metadata.deletionTimestamp) ||
        oldObject.metadata.?annotations[?'nvlink-webhook.io/force-delete'].orValue('') == 'true'
      messageExpression: >-
        'Pods use this ComputeDomain, and deleting it would stop IMEX under them. To force it, first run: ' +
        'kubectl annotate computedomain ' + oldObject.metadata.name + ' -n ' + oldObject.metadata.namespace +
        ' nvlink-webhook.io/force-delete=true'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "nvlink.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
