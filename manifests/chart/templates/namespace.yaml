{{- if and (include "nvlink.enabled" .) .Values.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace }}
  labels:
    {{- /* No other profile allows a Pod on the node's network. */}}
    {{- $profile := empty .Values.webhook.hostNetwork | ternary "restricted" "privileged" }}
    {{- include "nvlink.labelsWith" (list . (dict "pod-security.kubernetes.io/enforce" $profile)) | nindent 4 }}
{{- end }}
