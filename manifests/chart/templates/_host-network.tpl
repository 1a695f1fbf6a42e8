{{/* The webhook's health port. On a node's network 8080 is often taken, so there it has a value of its own. */}}
{{- define "nvlink.webhookHealthPort" -}}
{{- empty .Values.webhook.hostNetwork | ternary .Values.healthPort (.Values.webhook.hostHealthPort | default 18080) | int }}
{{- end }}

{{/* The scheduler knows only the ports that Pods declare, so it would not keep us off those of the node's daemons. */}}
{{- define "nvlink.checkHostPorts" -}}
{{- $ports := dict "webhook.port" (int .Values.webhook.port | toString) "webhook.hostHealthPort" (include "nvlink.webhookHealthPort" .) }}
{{- $taken := dict "10248" "the kubelet" "10249" "kube-proxy" "10250" "the kubelet" "10256" "kube-proxy" }}
{{- range $value, $port := $ports }}
  {{- with get $taken $port }}
    {{- fail (printf "%s is %s, which %s uses on the node; with webhook.hostNetwork, choose another port" $value $port .) }}
  {{- end }}
  {{- $_ := set $taken $port $value }}
{{- end }}
{{- end }}
