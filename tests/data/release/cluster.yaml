# What release 0.1.0 (commit d9b0d29) stored on the test control plane, with domainScope=gang and onOptOut=evict.
# Clusters hold objects like these, so do not edit them to make a test pass.
#
# Left out are uids, owner references, status, server defaults, the driver's finalizer, and the two private keys.
# The StatefulSets are as they were submitted. The Pod stubborn-0 replaced one that the opt-out evicted.
apiVersion: v1
kind: Namespace
metadata:
  name: training
  labels:
    kubernetes.io/metadata.name: training
    nvlink-webhook.io/enabled: 'true'
spec:
  finalizers:
  - kubernetes
---
apiVersion: v1
kind: Namespace
metadata:
  name: opted-out
  labels:
    kubernetes.io/metadata.name: opted-out
    nvlink-webhook.io/enabled: 'true'
spec:
  finalizers:
  - kubernetes
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: nvcf-workload-config
  namespace: opted-out
data:
  config.yaml: |
    featureFlags:
      DisableNVLinkComputeDomain: true
---
apiVersion: resource.nvidia.com/v1beta1
kind: ComputeDomain
metadata:
  labels:
    app.kubernetes.io/managed-by: nvlink-webhook
    nvlink-webhook.io/in-use: 'true'
  name: nvcf-cd-index-0
  namespace: training
spec:
  channel:
    allocationMode: Single
    resourceClaimTemplate:
      name: nvcf-cd-channel-0
  numNodes: 0
---
apiVersion: resource.nvidia.com/v1beta1
kind: ComputeDomain
metadata:
  labels:
    app.kubernetes.io/managed-by: nvlink-webhook
    nvlink-webhook.io/in-use: 'true'
  name: nvl-group-pair-4e080632b40b028a
  namespace: training
spec:
  channel:
    allocationMode: Single
    resourceClaimTemplate:
      name: nvl-group-pair-4e080632b40b028a
  numNodes: 0
---
apiVersion: resource.nvidia.com/v1beta1
kind: ComputeDomain
metadata:
  labels:
    app.kubernetes.io/managed-by: nvlink-webhook
    nvlink-webhook.io/in-use: 'true'
  name: nvl-sts-gang-414ba97b7460e80e
  namespace: training
spec:
  channel:
    allocationMode: Single
    resourceClaimTemplate:
      name: nvl-sts-gang-414ba97b7460e80e
  numNodes: 0
---
apiVersion: resource.nvidia.com/v1beta1
kind: ComputeDomain
metadata:
  annotations:
    nvlink-webhook.io/evict-until: '2026-12-25T14:03:19Z'
  labels:
    app.kubernetes.io/managed-by: nvlink-webhook
    nvlink-webhook.io/in-use: 'true'
  name: nvcf-cd-index-0
  namespace: opted-out
spec:
  channel:
    allocationMode: Single
    resourceClaimTemplate:
      name: nvcf-cd-channel-0
  numNodes: 0
---
apiVersion: v1
kind: Pod
metadata:
  name: gang-0
  namespace: training
  labels:
    app: gang
    apps.kubernetes.io/pod-index: '0'
    controller-revision-hash: gang-84dbf76d9d
    dra.nvcf.nvidia.io/nvlink-domain-partition: x89423d6f59059e9c68x
    statefulset.kubernetes.io/pod-name: gang-0
  annotations:
    nvlink-webhook.io/template-uid: 5ff6da9b-2c06-4a52-9b7d-2dabde8a0d73
spec:
  containers:
  - name: main
    image: registry.example/app:1
    resources:
      limits:
        nvidia.com/gpu: '4'
      requests:
        nvidia.com/gpu: '4'
      claims:
      - name: nvl-sts-gang-414ba97b7460e80e
  hostname: gang-0
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions:
          - key: nvidia.com/gpu.clique
            operator: Exists
    podAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          labelSelector:
            matchExpressions:
            - key: dra.nvcf.nvidia.io/nvlink-domain-partition
              operator: Exists
            - key: dra.nvcf.nvidia.io/nvlink-domain-partition
              operator: In
              values:
              - x89423d6f59059e9c68x
          topologyKey: nvidia.com/gpu.clique
  resourceClaims:
  - name: nvl-sts-gang-414ba97b7460e80e
    resourceClaimTemplateName: nvl-sts-gang-414ba97b7460e80e
---
apiVersion: v1
kind: Pod
metadata:
  name: gang-1
  namespace: training
  labels:
    app: gang
    apps.kubernetes.io/pod-index: '1'
    controller-revision-hash: gang-84dbf76d9d
    dra.nvcf.nvidia.io/nvlink-domain-partition: x89423d6f59059e9c68x
    statefulset.kubernetes.io/pod-name: gang-1
  annotations:
    nvlink-webhook.io/template-uid: 5ff6da9b-2c06-4a52-9b7d-2dabde8a0d73
spec:
  containers:
  - name: main
    image: registry.example/app:1
    resources:
      limits:
        nvidia.com/gpu: '4'
      requests:
        nvidia.com/gpu: '4'
      claims:
      - name: nvl-sts-gang-414ba97b7460e80e
  hostname: gang-1
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions:
          - key: nvidia.com/gpu.clique
            operator: Exists
    podAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          labelSelector:
            matchExpressions:
            - key: dra.nvcf.nvidia.io/nvlink-domain-partition
              operator: Exists
            - key: dra.nvcf.nvidia.io/nvlink-domain-partition
              operator: In
              values:
              - x89423d6f59059e9c68x
          topologyKey: nvidia.com/gpu.clique
  resourceClaims:
  - name: nvl-sts-gang-414ba97b7460e80e
    resourceClaimTemplateName: nvl-sts-gang-414ba97b7460e80e
---
apiVersion: v1
kind: Pod
metadata:
  name: member
  namespace: training
  labels:
    dra.nvcf.nvidia.io/nvlink-domain-partition: x0ac40308c3452d8afex
  annotations:
    nvlink-webhook.io/group: pair
    nvlink-webhook.io/template-uid: 2a3ead2f-1921-4334-bfe7-a29ca7e2efc0
spec:
  containers:
  - name: main
    image: registry.example/app:1
    resources:
      limits:
        nvidia.com/gpu: '4'
      requests:
        nvidia.com/gpu: '4'
      claims:
      - name: nvl-group-pair-4e080632b40b028a
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions:
          - key: nvidia.com/gpu.clique
            operator: Exists
    podAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          labelSelector:
            matchExpressions:
            - key: dra.nvcf.nvidia.io/nvlink-domain-partition
              operator: Exists
            - key: dra.nvcf.nvidia.io/nvlink-domain-partition
              operator: In
              values:
              - x0ac40308c3452d8afex
          topologyKey: nvidia.com/gpu.clique
  resourceClaims:
  - name: nvl-group-pair-4e080632b40b028a
    resourceClaimTemplateName: nvl-group-pair-4e080632b40b028a
---
apiVersion: v1
kind: Pod
metadata:
  name: solo
  namespace: training
  labels:
    dra.nvcf.nvidia.io/nvlink-domain-partition: xc2fb788c7deedbeaa2x
  annotations:
    nvlink-webhook.io/template-uid: d4ad8e58-0dde-4d46-be38-9748befb1218
spec:
  containers:
  - name: main
    image: registry.example/app:1
    resources:
      limits:
        nvidia.com/gpu: '4'
      requests:
        nvidia.com/gpu: '4'
      claims:
      - name: nvcf-cd-index-0
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions:
          - key: nvidia.com/gpu.clique
            operator: Exists
    podAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          labelSelector:
            matchExpressions:
            - key: dra.nvcf.nvidia.io/nvlink-domain-partition
              operator: Exists
            - key: dra.nvcf.nvidia.io/nvlink-domain-partition
              operator: In
              values:
              - xc2fb788c7deedbeaa2x
          topologyKey: nvidia.com/gpu.clique
  resourceClaims:
  - name: nvcf-cd-index-0
    resourceClaimTemplateName: nvcf-cd-channel-0
---
apiVersion: v1
kind: Pod
metadata:
  name: stubborn-0
  namespace: opted-out
  labels:
    app: stubborn
    apps.kubernetes.io/pod-index: '0'
    controller-revision-hash: stubborn-dbd994c69
    statefulset.kubernetes.io/pod-name: stubborn-0
  annotations:
    nvlink-webhook.io/group: none
spec:
  containers:
  - name: main
    image: registry.example/app:1
    resources:
      limits:
        nvidia.com/gpu: '4'
      requests:
        nvidia.com/gpu: '4'
      claims:
      - name: channel
  hostname: stubborn-0
  resourceClaims:
  - name: channel
    resourceClaimTemplateName: nvcf-cd-channel-0
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: gang
  namespace: training
spec:
  replicas: 2
  selector:
    matchLabels:
      app: gang
  template:
    metadata:
      labels:
        app: gang
    spec:
      containers:
      - name: main
        image: registry.example/app:1
        resources:
          limits:
            nvidia.com/gpu: '4'
  podManagementPolicy: Parallel
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: stubborn
  namespace: opted-out
spec:
  replicas: 1
  selector:
    matchLabels:
      app: stubborn
  template:
    metadata:
      labels:
        app: stubborn
      annotations:
        nvlink-webhook.io/group: none
    spec:
      containers:
      - name: main
        image: registry.example/app:1
        resources:
          limits:
            nvidia.com/gpu: '4'
          claims:
          - name: channel
      resourceClaims:
      - name: channel
        resourceClaimTemplateName: nvcf-cd-channel-0
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: nvlink-webhook
  namespace: nvlink-webhook
spec:
  holderIdentity: vm_2449182b
  leaseDurationSeconds: 15
  acquireTime: '2026-12-25T14:03:14.231396Z'
  renewTime: '2026-12-25T14:03:22.339611Z'
  leaseTransitions: 0
---
apiVersion: v1
kind: Secret
metadata:
  name: nvlink-webhook-tls
  namespace: nvlink-webhook
  labels:
    app.kubernetes.io/managed-by: nvlink-webhook
type: kubernetes.io/tls
stringData:
  ca.crt: |
    -----BEGIN CERTIFICATE-----
    MIIBkjCCATegAwIBAgIUOwV4WmH1oFsNQSLsdi7BC6sXQl4wCgYIKoZIzj0EAwIw
    JTEjMCEGA1UEAwwabnZsaW5rLXdlYmhvb2sgQ0EgZDg1NzI1ODIwHhcNMjYxMjI1
    MTMwMzE0WhcNMzExMjI0MTQwMzE0WjAlMSMwIQYDVQQDDBpudmxpbmstd2ViaG9v
    ayBDQSBkODU3MjU4MjBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABPBR/PJVJRJg
    0etkg4Gv1+qDorOVef8SAy6A4Rw/Sd3UW7H5DFwGSQxhmX11Oim0zBNtZjYswKEf
    mv/wGjPTDM6jRTBDMB0GA1UdDgQWBBTlB3dYyjHFSXrtHXb5amxDxWqs4zASBgNV
    HRMBAf8ECDAGAQH/AgEAMA4GA1UdDwEB/wQEAwIBhjAKBggqhkjOPQQDAgNJADBG
    AiEA0gfe1R+YehOKlN0Jt+24WthwjwlgTAlnuxTqtbxt5qoCIQDb1YnD0srrVT2e
    z/TAmxye9FOldhf5+f4blqW4ReJyeQ==
    -----END CERTIFICATE-----
  ca.key: null
  tls.crt: |
    -----BEGIN CERTIFICATE-----
    MIIB5TCCAYugAwIBAgIUSSMf7fKR2gH+npfMW24g0xqZVaMwCgYIKoZIzj0EAwIw
    JTEjMCEGA1UEAwwabnZsaW5rLXdlYmhvb2sgQ0EgZDg1NzI1ODIwHhcNMjYxMjI1
    MTMwMzE0WhcNMjcxMjI1MTQwMzE0WjAZMRcwFQYDVQQDDA5udmxpbmstd2ViaG9v
    azBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABCEroEn9xmte15/p34j+lYUoQ+4I
    053g9vktmYJoo9kpV1CnZZ+EE+u0tyuWmyqwdfW4l+mTV3oGlZmpyjzzyTejgaQw
    gaEwHQYDVR0OBBYEFIWVBGqBMYXGY9E/Oke/9viYEG1TMAwGA1UdEwEB/wQCMAAw
    DgYDVR0PAQH/BAQDAgeAMBMGA1UdJQQMMAoGCCsGAQUFBwMBMCwGA1UdEQQlMCOC
    IW52bGluay13ZWJob29rLm52bGluay13ZWJob29rLnN2YzAfBgNVHSMEGDAWgBTl
    B3dYyjHFSXrtHXb5amxDxWqs4zAKBggqhkjOPQQDAgNIADBFAiEAnGrrIk9PMqgF
    D8axYSQJCGlBng6cWrq8p5fR8DWFOGQCIC4cN6bs5Whj3yxBd+z/l9K01zR6r5r/
    HnzNFCNgGzXH
    -----END CERTIFICATE-----
  tls.key: null
