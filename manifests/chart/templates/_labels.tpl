{{/*
The labels of an object. `doctor` finds us by this name, so it does not follow a subchart's alias.
Takes (list $ labels), where the labels are for this object alone.
*/}}
{{- define "nvlink.labelsWith" -}}
{{- $root := first . -}}
app.kubernetes.io/name: nvlink-webhook
app.kubernetes.io/instance: {{ $root.Release.Name | quote }}
{{- $others := mergeOverwrite (dict) ($root.Values.commonLabels | default dict) (last . | default dict) }}
{{- with omit $others "app.kubernetes.io/name" "app.kubernetes.io/instance" }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "nvlink.labels" -}}
{{- include "nvlink.labelsWith" (list . dict) }}
{{- end }}

{{/* Takes (list $ component). */}}
{{- define "nvlink.componentLabels" -}}
{{- include "nvlink.labelsWith" (list (first .) (dict "app.kubernetes.io/component" (last .))) }}
{{- end }}

{{/*
Selects all our Pods. A Deployment's selector cannot change, so no value may reach it, and it has to follow an alias as
it did in release d9b0d29.
*/}}
{{- define "nvlink.allPods" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Selects one component's Pods. Takes (list $ component). */}}
{{- define "nvlink.selector" -}}
{{ include "nvlink.allPods" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* The selector's labels, and those of the user's that have other keys. Takes (list $ component podLabels). */}}
{{- define "nvlink.podLabels" -}}
{{- include "nvlink.selector" (initial .) }}
{{- $others := mergeOverwrite (dict) ((first .).Values.commonLabels | default dict) (last . | default dict) }}
{{- with omit $others "app.kubernetes.io/name" "app.kubernetes.io/instance" "app.kubernetes.io/component" }}
{{ toYaml . }}
{{- end }}
{{- end }}
