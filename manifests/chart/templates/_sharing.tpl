{{/* Not empty if small Pods share channels. */}}
{{- define "nvlink.shares" -}}
{{- if eq .Values.webhook.subNodePods "share" }}true{{ end }}
{{- end }}

{{/*
Not empty if the reconciler may make and remove shares. The upgrade that switches sharing off keeps those rights, so that
the shares go as their Pods do. The next upgrade finds a Deployment without sharing, and drops them.
*/}}
{{- define "nvlink.tendsShares" -}}
{{- $before := include "nvlink.ranWith" (list . "webhook" "--sub-node-pods=share") }}
{{- if or (include "nvlink.shares" .) $before .Values.drainShares }}true{{ end }}
{{- end }}

{{/* A regular expression for the names of shares. It must accept all that domains.for_share does. */}}
{{- define "nvlink.shareRegex" -}}
^(nvcf-cd-channel-0|nvl-.*)-share-[0-9a-f]{16}$
{{- end }}
