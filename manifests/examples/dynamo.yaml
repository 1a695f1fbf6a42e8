# With --domain-scope gang, prefill and decode share one domain. The frontend gets no claim.
apiVersion: nvidia.com/v1alpha1
kind: DynamoGraphDeployment
metadata:
  name: deepseek
spec:
  services:
    Frontend:
      componentType: frontend
      extraPodSpec:
        mainContainer: {image: registry.example/dynamo:1}
    Prefill:
      componentType: worker
      multinode: {nodeCount: 2}
      resources:
        limits: {gpu: "4"}
      extraPodSpec:
        mainContainer: {image: registry.example/dynamo:1}
    Decode:
      componentType: worker
      multinode: {nodeCount: 2}
      resources:
        limits: {gpu: "4"}
      extraPodSpec:
        mainContainer: {image: registry.example/dynamo:1}
