# With --domain-scope gang: one domain for each replica, shared by its cliques.
# Where Grove injects a channel itself, its Pods are left alone.
apiVersion: grove.io/v1alpha1
kind: PodCliqueSet
metadata:
  name: mixtral
spec:
  replicas: 2
  template:
    cliques:
      - name: prefill
        spec:
          roleName: prefill
          replicas: 1
          podSpec:
            containers:
              - name: main
                image: registry.example/server:1
                resources:
                  limits: {nvidia.com/gpu: 4}
      - name: decode
        spec:
          roleName: decode
          replicas: 1
          podSpec:
            containers:
              - name: main
                image: registry.example/server:1
                resources:
                  limits: {nvidia.com/gpu: 4}
