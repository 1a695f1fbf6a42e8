{{/* Takes a dict: root, component, command, options, and optionally ports, volumes, mounts, annotations. */}}
{{- define "nvlink.deployment" -}}
{{- $root := .root }}
{{- $values := get $root.Values .component }}
{{- $name := printf "%s-%s" (include "nvlink.name" $root) .component }}
{{- $selector := include "nvlink.selector" (list $root .component) }}
{{- $shared := pick $root.Values "host" "healthPort" "watchNamespaces" "watchSilence" "followMiniservices" "placement" "gpuResources" "gpuDeviceClasses" "gpusPerNode" "logLevel" "logFormat" "kubeconfig" "context" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ $root.Release.Namespace }}
  labels:
    {{- $selector | nindent 4 }}
spec:
  replicas: {{ $values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $selector | nindent 8 }}
      {{- with merge (dict) (.annotations | default dict) $values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- /* The links of a Service named nvlink-webhook would set NVLINK_WEBHOOK_PORT=tcp://... */}}
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add 25 ($values.shutdownDelay | default 0) }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- $selector | nindent 14 }}
        {{- end }}
      {{- range $field, $value := dict "imagePullSecrets" $root.Values.image.pullSecrets "nodeSelector" $values.nodeSelector "tolerations" $values.tolerations "priorityClassName" $values.priorityClassName "volumes" (concat (.volumes | default list) $values.extraVolumes) }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: {{ .component }}
          image: {{ include "nvlink.image" $root | quote }}
          imagePullPolicy: {{ $root.Values.image.pullPolicy }}
          args:
            - {{ .command }}
            - --namespace={{ $root.Release.Namespace }}
            {{- include "nvlink.args" $shared | trim | nindent 12 }}
            {{- include "nvlink.args" .options | trim | nindent 12 }}
          ports:
            - {name: health, containerPort: {{ $root.Values.healthPort }}}
            {{- range $name, $port := .ports }}
            - {name: {{ $name }}, containerPort: {{ $port }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            {{- toYaml $values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- with concat (.mounts | default list) $values.extraVolumeMounts }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
{{- if gt (int $values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ $root.Release.Namespace }}
  labels:
    {{- $selector | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
{{- end }}
{{- end }}
