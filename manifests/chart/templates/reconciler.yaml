{{- if include "nvlink.enabled" . }}
{{- $name := include "nvlink.name" . }}
{{- $options := pick .Values.reconciler "deleteGrace" "nodeLabelTimeout" "onOptOut" "maxGroupDomains" "apiQps" "leaseDuration" "cliqueWait" "gangSettle" "metricsByNamespace" }}
{{- $_ := merge $options (pick .Values.webhook "gangLabels" "gangSizeLabels" "extraGangs" "subNodePods") }}
{{- if eq .Values.tls.mode "managed" }}
{{- $_ := merge $options (dict "tlsSecret" (include "nvlink.secret" .) "registration" $name "service" $name) }}
{{- end }}
{{- include "nvlink.deployment" (dict "root" . "component" "reconciler" "command" "reconcile" "options" $options) }}
{{- end }}
