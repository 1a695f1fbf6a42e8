apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: racksi
  annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: nvidia.com/gpu.clique}
  labels: {}
spec:
  failurePolicy: {maxRestarts: 3}
  replicatedJobs:
  - name: w
    replicas: 2
    template:
      spec:
        completionMode: Indexed
        completions: 3
        parallelism: 3
        template:
          metadata:
            annotations: {dra.nvcf.nvidia.io/required-nvlink-domain-index: '0'}
          spec:
            restartPolicy: Never
            containers:
            - name: m
              image: x
              resources:
                limits: {nvidia.com/gpu: 4}
        backoffLimit: 0
