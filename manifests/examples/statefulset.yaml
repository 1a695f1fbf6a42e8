# The annotation asks for the gang's own domain whatever --domain-scope is.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shards
spec:
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: shards}
  template:
    metadata:
      labels: {app: shards}
      annotations:
        nvlink-webhook.io/group: auto
    spec:
      containers:
        - name: main
          image: registry.example/server:1
          resources:
            limits: {nvidia.com/gpu: 4}
