# One-GPU Pods need no IMEX. Without the opt-out, only one of these would run on each node.
apiVersion: v1
kind: Namespace
metadata:
  name: embeddings
  labels:
    nvlink-webhook.io/enabled: "true"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: nvcf-workload-config
  namespace: embeddings
data:
  config.yaml: |
    featureFlags:
      DisableNVLinkComputeDomain: true
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: embedder
  namespace: embeddings
spec:
  replicas: 16
  selector:
    matchLabels: {app: embedder}
  template:
    metadata:
      labels: {app: embedder}
    spec:
      containers:
        - name: main
          image: registry.example/embedder:1
          resources:
            limits: {nvidia.com/gpu: 1}
