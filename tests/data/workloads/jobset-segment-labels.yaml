apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: racks}
spec:
  replicatedJobs:
    - name: rack
      replicas: 2
      template: {spec: {parallelism: 18, completions: 18, template: {spec: {containers: [{name: main, image: registry.example/kiln:1, resources: {limits: {nvidia.com/gpu: 4}}}]}}}}
---
apiVersion: v1
kind: Pod
metadata: {name: racks-rack-0-0, labels: {jobset.sigs.k8s.io/jobset-name: racks, jobset.sigs.k8s.io/job-index: "0"}}
spec: {containers: [{name: main, image: registry.example/kiln:1, resources: {limits: {nvidia.com/gpu: 4}}}]}
