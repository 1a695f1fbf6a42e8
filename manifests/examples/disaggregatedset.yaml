# With --domain-scope gang, prefill and decode get a domain each. Add --extra-gangs disaggregatedset, and they share one.
apiVersion: disaggregatedset.x-k8s.io/v1
kind: DisaggregatedSet
metadata:
  name: pd
spec:
  roles:
    - name: prefill
      spec:
        leaderWorkerTemplate:
          size: 2
          workerTemplate:
            spec:
              containers:
                - name: main
                  image: registry.example/server:1
                  resources:
                    limits: {nvidia.com/gpu: 4}
    - name: decode
      spec:
        leaderWorkerTemplate:
          size: 2
          workerTemplate:
            spec:
              containers:
                - name: main
                  image: registry.example/server:1
                  resources:
                    limits: {nvidia.com/gpu: 4}
