{{- if and (include "nvlink.enabled" .) .Values.networkPolicy.enabled }}
# Egress is left open: we call only the API server, whose address a chart cannot know.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "nvlink.name" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "nvlink.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "nvlink.allPods" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ .Values.webhook.port }}}]
      from: {{ toJson .Values.networkPolicy.webhookFrom }}
    - ports: [{port: {{ .Values.healthPort }}}{{ if .Values.webhook.hostNetwork }}, {port: {{ include "nvlink.webhookHealthPort" . }}}{{ end }}]
      from: {{ toJson .Values.networkPolicy.metricsFrom }}
{{- end }}
