# What a release stored on the test control plane, with placement, sharing and domainScope=gang. The scenario is in
# tests/harness/stored.py. Clusters hold objects like these, so do not edit them to make a test pass.
#
# Left out are status, server defaults, finalizers, and the uids and owners of Pods. The StatefulSets are as they were
# submitted. The Pods under `awaited` are as the webhook patched them, and were never created.
nodes: {a-0: a, a-1: a, b-0: b, b-1: b, c-0: c, c-1: c, d-0: d, d-1: d, d-2: d}
domains:
- apiVersion: resource.nvidia.com/v1beta1
  kind: ComputeDomain
  metadata:
    labels: {app.kubernetes.io/managed-by: nvlink-webhook, nvlink-webhook.io/in-use: 'true'}
    name: nvcf-cd-index-0
    uid: 01c02753-c587-4bb7-a0e8-0ae7c9f03841
  spec:
    channel:
      allocationMode: Single
      resourceClaimTemplate: {name: nvcf-cd-channel-0}
    numNodes: 0
- apiVersion: resource.nvidia.com/v1beta1
  kind: ComputeDomain
  metadata:
    labels: {app.kubernetes.io/managed-by: nvlink-webhook, nvlink-webhook.io/in-use: 'true'}
    name: nvl-group-pair-4e080632b40b028a
    uid: d2e7e65d-e2dd-4237-be6e-38194f606dfd
  spec:
    channel:
      allocationMode: Single
      resourceClaimTemplate: {name: nvl-group-pair-4e080632b40b028a}
    numNodes: 0
- apiVersion: resource.nvidia.com/v1beta1
  kind: ComputeDomain
  metadata:
    labels: {app.kubernetes.io/managed-by: nvlink-webhook, nvlink-webhook.io/in-use: 'true'}
    name: nvl-sts-held-bebb4cfa932ee59e
    uid: d6d80cfb-7ca1-4692-a942-946074e6c24c
  spec:
    channel:
      allocationMode: Single
      resourceClaimTemplate: {name: nvl-sts-held-bebb4cfa932ee59e}
    numNodes: 0
- apiVersion: resource.nvidia.com/v1beta1
  kind: ComputeDomain
  metadata:
    labels: {app.kubernetes.io/managed-by: nvlink-webhook, nvlink-webhook.io/in-use: 'true'}
    name: nvl-sts-partly-db08301eeae8581f
    uid: 529d4bbe-a49a-444e-b857-edefe16d4320
  spec:
    channel:
      allocationMode: Single
      resourceClaimTemplate: {name: nvl-sts-partly-db08301eeae8581f}
    numNodes: 0
- apiVersion: resource.nvidia.com/v1beta1
  kind: ComputeDomain
  metadata:
    labels: {app.kubernetes.io/managed-by: nvlink-webhook, nvlink-webhook.io/in-use: 'true'}
    name: nvl-sts-running-dfffc08512a08996
    uid: 77d2ce5b-949a-429f-ab12-36623d095e0e
  spec:
    channel:
      allocationMode: Single
      resourceClaimTemplate: {name: nvl-sts-running-dfffc08512a08996}
    numNodes: 0
shares:
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaim
  metadata:
    name: nvcf-cd-channel-0-share-1a2b2237fed001a6
    labels: {app.kubernetes.io/managed-by: nvlink-webhook}
    ownerReferences:
    - {apiVersion: resource.nvidia.com/v1beta1, kind: ComputeDomain, name: nvcf-cd-index-0, uid: 01c02753-c587-4bb7-a0e8-0ae7c9f03841}
  spec:
    devices:
      requests:
      - name: channel
        exactly: {deviceClassName: compute-domain-default-channel.nvidia.com, allocationMode: ExactCount, count: 1}
      config:
      - requests: [channel]
        opaque:
          driver: compute-domain.nvidia.com
          parameters: {apiVersion: resource.nvidia.com/v1beta1, kind: ComputeDomainChannelConfig, domainID: 01c02753-c587-4bb7-a0e8-0ae7c9f03841}
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaim
  metadata:
    name: nvl-group-pair-4e080632b40b028a-share-1a2b2238b75005ad
    labels: {app.kubernetes.io/managed-by: nvlink-webhook}
    ownerReferences:
    - {apiVersion: resource.nvidia.com/v1beta1, kind: ComputeDomain, name: nvl-group-pair-4e080632b40b028a, uid: d2e7e65d-e2dd-4237-be6e-38194f606dfd}
  spec:
    devices:
      requests:
      - name: channel
        exactly: {deviceClassName: compute-domain-default-channel.nvidia.com, allocationMode: ExactCount, count: 1}
      config:
      - requests: [channel]
        opaque:
          driver: compute-domain.nvidia.com
          parameters: {apiVersion: resource.nvidia.com/v1beta1, kind: ComputeDomainChannelConfig, domainID: d2e7e65d-e2dd-4237-be6e-38194f606dfd}
pods:
- apiVersion: v1
  kind: Pod
  metadata:
    name: held-0
    labels: {app: held, apps.kubernetes.io/pod-index: '0', controller-revision-hash: held-5b6b65d76c, dra.nvcf.nvidia.io/nvlink-domain-partition: x578e3567b2623a1ce8x,
      statefulset.kubernetes.io/pod-name: held-0}
    annotations: {nvlink-webhook.io/clique: required, nvlink-webhook.io/template-uid: 2986e416-43fc-46a1-8bf0-f1734e99ecdd}
  spec:
    containers:
    - name: main
      image: registry.example/app:1
      resources:
        limits: {nvidia.com/gpu: '4'}
        requests: {nvidia.com/gpu: '4'}
        claims:
        - {name: nvl-sts-held-bebb4cfa932ee59e}
    hostname: held-0
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - {key: nvidia.com/gpu.clique, operator: Exists}
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            labelSelector:
              matchExpressions:
              - {key: dra.nvcf.nvidia.io/nvlink-domain-partition, operator: Exists}
              - key: dra.nvcf.nvidia.io/nvlink-domain-partition
                operator: In
                values: [x578e3567b2623a1ce8x]
            topologyKey: nvidia.com/gpu.clique
    schedulingGates:
    - {name: nvlink-webhook.io/placement}
    resourceClaims:
    - {name: nvl-sts-held-bebb4cfa932ee59e, resourceClaimTemplateName: nvl-sts-held-bebb4cfa932ee59e}
- apiVersion: v1
  kind: Pod
  metadata:
    name: held-1
    labels: {app: held, apps.kubernetes.io/pod-index: '1', controller-revision-hash: held-5b6b65d76c, dra.nvcf.nvidia.io/nvlink-domain-partition: x578e3567b2623a1ce8x,
      statefulset.kubernetes.io/pod-name: held-1}
    annotations: {nvlink-webhook.io/clique: required, nvlink-webhook.io/template-uid: 2986e416-43fc-46a1-8bf0-f1734e99ecdd}
  spec:
    containers:
    - name: main
      image: registry.example/app:1
      resources:
        limits: {nvidia.com/gpu: '4'}
        requests: {nvidia.com/gpu: '4'}
        claims:
        - {name: nvl-sts-held-bebb4cfa932ee59e}
    hostname: held-1
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - {key: nvidia.com/gpu.clique, operator: Exists}
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            labelSelector:
              matchExpressions:
              - {key: dra.nvcf.nvidia.io/nvlink-domain-partition, operator: Exists}
              - key: dra.nvcf.nvidia.io/nvlink-domain-partition
                operator: In
                values: [x578e3567b2623a1ce8x]
            topologyKey: nvidia.com/gpu.clique
    schedulingGates:
    - {name: nvlink-webhook.io/placement}
    resourceClaims:
    - {name: nvl-sts-held-bebb4cfa932ee59e, resourceClaimTemplateName: nvl-sts-held-bebb4cfa932ee59e}
- apiVersion: v1
  kind: Pod
  metadata:
    name: held-2
    labels: {app: held, apps.kubernetes.io/pod-index: '2', controller-revision-hash: held-5b6b65d76c, dra.nvcf.nvidia.io/nvlink-domain-partition: x578e3567b2623a1ce8x,
      statefulset.kubernetes.io/pod-name: held-2}
    annotations: {nvlink-webhook.io/clique: required, nvlink-webhook.io/template-uid: 2986e416-43fc-46a1-8bf0-f1734e99ecdd}
  spec:
    containers:
    - name: main
      image: registry.example/app:1
      resources:
        limits: {nvidia.com/gpu: '4'}
        requests: {nvidia.com/gpu: '4'}
        claims:
        - {name: nvl-sts-held-bebb4cfa932ee59e}
    hostname: held-2
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - {key: nvidia.com/gpu.clique, operator: Exists}
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            labelSelector:
              matchExpressions:
              - {key: dra.nvcf.nvidia.io/nvlink-domain-partition, operator: Exists}
              - key: dra.nvcf.nvidia.io/nvlink-domain-partition
                operator: In
                values: [x578e3567b2623a1ce8x]
            topologyKey: nvidia.com/gpu.clique
    schedulingGates:
    - {name: nvlink-webhook.io/placement}
    resourceClaims:
    - {name: nvl-sts-held-bebb4cfa932ee59e, resourceClaimTemplateName: nvl-sts-held-bebb4cfa932ee59e}
- apiVersion: v1
  kind: Pod
  metadata:
    name: loner-0
    labels: {dra.nvcf.nvidia.io/nvlink-domain-partition: xc2fb788c7deedbeaa2x}
    annotations: {nvlink-webhook.io/seat: 2a3a83bedd91b2d1}
  spec:
    containers:
    - name: main
      image: registry.example/app:1
      resources:
        limits: {nvidia.com/gpu: '1'}
        requests: {nvidia.com/gpu: '1'}
        claims:
        - {name: nvcf-cd-index-0}
    nodeName: c-0
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - {key: nvidia.com/gpu.clique, operator: Exists}
            - key: kubernetes.io/hostname
              operator: NotIn
              values: [nvlink-webhook.steer, a-0]
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            labelSelector:
              matchExpressions:
              - {key: dra.nvcf.nvidia.io/nvlink-domain-partition, operator: Exists}
              - key: dra.nvcf.nvidia.io/nvlink-domain-partition
                operator: In
                values: [xc2fb788c7deedbeaa2x]
            topologyKey: nvidia.com/gpu.clique
    resourceClaims:
    - {name: nvcf-cd-index-0, resourceClaimName: nvcf-cd-channel-0-share-1a2b2237fed001a6}
- apiVersion: v1
  kind: Pod
  metadata:
    name: loner-1
    labels: {dra.nvcf.nvidia.io/nvlink-domain-partition: xc2fb788c7deedbeaa2x}
    annotations: {nvlink-webhook.io/seat: 32b530589ed8272a}
  spec:
    containers:
    - name: main
      image: registry.example/app:1
      resources:
        limits: {nvidia.com/gpu: '1'}
        requests: {nvidia.com/gpu: '1'}
        claims:
        - {name: nvcf-cd-index-0}
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - {key: nvidia.com/gpu.clique, operator: Exists}
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            labelSelector:
              matchExpressions:
              - {key: dra.nvcf.nvidia.io/nvlink-domain-partition, operator: Exists}
              - key: dra.nvcf.nvidia.io/nvlink-domain-partition
                operator: In
                values: [xc2fb788c7deedbeaa2x]
            topologyKey: nvidia.com/gpu.clique
    schedulingGates:
    - {name: nvlink-webhook.io/placement}
    resourceClaims:
    - {name: nvcf-cd-index-0, resourceClaimName: nvcf-cd-channel-0-share-1a2b2237fed001a6}
- apiVersion: v1
  kind: Pod
  metadata:
    name: pair-0
    labels: {dra.nvcf.nvidia.io/nvlink-domain-partition: x0ac40308c3452d8afex}
    annotations: {nvlink-webhook.io/group: pair, nvlink-webhook.io/seat: 28759fb22a5b88b9@c}
  spec:
    containers:
    - name: main
      image: registry.example/app:1
      resources:
        limits: {nvidia.com/gpu: '1'}
        requests: {nvidia.com/gpu: '1'}
        claims:
        - {name: nvl-group-pair-4e080632b40b028a}
    nodeSelector: {nvidia.com/gpu.clique: c}
    nodeName: c-1
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - {key: nvidia.com/gpu.clique, operator: Exists}
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            labelSelector:
              matchExpressions:
              - {key: dra.nvcf.nvidia.io/nvlink-domain-partition, operator: Exists}
              - key: dra.nvcf.nvidia.io/nvlink-domain-partition
                operator: In
                values: [x0ac40308c3452d8afex]
            topologyKey: nvidia.com/gpu.clique
    resourceClaims:
    - {name: nvl-group-pair-4e080632b40b028a, resourceClaimName: nvl-group-pair-4e080632b40b028a-share-1a2b2238b75005ad}
- apiVersion: v1
  kind: Pod
  metadata:
    name: pair-1
    labels: {dra.nvcf.nvidia.io/nvlink-domain-partition: x0ac40308c3452d8afex}
    annotations: {nvlink-webhook.io/group: pair, nvlink-webhook.io/seat: 3ced13f18ebdb979@c}
  spec:
    containers:
    - name: main
      image: registry.example/app:1
      resources:
        limits: {nvidia.com/gpu: '1'}
        requests: {nvidia.com/gpu: '1'}
        claims:
        - {name: nvl-group-pair-4e080632b40b028a}
    nodeSelector: {nvidia.com/gpu.clique: c}
    nodeName: c-1
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - {key: nvidia.com/gpu.clique, operator: Exists}
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            labelSelector:
              matchExpressions:
              - {key: dra.nvcf.nvidia.io/nvlink-domain-partition, operator: Exists}
              - key: dra.nvcf.nvidia.io/nvlink-domain-partition
                operator: In
                values: [x0ac40308c3452d8afex]
            topologyKey: nvidia.com/gpu.clique
    resourceClaims:
    - {name: nvl-group-pair-4e080632b40b028a, resourceClaimName: nvl-group-pair-4e080632b40b028a-share-1a2b2238b75005ad}
- apiVersion: v1
  kind: Pod
  metadata:
    name: partly-0
    labels: {app: partly, apps.kubernetes.io/pod-index: '0', controller-revision-hash: partly-54b7c4f559, dra.nvcf.nvidia.io/nvlink-domain-partition: xb3c3911c62f0ad7c78x,
      statefulset.kubernetes.io/pod-name: partly-0}
    annotations: {nvlink-webhook.io/template-uid: b35b5f2e-5c63-41eb-ad2a-8d9682e7b90f}
  spec:
    containers:
    - name: main
      image: registry.example/app:1
      resources:
        limits: {nvidia.com/gpu: '4'}
        requests: {nvidia.com/gpu: '4'}
        claims:
        - {name: nvl-sts-partly-db08301eeae8581f}
    nodeSelector: {nvidia.com/gpu.clique: d}
    nodeName: d-2
    hostname: partly-0
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - {key: nvidia.com/gpu.clique, operator: Exists}
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            labelSelector:
              matchExpressions:
              - {key: dra.nvcf.nvidia.io/nvlink-domain-partition, operator: Exists}
              - key: dra.nvcf.nvidia.io/nvlink-domain-partition
                operator: In
                values: [xb3c3911c62f0ad7c78x]
            topologyKey: nvidia.com/gpu.clique
    resourceClaims:
    - {name: nvl-sts-partly-db08301eeae8581f, resourceClaimTemplateName: nvl-sts-partly-db08301eeae8581f}
- apiVersion: v1
  kind: Pod
  metadata:
    name: partly-1
    labels: {app: partly, apps.kubernetes.io/pod-index: '1', controller-revision-hash: partly-54b7c4f559, dra.nvcf.nvidia.io/nvlink-domain-partition: xb3c3911c62f0ad7c78x,
      statefulset.kubernetes.io/pod-name: partly-1}
  spec:
    containers:
    - name: main
      image: registry.example/app:1
      resources:
        limits: {nvidia.com/gpu: '4'}
        requests: {nvidia.com/gpu: '4'}
        claims:
        - {name: nvl-sts-partly-db08301eeae8581f}
    hostname: partly-1
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - {key: nvidia.com/gpu.clique, operator: Exists}
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            labelSelector:
              matchExpressions:
              - {key: dra.nvcf.nvidia.io/nvlink-domain-partition, operator: Exists}
              - key: dra.nvcf.nvidia.io/nvlink-domain-partition
                operator: In
                values: [xb3c3911c62f0ad7c78x]
            topologyKey: nvidia.com/gpu.clique
    schedulingGates:
    - {name: nvlink-webhook.io/placement}
    resourceClaims:
    - {name: nvl-sts-partly-db08301eeae8581f, resourceClaimTemplateName: nvl-sts-partly-db08301eeae8581f}
- apiVersion: v1
  kind: Pod
  metadata:
    name: running-0
    labels: {app: running, apps.kubernetes.io/pod-index: '0', controller-revision-hash: running-56fc658fd6, dra.nvcf.nvidia.io/nvlink-domain-partition: x67dc4942e17022a02ex,
      statefulset.kubernetes.io/pod-name: running-0}
    annotations: {nvlink-webhook.io/template-uid: 3dfb249a-93ad-46c7-95df-c6aefddab3b1}
  spec:
    containers:
    - name: main
      image: registry.example/app:1
      resources:
        limits: {nvidia.com/gpu: '4'}
        requests: {nvidia.com/gpu: '4'}
        claims:
        - {name: nvl-sts-running-dfffc08512a08996}
    nodeSelector: {nvidia.com/gpu.clique: b}
    nodeName: b-0
    hostname: running-0
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - {key: nvidia.com/gpu.clique, operator: Exists}
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            labelSelector:
              matchExpressions:
              - {key: dra.nvcf.nvidia.io/nvlink-domain-partition, operator: Exists}
              - key: dra.nvcf.nvidia.io/nvlink-domain-partition
                operator: In
                values: [x67dc4942e17022a02ex]
            topologyKey: nvidia.com/gpu.clique
    resourceClaims:
    - {name: nvl-sts-running-dfffc08512a08996, resourceClaimTemplateName: nvl-sts-running-dfffc08512a08996}
- apiVersion: v1
  kind: Pod
  metadata:
    name: running-1
    labels: {app: running, apps.kubernetes.io/pod-index: '1', controller-revision-hash: running-56fc658fd6, dra.nvcf.nvidia.io/nvlink-domain-partition: x67dc4942e17022a02ex,
      statefulset.kubernetes.io/pod-name: running-1}
    annotations: {nvlink-webhook.io/template-uid: 3dfb249a-93ad-46c7-95df-c6aefddab3b1}
  spec:
    containers:
    - name: main
      image: registry.example/app:1
      resources:
        limits: {nvidia.com/gpu: '4'}
        requests: {nvidia.com/gpu: '4'}
        claims:
        - {name: nvl-sts-running-dfffc08512a08996}
    nodeSelector: {nvidia.com/gpu.clique: b}
    nodeName: b-1
    hostname: running-1
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - {key: nvidia.com/gpu.clique, operator: Exists}
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            labelSelector:
              matchExpressions:
              - {key: dra.nvcf.nvidia.io/nvlink-domain-partition, operator: Exists}
              - key: dra.nvcf.nvidia.io/nvlink-domain-partition
                operator: In
                values: [x67dc4942e17022a02ex]
            topologyKey: nvidia.com/gpu.clique
    resourceClaims:
    - {name: nvl-sts-running-dfffc08512a08996, resourceClaimTemplateName: nvl-sts-running-dfffc08512a08996}
workloads:
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: running}
  spec:
    replicas: 2
    selector:
      matchLabels: {app: running}
    template:
      metadata:
        labels: {app: running}
      spec:
        containers:
        - name: main
          image: registry.example/app:1
          resources:
            limits: {nvidia.com/gpu: '4'}
    podManagementPolicy: Parallel
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: partly}
  spec:
    replicas: 3
    selector:
      matchLabels: {app: partly}
    template:
      metadata:
        labels: {app: partly}
      spec:
        containers:
        - name: main
          image: registry.example/app:1
          resources:
            limits: {nvidia.com/gpu: '4'}
    podManagementPolicy: OrderedReady
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: held}
  spec:
    replicas: 3
    selector:
      matchLabels: {app: held}
    template:
      metadata:
        labels: {app: held}
        annotations: {nvlink-webhook.io/clique: required}
      spec:
        containers:
        - name: main
          image: registry.example/app:1
          resources:
            limits: {nvidia.com/gpu: '4'}
    podManagementPolicy: Parallel
ledger:
  apiVersion: v1
  kind: ConfigMap
  metadata:
    name: nvlink-webhook-seats
    labels: {app.kubernetes.io/managed-by: nvlink-webhook}
  data: {seats.json: '{"turn":6,"reservations":[{"namespace":"training","pod":"loner-2","share":"nvcf-cd-channel-0-share-1a2b2237fed001a6","ticket":"08bb6fe317297c22","sitter":[[[["nvidia.com/gpu",1000]],[[["kubernetes.io/hostname","c-0"]],[{"matchExpressions":[{"key":"nvidia.com/gpu.clique","operator":"In","values":["c","d"]}],"matchFields":[{"key":"metadata.name","operator":"NotIn","values":["d-2"]}]}],[{"key":"example.com/pool","value":"gpu","effect":"NoSchedule","operator":"Equal"}]]],"",false,null,null,null],"at":1798285042.3668106},{"namespace":"training","pod":"pair-2","share":"nvl-group-pair-4e080632b40b028a-share-1a2b2238b75005ad","ticket":"c51f16d99209ef3a@c","sitter":[[[["nvidia.com/gpu",1000]],[[],null,[]]],"group/pair",false,null,null,"c"],"at":1798285042.395102}]}'}
awaited:
- apiVersion: v1
  kind: Pod
  metadata:
    name: loner-2
    labels: {dra.nvcf.nvidia.io/nvlink-domain-partition: xc2fb788c7deedbeaa2x}
    annotations: {nvlink-webhook.io/seat: 08bb6fe317297c22}
  spec:
    containers:
    - name: main
      image: registry.example/app:1
      resources:
        limits: {nvidia.com/gpu: '1'}
        requests: {nvidia.com/gpu: '1'}
        claims:
        - {name: nvcf-cd-index-0}
    nodeSelector: {kubernetes.io/hostname: c-0}
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: nvidia.com/gpu.clique
              operator: In
              values: [c, d]
            - {key: nvidia.com/gpu.clique, operator: Exists}
            matchFields:
            - key: metadata.name
              operator: NotIn
              values: [d-2]
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            labelSelector:
              matchExpressions:
              - {key: dra.nvcf.nvidia.io/nvlink-domain-partition, operator: Exists}
              - key: dra.nvcf.nvidia.io/nvlink-domain-partition
                operator: In
                values: [xc2fb788c7deedbeaa2x]
            topologyKey: nvidia.com/gpu.clique
    tolerations:
    - {key: example.com/pool, value: gpu, effect: NoSchedule}
    resourceClaims:
    - {name: nvcf-cd-index-0, resourceClaimName: nvcf-cd-channel-0-share-1a2b2237fed001a6}
    schedulingGates:
    - {name: nvlink-webhook.io/placement}
- apiVersion: v1
  kind: Pod
  metadata:
    name: pair-2
    annotations: {nvlink-webhook.io/group: pair, nvlink-webhook.io/seat: c51f16d99209ef3a@c}
    labels: {dra.nvcf.nvidia.io/nvlink-domain-partition: x0ac40308c3452d8afex}
  spec:
    containers:
    - name: main
      image: registry.example/app:1
      resources:
        limits: {nvidia.com/gpu: '1'}
        requests: {nvidia.com/gpu: '1'}
        claims:
        - {name: nvl-group-pair-4e080632b40b028a}
    resourceClaims:
    - {name: nvl-group-pair-4e080632b40b028a, resourceClaimName: nvl-group-pair-4e080632b40b028a-share-1a2b2238b75005ad}
    schedulingGates:
    - {name: nvlink-webhook.io/placement}
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - {key: nvidia.com/gpu.clique, operator: Exists}
      podAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            labelSelector:
              matchExpressions:
              - {key: dra.nvcf.nvidia.io/nvlink-domain-partition, operator: Exists}
              - key: dra.nvcf.nvidia.io/nvlink-domain-partition
                operator: In
                values: [x0ac40308c3452d8afex]
            topologyKey: nvidia.com/gpu.clique
