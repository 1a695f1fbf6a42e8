"""Names that other software defines, and names of ours that are stored in clusters. None of them may change.

The labels of a workload operator, such as JobSet, are in its own module under `workloads`.
"""

# Kubernetes
SYSTEM_NAMESPACE = "kube-system"
HOSTNAME_LABEL = "kubernetes.io/hostname"
GENERATED_CLAIM_ANNOTATION = "resource.kubernetes.io/pod-claim-name"
DEVICE_CLASS_RESOURCE_PREFIX = "deviceclass.resource.kubernetes.io/"
NAMED_ITS_NODE = "f:nodeName"
"""The entry in the managedFields of a Pod that set nodeName itself. A scheduler's binding leaves none."""

# NVIDIA's GPU operator and DRA driver
CLIQUE_LABEL = "nvidia.com/gpu.clique"
WHOLE_GPU = "nvidia.com/gpu"
GPU_RESOURCES = (WHOLE_GPU, "nvidia.com/pgpu", "nvidia.com/gpu.shared", "nvidia.com/mig-*")
PARTIAL_GPUS = ("nvidia.com/gpu.shared", "nvidia.com/mig-", "mig.nvidia.com")
"""The beginnings of the names of those resources and device classes that mean only a part of a GPU."""
GPU_DEVICE_CLASSES = ("gpu.nvidia.com", "mig.nvidia.com", "vfio.gpu.nvidia.com")
DOMAIN_API_VERSION = "resource.nvidia.com/v1beta1"
DOMAIN_UID_LABEL = "resource.nvidia.com/computeDomain"
DRIVER_FINALIZER = "resource.nvidia.com/computeDomain"
CHANNEL_DEVICE_CLASS = "compute-domain-default-channel.nvidia.com"
CHANNEL_DRIVER = "compute-domain.nvidia.com"

# NVIDIA's KAI scheduler gives a part of a GPU to a Pod with one of these annotations, and no GPU request.
GPU_FRACTION_ANNOTATIONS = ("gpu-fraction", "gpu-memory")

# NVCA, the cluster agent of NVIDIA Cloud Functions (NVCF)
METADATA_CONFIG_MAP = "nvcf-miniservice-metadata"
METADATA_KEY = "metadata"
WORKLOAD_CONFIG_MAP = "nvcf-workload-config"
WORKLOAD_KEY = "config.yaml"
CONFIG_MAP_NAMES = (METADATA_CONFIG_MAP, WORKLOAD_CONFIG_MAP)
MINI_SERVICE_API_VERSION = "nvca.nvcf.nvidia.io/v1alpha1"
MINI_SERVICE_LABEL = "nvca.nvcf.nvidia.io/miniservice-name"
OPT_OUT_FLAG = "DisableNVLinkComputeDomain"
KNOWN_FLAGS = (OPT_OUT_FLAG, "StatusByWorkerReadiness")
DEFAULT_DOMAIN = "nvcf-cd-index-0"
DEFAULT_TEMPLATE = "nvcf-cd-channel-0"
PARTITION_LABEL = "dra.nvcf.nvidia.io/nvlink-domain-partition"
INDEX_ANNOTATION = "dra.nvcf.nvidia.io/required-nvlink-domain-index"
NVCA_OBJECT_ANNOTATION = "nvca.nvcf.nvidia.io/nvca-infra-object"
NVCA_NAMESPACE_LABEL, NVCA_NAMESPACE_VALUE = "nvca.nvcf.nvidia.io/workload-instance-type", "miniservice"
NVCA_POD_NAMES = ("utils", "nvcf-smb-server")
NVCA_JOB_SUFFIX = "-cred-init"

# Ours
PRODUCT = "nvlink-webhook"
ENV_PREFIX = "NVLINK_WEBHOOK_"
MANAGED_BY_LABEL = "app.kubernetes.io/managed-by"
ENABLED_LABEL = "nvlink-webhook.io/enabled"
ENROLMENT_LABELS = {ENABLED_LABEL: "true", NVCA_NAMESPACE_LABEL: NVCA_NAMESPACE_VALUE}
GROUP_ANNOTATION = "nvlink-webhook.io/group"
NO_GROUP, AUTO_GROUP = "none", "auto"
CHANNELS_ANNOTATION = "nvlink-webhook.io/channels"
CLIQUE_ANNOTATION = "nvlink-webhook.io/clique"
PLACEMENT_GATE = "nvlink-webhook.io/placement"
SEAT_ANNOTATION = "nvlink-webhook.io/seat"
"""A ticket. For a seat by ordinal, that is the Pod's position, "/", and the number of seats in a share.

For any other it is 16 hex digits, and for a gang's Pod "@" and the clique in which it was seated.
"""
LONGEST_TICKET = 16 + 1 + 63
SEATS_CONFIG_MAP = "nvlink-webhook-seats"
STEER_MARK = "nvlink-webhook.steer"
"""The first of the host names by which we steer a share. It is no node's, and tells our requirement from a user's."""
WOKEN_ANNOTATION = "nvlink-webhook.io/template-uid"
IN_USE_LABEL = "nvlink-webhook.io/in-use"
EVICT_UNTIL_ANNOTATION = "nvlink-webhook.io/evict-until"
