# Most values are options of `nvlink-webhook serve` or `reconcile` in camel case; see docs/commands.md.

image:
  # No image is published: build the Dockerfile and push it to your own registry.
  repository: nvlink-webhook
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Render the release's Namespace too, for `kubectl apply` and GitOps. With Helm, use --create-namespace.
createNamespace: false

# Refuse the deletion of our domains while Pods use them, with a ValidatingAdmissionPolicy.
protectDomains: true

# Work in these namespaces only, with Roles in place of most ClusterRoles. They must exist, and still
# need an enrolment label. Empty means every namespace.
watchNamespaces: []

# Resource names that mean a GPU; * matches anything.
gpuResources: [nvidia.com/gpu, nvidia.com/pgpu, nvidia.com/gpu.shared, nvidia.com/mig-*]
# DRA device classes that mean a GPU.
gpuDeviceClasses: [gpu.nvidia.com, mig.nvidia.com, vfio.gpu.nvidia.com]
# A Pod with fewer GPUs than this is smaller than a node.
gpusPerNode: 4

# debug, info, warning or error.
logLevel: info
# json or console.
logFormat: json
# "::" is every address, IPv4 and IPv6.
host: "::"
# Plain HTTP: /healthz, /readyz and /metrics.
healthPort: 8080
# Seconds of silence after which a watch counts as dead.
watchSilence: 90
# A kubeconfig from extraVolumes, and its context, in place of the Pod's service account.
kubeconfig: ""
context: ""

tls:
  # managed:      the reconciler issues and renews a CA and certificate, and keeps caBundle current.
  # cert-manager: cert-manager does both.
  # provided:     you supply the Secret (or `dir`), and `caBundle`.
  mode: managed
  # The Secret with tls.crt and tls.key. Defaults to <release>-tls.
  secret: ""
  # With `provided`: a directory from webhook.extraVolumes, in place of the Secret.
  dir: ""
  # With `provided`: the CA that signed the certificate, as PEM.
  caBundle: ""
  # With `cert-manager`: an issuer of yours. Empty makes a private CA.
  issuerRef: {}
  # Accept only clients with a certificate from this CA, as PEM. The API server must be set up to send one.
  clientCa: ""

service:
  port: 443

webhook:
  # Deny Pods in a namespace that has neither ConfigMap, as NVCA does.
  requireConfig: false
  # Whether Pods without GPUs get the label and affinity: auto, always or never.
  # auto means where nvcf-miniservice-metadata exists.
  cpuPodAffinity: auto
  # namespace: one domain for each namespace. gang: one for each replica of a multi-node workload.
  domainScope: namespace
  # Label keys of your own that make a gang, each KEY or KEY+KEY.
  gangLabels: []
  # claim: a Pod smaller than a node claims, with a warning. skip: it gets no patch unless it asks for a domain.
  subNodePods: claim
  # A directory of manifests from extraVolumes, read in place of the cluster. Needs tls.dir.
  configDir: ""
  port: 8443
  # Seconds to keep serving, unready, after SIGTERM.
  shutdownDelay: 5
  # How long the API server waits for an answer.
  timeoutSeconds: 10

  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  nodeSelector: {}
  tolerations: []
  # Set this where other work could preempt the webhook.
  priorityClassName: ""
  podAnnotations: {}
  extraVolumes: []
  extraVolumeMounts: []

reconciler:
  # Seconds that an unwanted domain must stay unused before it is deleted.
  deleteGrace: 30
  # Further seconds to wait for Nodes to drop the domain's label.
  nodeLabelTimeout: 300
  # wait: an opt-out leaves running Pods alone. evict: it evicts those with a controller, after deleteGrace.
  onOptOut: wait
  # Most domains for groups and gangs in one namespace.
  maxGroupDomains: 1000
  # Sustained requests a second to the API server, after a burst of twice as many.
  apiQps: 50
  # Seconds before a standby replaces a silent leader.
  leaseDuration: 15

  # One leads; the other stands by with warm caches.
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 160Mi}
    limits: {memory: 512Mi}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  podAnnotations: {}
  extraVolumes: []
  extraVolumeMounts: []

networkPolicy:
  enabled: false
  # Who may call the webhook, as NetworkPolicy peers. Empty allows all: an API server is seldom a Pod.
  webhookFrom: []
  # Who may read the health port. Empty allows all.
  metricsFrom: []

# These two need the Prometheus operator.
serviceMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}
