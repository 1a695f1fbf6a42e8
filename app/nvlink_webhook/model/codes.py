"""The stable codes of warnings, denials, findings and Events."""

from enum import StrEnum


class Code(StrEnum):
    """Users match on these, so none may change. A test checks that the docs explain each one."""

    # A workload config
    INVALID_CONFIG = "InvalidConfig"
    MISSING_CONFIG = "MissingConfig"
    CONFIG_CONFLICT = "ConfigConflict"
    CONFIG_UNCONFIRMED = "ConfigUnconfirmed"
    EMPTY_CONFIG = "EmptyConfig"
    MISPLACED_FLAG = "MisplacedFlag"
    MISSPELT_FLAG = "MisspeltFlag"
    UNKNOWN_FLAG = "UnknownFlag"
    UNUSED_CONFIG_INVALID = "UnusedConfigInvalid"
    WRONG_DATA_KEY = "WrongDataKey"

    # A Pod at admission
    INTERNAL_ERROR = "InternalError"
    INVALID_CLIQUE = "InvalidClique"
    INVALID_GROUP = "InvalidGroup"
    INVALID_POD = "InvalidPod"
    NODE_NAME_SET = "NodeNameSet"
    SUB_NODE_CLAIM = "SubNodeClaim"
    TWO_CHANNELS = "TwoChannels"
    UNRESOLVED_CLAIM = "UnresolvedClaim"

    # Manifests, in `explain`
    AFFINITY_CONFLICT = "AffinityConflict"
    ANNOTATION_AS_LABEL = "AnnotationAsLabel"
    ANNOTATION_ON_OWNER = "AnnotationOnOwner"
    CLIQUE_ROOM = "CliqueRoom"
    CONFIG_ELSEWHERE = "ConfigElsewhere"
    GANG_WILL_SPLIT = "GangWillSplit"
    GROVE_CHANNEL = "GroveChannel"
    INDEX_JOINS_REPLICAS = "IndexJoinsReplicas"
    INVALID_MANIFEST = "InvalidManifest"
    NODE_NAME_ASSUMED = "NodeNameAssumed"
    OPT_OUT_MULTI_NODE = "OptOutMultiNode"
    OPT_OUT_WITH_MNNVL = "OptOutWithMNNVL"
    REQUIRED_WITHOUT_GANG = "RequiredWithoutGang"
    TOPOLOGY_CONFLICT = "TopologyConflict"
    UNKNOWN_KIND = "UnknownKind"
    WRONG_CONFIG_MAP_NAME = "WrongConfigMapName"

    # The cluster and the install, in `doctor`
    ADMISSION_FAILED = "AdmissionFailed"
    ADMISSION_WRONG = "AdmissionWrong"
    CA_BUNDLE_MISMATCH = "CABundleMismatch"
    CA_BUNDLE_MISSING = "CABundleMissing"
    CERTIFICATE_EXPIRED = "CertificateExpired"
    CERTIFICATE_EXPIRING = "CertificateExpiring"
    CERTIFICATE_MISSING = "CertificateMissing"
    CHANNEL_DEVICE_MISSING = "ChannelDeviceMissing"
    CHECK_SKIPPED = "CheckSkipped"
    CRD_MISSING = "CRDMissing"
    DEVICE_CLASS_MISSING = "DeviceClassMissing"
    DRA_MISSING = "DRAMissing"
    DRY_RUN_REFUSED = "DryRunRefused"
    NAMESPACE_NOT_ENROLLED = "NamespaceNotEnrolled"
    NO_CLIQUE_LABELS = "NoCliqueLabels"
    NODE_WITHOUT_CLIQUE = "NodeWithoutClique"
    NO_LEADER = "NoLeader"
    NOT_INSTALLED = "NotInstalled"
    NOT_READY = "NotReady"
    RBAC_MISSING = "RBACMissing"
    REGISTRATION_MISSING = "RegistrationMissing"

    # MiniServices and unreadable objects, in the reports
    FLAG_UNCERTAIN = "FlagUncertain"
    MINI_SERVICE_DISAGREES = "MiniServiceDisagrees"
    MINI_SERVICES_HALF_FOLLOWED = "MiniServicesHalfFollowed"
    MINI_SERVICES_NOT_SERVED = "MiniServicesNotServed"
    UNREADABLE_OBJECT = "UnreadableObject"

    # A Pod that waits, in `doctor --pod`
    CHANNEL_HELD = "ChannelHeld"
    CLAIM_NOT_PREPARED = "ClaimNotPrepared"
    CLIQUE_FULL = "CliqueFull"
    NOT_NVLINK = "NotNVLink"
    NOT_WAITING = "NotWaiting"
    STALE_CLAIM = "StaleClaim"
    TEMPLATE_MISSING = "TemplateMissing"

    # A gang
    DOMAIN_NOT_READY = "DomainNotReady"
    GANG_PARTLY_BOUND = "GangPartlyBound"
    GANG_SPLIT = "GangSplit"
    GANG_TOO_LARGE = "GangTooLarge"
    GANG_WAITING = "GangWaiting"
    LACKS_CHANNEL = "LacksChannel"

    # The reconciler's Events
    CLAIMED_AFTER_OPT_OUT = "ClaimedAfterOptOut"
    CONFIG_WARNING = "ConfigWarning"
    DOMAIN_CREATED = "DomainCreated"
    DOMAIN_DELETED = "DomainDeleted"
    DOMAIN_DRAINING = "DomainDraining"
    DOMAIN_LIMIT_REACHED = "DomainLimitReached"
    EVICTION_BLOCKED = "EvictionBlocked"
    FOREIGN_DOMAIN = "ForeignDomain"
    GPUS_STRANDED = "GPUsStranded"
    NODE_LABEL_STUCK = "NodeLabelStuck"
    POD_EVICTED = "PodEvicted"
    RECONCILE_FAILED = "ReconcileFailed"
