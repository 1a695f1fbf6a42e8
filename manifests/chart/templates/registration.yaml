{{- $name := include "nvlink.name" . }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels:
    {{- include "nvlink.labels" . | nindent 4 }}
  {{- if eq .Values.tls.mode "cert-manager" }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
# A selector cannot say "or", so each enrolment label has a webhook. No namespace matches both.
webhooks:
  {{- range list "enabled" "nvcf" }}
  - name: {{ . }}.nvlink-webhook.io
    admissionReviewVersions: [v1]
    failurePolicy: Fail
    sideEffects: None
    reinvocationPolicy: IfNeeded
    timeoutSeconds: {{ $.Values.webhook.timeoutSeconds }}
    clientConfig:
      service:
        name: {{ $name }}
        namespace: {{ $.Release.Namespace }}
        port: {{ $.Values.service.port }}
        path: /mutate
      {{- if eq $.Values.tls.mode "provided" }}
      caBundle: {{ required "tls.mode=provided needs tls.caBundle" $.Values.tls.caBundle | b64enc }}
      {{- end }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
    namespaceSelector:
      matchExpressions:
        - key: nvlink-webhook.io/enabled
          operator: {{ eq . "enabled" | ternary "In" "NotIn" }}
          values: ["true"]
        {{- if eq . "nvcf" }}
        - key: nvca.nvcf.nvidia.io/workload-instance-type
          operator: In
          values: [miniservice]
        {{- end }}
        {{- include "nvlink.namespaces" $ | nindent 8 }}
  {{- end }}
