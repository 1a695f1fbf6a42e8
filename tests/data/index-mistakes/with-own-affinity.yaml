apiVersion: v1
kind: Pod
metadata:
  name: cache
  labels: {app: cache}
  annotations: {}
spec:
  restartPolicy: Never
  containers:
  - name: m
    image: x
    resources: {}
  nodeSelector: {pool: gb200}
---
apiVersion: v1
kind: Pod
metadata:
  name: worker
  labels: {}
  annotations: {dra.nvcf.nvidia.io/required-nvlink-domain-index: '0'}
spec:
  restartPolicy: Never
  containers:
  - name: m
    image: x
    resources:
      limits: {nvidia.com/gpu: 4}
  affinity:
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - labelSelector:
          matchLabels: {app: cache}
        topologyKey: nvidia.com/gpu.clique
