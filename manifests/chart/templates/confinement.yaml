{{- if and (include "nvlink.enabled" .) (include "nvlink.releasesPods" .) }}
{{- include "nvlink.confinement" (dict "root" . "component" "reconciler" "steers" (include "nvlink.tendsShares" .)) }}
{{- end }}
