{{- $name := include "nvlink.name" . }}
{{- $needsWebhook := include "nvlink.needsWebhook" . }}
{{- /* `helm upgrade --reuse-values` from release 0.1.0 leaves two values unset, so their defaults are here too. */}}
{{- $split := ne (.Values.webhook.failClosedFor | default "gpu") "all" }}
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
# Unless every Pod fails closed, each of those has a twin that fails open. No Pod matches both.
webhooks:
  {{- range $half := ternary (list "closed" "open") (list "closed") $split }}
  {{- range list "enabled" "nvcf" }}
  {{- if eq $half "closed" }}
  - name: {{ . }}.nvlink-webhook.io
    failurePolicy: Fail
    timeoutSeconds: {{ $.Values.webhook.timeoutSeconds }}
    {{- if $split }}
    matchConditions:
      - name: needs-the-webhook
        expression: {{ toJson $needsWebhook }}
    {{- end }}
  {{- else }}
  - name: {{ . }}-open.nvlink-webhook.io
    failurePolicy: Ignore
    timeoutSeconds: {{ $.Values.webhook.failOpenTimeoutSeconds | default 3 }}
    matchConditions:
      - name: can-do-without-the-webhook
        expression: {{ printf "!(%s)" $needsWebhook | toJson }}
  {{- end }}
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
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
  {{- end }}
