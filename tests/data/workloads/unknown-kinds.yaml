apiVersion: ray.io/v1
kind: RayJob
metadata: {name: kiln}
spec: {rayClusterSpec: {headGroupSpec: {template: {spec: {containers: [{name: main, image: registry.example/kiln:1, resources: {limits: {nvidia.com/gpu: 4}}}]}}}}}
---
apiVersion: ray.io/v1
kind: RayService
metadata: {name: kiln}
spec: {rayClusterConfig: {headGroupSpec: {template: {spec: {containers: [{name: main, image: registry.example/kiln:1, resources: {limits: {nvidia.com/gpu: 4}}}]}}}}}
---
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: kiln}
spec: {pytorchReplicaSpecs: {Worker: {replicas: 2, template: {spec: {containers: [{name: main, image: registry.example/kiln:1, resources: {limits: {nvidia.com/gpu: 4}}}]}}}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: kiln}
spec: {minAvailable: 2, tasks: [{name: rank, replicas: 2, template: {spec: {containers: [{name: main, image: registry.example/kiln:1, resources: {limits: {nvidia.com/gpu: 4}}}]}}}]}
---
apiVersion: serving.kserve.io/v1alpha1
kind: LLMInferenceService
metadata: {name: kiln}
spec: {template: {containers: [{name: main, image: registry.example/kiln:1, resources: {limits: {nvidia.com/gpu: 4}}}]}, worker: {containers: [{name: main, image: registry.example/kiln:1, resources: {limits: {nvidia.com/gpu: 4}}}]}}
