{{/*
Not empty unless the value `enabled` is false. Like every value that release d9b0d29 lacks, it is unset after
`helm upgrade --reuse-values` from that release, so the templates must supply the default.
*/}}
{{- define "nvlink.enabled" -}}
{{- if ne (toString .Values.enabled) "false" }}true{{ end }}
{{- end }}

{{/* In a subchart with an alias, .Chart.Name is the alias, which may hold characters that a name may not. */}}
{{- define "nvlink.name" -}}
{{- $chart := .Chart.Name | lower | replace "_" "-" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name $chart) (contains $chart .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "nvlink.secret" -}}
{{- .Values.tls.secret | default (printf "%s-tls" (include "nvlink.name" .)) -}}
{{- end }}

{{- define "nvlink.image" -}}
{{- $image := .Values.image -}}
{{- if $image.digest -}}
{{ $image.repository }}{{ with $image.tag }}:{{ . }}{{ end }}@{{ $image.digest }}
{{- else -}}
{{ $image.repository }}:{{ $image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end }}

{{/* The namespaces that we may work in, as label selector requirements. */}}
{{- define "nvlink.namespaces" -}}
- key: kubernetes.io/metadata.name
  operator: NotIn
  values: {{ list "kube-system" .Release.Namespace | uniq | toJson }}
{{- with .Values.watchNamespaces }}
- key: kubernetes.io/metadata.name
  operator: In
  values: {{ toJson . }}
{{- end }}
{{- end }}

{{/* A dict of camel-case options as arguments. Empty ones are left out. */}}
{{- define "nvlink.args" -}}
{{- range $name, $value := . }}
{{- $flag := printf "--%s" (kebabcase $name) }}
{{- if kindIs "bool" $value }}
{{- if $value }}
- {{ $flag }}
{{- end }}
{{- else if kindIs "slice" $value }}
{{- if $value }}
- {{ printf "%s=%s" $flag (join "," $value) | quote }}
{{- end }}
{{- else if kindIs "string" $value }}
{{- if $value }}
- {{ printf "%s=%s" $flag $value | quote }}
{{- end }}
{{- else }}
- {{ printf "%s=%s" $flag (toJson $value) | quote }}
{{- end }}
{{- end }}
{{- end }}

{{/* Not empty if a component is installed with an argument. Takes (list root component argument). */}}
{{- define "nvlink.ranWith" -}}
{{- $root := index . 0 }}
{{- $name := printf "%s-%s" (include "nvlink.name" $root) (index . 1) }}
{{- $argument := index . 2 }}
{{- range dig "spec" "template" "spec" "containers" (list) (lookup "apps/v1" "Deployment" $root.Release.Namespace $name) }}
  {{- if has $argument (.args | default list) }}true{{ end }}
{{- end }}
{{- end }}

{{/*
A CEL expression: the request comes from the service account of this name. It names no namespace, because Kustomize can
move the account to another, and a policy must not then stop matching.
*/}}
{{- define "nvlink.isAccount" -}}
request.userInfo.username.matches('^system:serviceaccount:[^:]+:{{ replace "." "[.]" . }}$')
{{- end }}
