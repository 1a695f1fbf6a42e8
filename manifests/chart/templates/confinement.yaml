{{- if and (include "nvlink.enabled" .) (include "nvlink.releasesPods" .) }}
{{- include "nvlink.confinement" (dict "root" . "component" "reconciler") }}
{{- end }}
