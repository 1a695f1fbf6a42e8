# With --domain-scope gang, the Job's two Pods share a domain of their own.
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: registry.example/trainer:1
          resources:
            limits: {nvidia.com/gpu: 4}
