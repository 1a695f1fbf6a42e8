# A Pod that brings its own channel is left alone.
apiVersion: resource.nvidia.com/v1beta1
kind: ComputeDomain
metadata:
  name: handmade
spec:
  numNodes: 0
  channel:
    resourceClaimTemplate: {name: handmade-channel}
---
apiVersion: v1
kind: Pod
metadata:
  name: independent
spec:
  resourceClaims:
    - {name: channel, resourceClaimTemplateName: handmade-channel}
  containers:
    - name: main
      image: registry.example/trainer:1
      resources:
        limits: {nvidia.com/gpu: 4}
        claims: [{name: channel}]
