apiVersion: v1
kind: ConfigMap
metadata:
  name: nvcf-workload-config
  namespace: embeddings
data:
  config.yaml: |
    featureFlags:
      DisableNVLinkComputeDomain: true
