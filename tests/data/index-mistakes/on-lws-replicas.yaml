apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: idx
  annotations: {}
  labels: {}
spec:
  replicas: 3
  leaderWorkerTemplate:
    size: 3
    workerTemplate:
      metadata:
        annotations: {dra.nvcf.nvidia.io/required-nvlink-domain-index: '0'}
      spec:
        containers:
        - name: m
          image: x
          resources:
            limits: {nvidia.com/gpu: 4}
