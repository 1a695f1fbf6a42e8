---
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: kiln-prefill}
spec:
  leaderWorkerTemplate:
    size: 2
    workerTemplate:
      metadata: {labels: {llm-d.ai/model: kiln, llm-d.ai/role: prefill}}
      spec:
        containers: [{name: main, image: registry.example/kiln:1, env: [{name: UCX_CUDA_IPC_ENABLE_MNNVL, value: "y"}], resources: {limits: {nvidia.com/gpu: 4}}}]
---
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: kiln-decode}
spec:
  leaderWorkerTemplate:
    size: 2
    workerTemplate:
      metadata: {labels: {llm-d.ai/model: kiln, llm-d.ai/role: decode}}
      spec:
        containers: [{name: main, image: registry.example/kiln:1, env: [{name: UCX_CUDA_IPC_ENABLE_MNNVL, value: "y"}], resources: {limits: {nvidia.com/gpu: 4}}}]
