# With --domain-scope gang, each multi-host replica gets a domain. Single-host workers share the cluster's.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: rollout
spec:
  headGroupSpec:
    template:
      spec:
        containers:
          - name: main
            image: registry.example/ray:1
  workerGroupSpecs:
    - groupName: gpu
      replicas: 2
      numOfHosts: 2
      template:
        spec:
          containers:
            - name: main
              image: registry.example/ray:1
              resources:
                limits: {nvidia.com/gpu: 4}
