"""The kinds of object that we read or write, and their URLs."""

from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote


@dataclass(frozen=True, slots=True)
class Resource:
    """A kind of object, as the API server's URLs name it."""

    api_version: str
    plural: str
    optional: bool = False
    """Whether a cluster may lack it."""
    older_versions: tuple[str, ...] = ()
    rare: bool = False
    """Whether most clusters lack it, so that its absence is worth no warning."""

    @property
    def root(self) -> str:
        return f"/apis/{self.api_version}" if "/" in self.api_version else f"/api/{self.api_version}"

    def path(self, namespace: str | None = None, name: str | None = None) -> str:
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
        return f"{self.root}{scope}/{self.plural}" + (f"/{quote(name, safe='')}" if name else "")


@dataclass(frozen=True, slots=True)
class Selection:
    """The objects that one list or watch covers."""

    resource: Resource
    namespace: str | None = None
    name: str | None = None
    labels: str | None = None
    metadata_only: bool = False
    fields: str | None = None

    @property
    def query(self) -> dict[str, str]:
        selectors = {
            "fieldSelector": f"metadata.name={self.name}" if self.name else self.fields,
            "labelSelector": self.labels,
        }
        return {key: value for key, value in selectors.items() if value}


CONFIG_MAPS = Resource("v1", "configmaps")
EVENTS = Resource("v1", "events")
NAMESPACES = Resource("v1", "namespaces")
NODES = Resource("v1", "nodes")
PODS = Resource("v1", "pods")
QUOTAS = Resource("v1", "resourcequotas")
SECRETS = Resource("v1", "secrets")
VOLUME_CLAIMS = Resource("v1", "persistentvolumeclaims")
DEPLOYMENTS = Resource("apps/v1", "deployments")
STATEFUL_SETS = Resource("apps/v1", "statefulsets")
DAEMON_SETS = Resource("apps/v1", "daemonsets")
ACCESS_REVIEWS = Resource("authorization.k8s.io/v1", "subjectaccessreviews")
LEASES = Resource("coordination.k8s.io/v1", "leases")
MUTATING_WEBHOOKS = Resource("admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations")
COMPUTE_DOMAINS = Resource("resource.nvidia.com/v1beta1", "computedomains", optional=True)
MINI_SERVICES = Resource("nvca.nvcf.nvidia.io/v1alpha1", "miniservices", optional=True)
KUEUE_WORKLOADS = Resource("kueue.x-k8s.io/v1beta2", "workloads", True, ("kueue.x-k8s.io/v1beta1",))
LOCAL_QUEUES = Resource("kueue.x-k8s.io/v1beta2", "localqueues", True, ("kueue.x-k8s.io/v1beta1",))
CLUSTER_QUEUES = Resource("kueue.x-k8s.io/v1beta2", "clusterqueues", True, ("kueue.x-k8s.io/v1beta1",))

_OLDER_DRA = ("resource.k8s.io/v1beta2", "resource.k8s.io/v1beta1")
CLAIMS = Resource("resource.k8s.io/v1", "resourceclaims", True, _OLDER_DRA)
CLAIM_TEMPLATES = Resource("resource.k8s.io/v1", "resourceclaimtemplates", True, _OLDER_DRA)
DEVICE_CLASSES = Resource("resource.k8s.io/v1", "deviceclasses", True, _OLDER_DRA)
SLICES = Resource("resource.k8s.io/v1", "resourceslices", True, _OLDER_DRA)


def across(namespaces: Sequence[str], resource: Resource, *names: str) -> list[Selection]:
    """Select the resource's objects in `namespaces`, or in all if that is empty. With `names`, select only those."""
    return [Selection(resource, namespace, name) for namespace in namespaces or (None,) for name in names or (None,)]
