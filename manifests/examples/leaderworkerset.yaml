# With --domain-scope gang: two domains, each with a leader and a worker.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: llama
spec:
  replicas: 2
  leaderWorkerTemplate:
    size: 2
    workerTemplate:
      spec:
        containers:
          - name: main
            image: registry.example/server:1
            resources:
              limits: {nvidia.com/gpu: 4}
