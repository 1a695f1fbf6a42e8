apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata: {name: kiln}
spec:
  runtimeRef: {name: house-runtime}
  trainer: {numNodes: 4, image: registry.example/kiln:1, resourcesPerNode: {limits: {nvidia.com/gpu: 4}}}
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: kiln}
spec:
  predictor:
    model: {modelFormat: {name: huggingface}, storageUri: "pvc://kiln", resources: {limits: {nvidia.com/gpu: 1}}}
