{{- if include "nvlink.enabled" . }}
{{- $name := include "nvlink.name" . }}
{{- $needsWebhook := include "nvlink.needsWebhook" . }}
{{- /* `helm upgrade --reuse-values` from release d9b0d29 leaves newer values unset, so their defaults are here too. */}}
{{- $split := ne (.Values.webhook.failClosedFor | default "gpu") "all" }}
{{- $registration := .Values.registration | default dict }}
{{- $namespaceSelector := $registration.namespaceSelector | default dict }}
{{- $annotations := merge (dict) ($registration.annotations | default dict) }}
{{- if eq .Values.tls.mode "cert-manager" }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace $name) }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels:
    {{- include "nvlink.labels" . | nindent 4 }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
# A selector cannot say "or", so each enrolment label has a webhook. No namespace matches both.
# Unless every Pod fails closed, each of those has a twin that fails open.
webhooks:
  {{- range $half := ternary (list "closed" "open") (list "closed") $split }}
  {{- range list "enabled" "nvcf" }}
  {{- if eq $half "closed" }}
  - name: {{ . }}.nvlink-webhook.io
    failurePolicy: {{ $registration.failurePolicy | default "Fail" }}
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
    # This is wider than the opposite of the closed condition. If a later webhook adds a Pod's first GPU, the API server
    # calls again only those webhooks that it has called already and that still match.
    matchConditions:
      - name: has-no-channel-of-ours
        expression: >-
          !object.spec.?resourceClaims.orValue([]).map(claim, claim.?resourceClaimTemplateName.orValue(''))
          .exists(template, template == 'nvcf-cd-channel-0' || template.startsWith('nvl-'))
          {{- if include "nvlink.shares" $ }} &&
          !object.spec.?resourceClaims.orValue([])
          .exists(claim, claim.?resourceClaimName.orValue('').matches('{{ include "nvlink.shareRegex" $ }}'))
          {{- end }}
  {{- end }}
    admissionReviewVersions: [v1]
    sideEffects: {{ include "nvlink.shares" $ | empty | ternary "None" "NoneOnDryRun" }}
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
    {{- with $registration.objectSelector }}
    objectSelector:
      {{- toYaml . | nindent 6 }}
    {{- end }}
    namespaceSelector:
      {{- with $namespaceSelector.matchLabels }}
      matchLabels:
        {{- toYaml . | nindent 8 }}
      {{- end }}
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
        {{- /* These come last, where AKS adds its own: Helm 4 sees a conflict unless the two lists are equal. */}}
        {{- with $namespaceSelector.matchExpressions }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  {{- end }}
  {{- end }}
{{- end }}
