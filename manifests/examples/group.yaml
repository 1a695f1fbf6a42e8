# Workloads of any kind share a domain by naming the same group.
apiVersion: v1
kind: Pod
metadata:
  name: actor
  annotations:
    nvlink-webhook.io/group: rlhf
spec:
  containers:
    - name: main
      image: registry.example/trainer:1
      resources:
        limits: {nvidia.com/gpu: 4}
---
apiVersion: v1
kind: Pod
metadata:
  name: learner
  annotations:
    nvlink-webhook.io/group: rlhf
spec:
  containers:
    - name: main
      image: registry.example/trainer:1
      resources:
        limits: {nvidia.com/gpu: 4}
