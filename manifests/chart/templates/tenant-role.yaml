{{- if and (include "nvlink.enabled" .) (ne (toString .Values.aggregateRoles) "false") }}
{{- $labels := dict }}
{{- range list "view" "edit" "admin" }}
{{- $_ := set $labels (printf "rbac.authorization.k8s.io/aggregate-to-%s" .) "true" }}
{{- end }}
# What a tenant's `status`, `explain` and `doctor --pod` read. Editors get no more, because whoever may change a domain
# can take its protection off.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "nvlink.name" . }}-view
  labels:
    {{- include "nvlink.labelsWith" (list . $labels) | nindent 4 }}
rules:
  - apiGroups: [resource.nvidia.com]
    resources: [computedomains]
    verbs: [get, list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaimtemplates]
    verbs: [get, list, watch]
{{- end }}
