# One gang that fits 18 nodes only if each small Pod sits beside a large one.
apiVersion: apps/v1
kind: Deployment
metadata: {name: large}
spec:
  replicas: 18
  selector: {matchLabels: {app: large}}
  template:
    metadata: {labels: {app: large}, annotations: {nvlink-webhook.io/group: serving, nvlink-webhook.io/clique: required}}
    spec:
      containers: [{name: main, image: registry.example/app, resources: {limits: {nvidia.com/gpu: 3}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: small}
spec:
  replicas: 18
  selector: {matchLabels: {app: small}}
  template:
    metadata: {labels: {app: small}, annotations: {nvlink-webhook.io/group: serving, nvlink-webhook.io/clique: required}}
    spec:
      containers: [{name: main, image: registry.example/app, resources: {limits: {nvidia.com/gpu: 1}}}]
