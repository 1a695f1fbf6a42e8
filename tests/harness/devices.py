"""A control plane on which DRA serves nvidia.com/gpu and devices can be tainted, as from Kubernetes 1.36."""

import contextlib

from tests.harness.cluster import running_cluster

GPU_CLASS = "gpu.nvidia.com"
XID = {"key": "gpu.nvidia.com/xid", "value": "79", "effect": "NoSchedule"}


@contextlib.contextmanager
def cluster_with_dra_gpus(**options):
    """It has no nodes yet. Its GPU class selects as that of NVIDIA's chart does."""
    gates, flags = ("DRAExtendedResource", "DRADeviceTaints"), ["--runtime-config=resource.k8s.io/v1alpha3=true"]
    with running_cluster(nodes=0, feature_gates=gates, apiserver_flags=flags, **options) as cluster:
        whole_gpus = f"device.driver == '{GPU_CLASS}' && device.attributes['{GPU_CLASS}'].type == 'gpu'"
        spec = {"extendedResourceName": "nvidia.com/gpu", "selectors": [{"cel": {"expression": whole_gpus}}]}
        cluster.kube.patch("deviceclasses", None, GPU_CLASS, {"spec": spec})
        yield cluster


def device(kind, number, *taints):
    return {"name": f"{kind}-{number}", "attributes": {"type": {"string": kind}}, "taints": list(taints)}


def resource_slice(name, node, driver, devices, generation=1):
    pool = {"name": node, "generation": generation, "resourceSliceCount": 1}
    return {"metadata": {"name": name}, "spec": {"driver": driver, "nodeName": node, "pool": pool, "devices": devices}}
