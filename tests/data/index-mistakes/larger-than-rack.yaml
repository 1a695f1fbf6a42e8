apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: wide}
spec:
  headGroupSpec: {template: {spec: {containers: [{name: main, image: registry.example/kiln:1}]}}}
  workerGroupSpecs:
    - groupName: ranks
      replicas: 36
      template:
        metadata: {annotations: {dra.nvcf.nvidia.io/required-nvlink-domain-index: "0"}}
        spec: {containers: [{name: main, image: registry.example/kiln:1, resources: {limits: {nvidia.com/gpu: 4}}}]}
