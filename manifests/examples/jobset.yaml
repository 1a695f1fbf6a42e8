# With --domain-scope gang, both Jobs share one domain. A Kubeflow TrainJob runs as a JobSet.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: finetune
spec:
  replicatedJobs:
    - name: node
      replicas: 2
      template:
        spec:
          parallelism: 1
          completions: 1
          template:
            spec:
              containers:
                - name: main
                  image: registry.example/trainer:1
                  resources:
                    limits: {nvidia.com/gpu: 4}
