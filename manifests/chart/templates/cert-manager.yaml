{{- if and (include "nvlink.enabled" .) (eq .Values.tls.mode "cert-manager") }}
{{- $name := include "nvlink.name" . }}
{{- $metadata := dict "namespace" .Release.Namespace "labels" (include "nvlink.labels" . | fromYaml) }}
{{- if not .Values.tls.issuerRef }}
# A long-lived CA, so that renewing the serving certificate never changes caBundle.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-root
  {{- toYaml $metadata | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-ca
  {{- toYaml $metadata | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $name }} CA
  duration: 87600h
  secretName: {{ $name }}-ca
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: {{ $name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-ca
  {{- toYaml $metadata | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-ca}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}
  {{- toYaml $metadata | nindent 2 }}
spec:
  secretName: {{ include "nvlink.secret" . }}
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {{ .Values.tls.issuerRef | default (dict "name" (printf "%s-ca" $name)) | toJson }}
{{- end }}
