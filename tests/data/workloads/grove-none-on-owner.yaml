apiVersion: grove.io/v1alpha1
kind: PodCliqueSet
metadata: {name: whole-set, annotations: {grove.io/mnnvl-group: none}}
spec:
  template:
    cliques:
      - name: worker
        spec: {roleName: worker, replicas: 1, podSpec: {containers: [{name: main, image: registry.example/kiln:1, resources: {limits: {nvidia.com/gpu: 4}}}]}}
---
apiVersion: grove.io/v1alpha1
kind: PodCliqueSet
metadata: {name: one-group}
spec:
  template:
    podCliqueScalingGroups: [{name: solo, cliqueNames: [worker], annotations: {grove.io/mnnvl-group: none}}]
    cliques:
      - name: worker
        spec: {roleName: worker, replicas: 1, podSpec: {containers: [{name: main, image: registry.example/kiln:1, resources: {limits: {nvidia.com/gpu: 4}}}]}}
