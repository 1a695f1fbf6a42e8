# GPUs requested through DRA count too: this Pod gets a channel beside them.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: four-gpus
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly: {deviceClassName: gpu.nvidia.com, count: 4}
---
apiVersion: v1
kind: Pod
metadata:
  name: dra
spec:
  resourceClaims:
    - {name: gpus, resourceClaimTemplateName: four-gpus}
  containers:
    - name: main
      image: registry.example/trainer:1
      resources:
        claims: [{name: gpus}]
