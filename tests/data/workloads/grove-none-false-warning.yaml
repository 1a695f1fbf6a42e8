apiVersion: grove.io/v1alpha1
kind: PodCliqueSet
metadata: {name: kiln}
spec:
  template:
    cliques:
      - name: worker
        spec: {roleName: worker, replicas: 2, podSpec: {containers: [{name: main, image: registry.example/kiln:1, resources: {limits: {nvidia.com/gpu: 4}}}]}}
      - name: embedder
        annotations: {grove.io/mnnvl-group: none}
        spec: {roleName: embedder, replicas: 1, podSpec: {containers: [{name: main, image: registry.example/kiln:1, resources: {limits: {nvidia.com/gpu: 1}}}]}}
