{{- if .Values.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace }}
  labels:
    {{- include "nvlink.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: restricted
{{- end }}
