# With --domain-scope gang, the workers share one domain. The launcher gets no claim.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: allreduce
spec:
  slotsPerWorker: 4
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: main
              image: registry.example/trainer:1
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: main
              image: registry.example/trainer:1
              resources:
                limits: {nvidia.com/gpu: 4}
