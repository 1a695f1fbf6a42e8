{{- define "nvlink.name" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- $name | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "nvlink.secret" -}}
{{- .Values.tls.secret | default (printf "%s-tls" (include "nvlink.name" .)) -}}
{{- end }}

{{- define "nvlink.image" -}}
{{- printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) -}}
{{- end }}

{{- define "nvlink.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes (list $ component). */}}
{{- define "nvlink.selector" -}}
{{ include "nvlink.labels" (first .) }}
app.kubernetes.io/component: {{ last . }}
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
