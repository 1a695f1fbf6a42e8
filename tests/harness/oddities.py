"""Seeded objects from the edge of what an API server accepts. They are bytes, since Python's json cannot write some."""

import json
import random
from typing import NamedTuple

from tests.harness import objects

QUANTITIES = [
    *("1", "4", "0", "4000m", "0.9999", "1k", "2Ki", "99999Ei", "1000E", "1.e3", " 4 ", ".", "+", "e3", "Ki"),
    *(
        "1e102",
        "1e+102",
        "1E400",
        "100e4998",
        "0e999",
        "1e4294967299",
        "9" * 40,
        "9" * 5000,
        "0." + "0" * 200 + "4e201",
    ),
]
TEXTS = ["", "0", "auto", "none", "a", "-1", "[bold]", "\x1b[2J", "\u0663", "\U0001f600", '"]}\\', "9" * 5000]
NUMBERS = ["0", "7", "9223372036854775807", "9" * 63, "x", ""]
GANG_LABELS = [
    "batch.kubernetes.io/job-name",
    "jobset.sigs.k8s.io/jobset-name",
    "leaderworkerset.sigs.k8s.io/name",
    "leaderworkerset.sigs.k8s.io/group-index",
    "pod-template-hash",
    "ray.io/cluster",
    objects.PARTITION,
]
LITERALS = {
    "<deep list>": b"[" * 4000 + b"]" * 4000,
    "<nearly too deep>": b"[" * 700 + b"]" * 700,
    "<deep fields>": b'{"f:a":' * 3000 + b"{}" + b"}" * 3000,
    "<first half>": rb'"\ud800"',
    "<second half>": rb'"a\\\udc00"',
    "<not UTF-8>": b'"\xff"',
}
"""The JSON that takes the place of each of these strings."""
ANYTHING = [None, True, 0, 1.5, 10**30, "true", [], [None], {}, {"a": None}, *LITERALS]
NAMES = [f"odd-{number}" for number in range(6)]


class Oddity(NamedTuple):
    plural: str
    namespace: str | None
    name: str
    body: bytes


def encoded(manifest):
    body = json.dumps(manifest).encode()
    for placeholder, literal in LITERALS.items():
        body = body.replace(json.dumps(placeholder).encode(), literal)
    return body


def managed_fields(fields):
    return [{"manager": "odd", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": fields}]


def oddities(seed, namespace):
    """Objects of each kind, which refer to one another by name. An API server refuses a few of them."""
    chance = random.Random(seed)
    makers = (_domain, _template, _claim, _pod, _node, _mini_service)
    manifests = [make(chance, name, namespace) for make in makers for name in NAMES] + _config_maps(chance)
    for manifest in manifests:
        metadata, home = manifest["metadata"], None if manifest["kind"] in ("Node", "MiniService") else namespace
        if home:
            metadata["namespace"] = home
        if chance.random() < 0.15:
            metadata["managedFields"] = managed_fields("<deep fields>")
        yield Oddity(manifest["kind"].lower() + "s", home, metadata["name"], encoded(manifest))


def _some(chance, keys, values):
    return {key: chance.choice(values) for key in keys if chance.random() < 0.3}


def _pod(chance, name, _namespace):
    def container(name, **fields):
        resource = chance.choice(["nvidia.com/gpu", "nvidia.com/gpu", "nvidia.com/mig-1g.5gb"])
        resources = {"limits": {resource: chance.choice(QUANTITIES)}, "claims": [{"name": "device"}]}
        return objects.container(name, **fields) | {"resources": resources}

    source = chance.choice(["resourceClaimName", "resourceClaimTemplateName"])
    compared = {"key": "rank", "operator": chance.choice(["Gt", "Lt"]), "values": [chance.choice(NUMBERS)]}
    selector = {"nodeSelectorTerms": [{"matchExpressions": [compared]}, {}]}
    pod = objects.pod(
        name,
        labels=_some(chance, GANG_LABELS, NUMBERS),
        annotations=_some(chance, [objects.INDEX, objects.GROUP], TEXTS),
        containers=[container("main")],
        initContainers=chance.choice([None, [container("init")], [container("sidecar", restartPolicy="Always")]]),
        resourceClaims=[{"name": "device", source: chance.choice([*NAMES, objects.TEMPLATE])}],
        affinity=chance.choice([None, {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": selector}}]),
    )
    if chance.random() < 0.5:
        kind = chance.choice(["ReplicaSet", "StatefulSet", "Job", "odd"])
        # The garbage collector cannot look this version up, and so leaves the Pod.
        owner = {"apiVersion": "apps/v0", "kind": kind, "name": chance.choice(TEXTS[1:]), "uid": "1"}
        pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    return pod


def _template(chance, name, _namespace):
    device_class = chance.choice(["gpu.nvidia.com", objects.CHANNEL_CLASS])
    amount = chance.choice([{}, {"count": 2**63 - 1}, {"allocationMode": "All"}])
    alternatives = {"name": "device", "firstAvailable": [{"name": "a", "deviceClassName": device_class, **amount}]}
    requests = chance.choice([[], [alternatives], [objects.request(device_class, **amount)]])
    parameters = {chance.choice(["domainID", "other"]): chance.choice(ANYTHING)}
    config = [{"opaque": {"driver": objects.CHANNEL_DRIVER, "parameters": parameters}}]
    return objects.claim_template(name, *requests, config=config)


def _claim(chance, name, namespace):
    template = _template(chance, name, namespace)
    return template | {"kind": "ResourceClaim", "spec": template["spec"]["spec"]}


def _domain(chance, name, _namespace):
    domain = objects.domain(name, chance.choice([*TEXTS, *NAMES]), labels=chance.choice([None, objects.OURS]))
    if chance.random() < 0.3:
        del domain["spec"]
    return domain


def _node(chance, name, namespace):
    labels = {"rank": chance.choice(NUMBERS), "nvidia.com/gpu.clique": chance.choice(NUMBERS)}
    room = {"nvidia.com/gpu": chance.choice(QUANTITIES), "nvidia.com/mig-1g.5gb": chance.choice(QUANTITIES)}
    metadata = {"name": f"{namespace}-{name}", "labels": labels}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"capacity": room, "allocatable": room}}


def _mini_service(chance, name, namespace):
    odd = chance.choice(ANYTHING)
    config = chance.choice([odd, {"featureFlags": odd}, {"featureFlags": {"DisableNVLinkComputeDomain": odd}}])
    # Only a few name the namespace, since an invalid one there keeps the rules from reading its Pods.
    home = namespace if chance.random() < 0.1 else chance.choice(ANYTHING)
    spec = {"namespace": home, "workloadConfig": config, "values": chance.choice(ANYTHING)}
    return objects.mini_service(f"{namespace}-{name}") | {"spec": spec}


def _config_maps(chance):
    texts = [
        *TEXTS,
        "[" * 4000,
        '{"workloadConfig": {"featureFlags": {"\\ud800": 1e999}}}',
        "a: &a [*a]",
        "<first half>",
    ]
    workload = objects.config_map("nvcf-workload-config", {"config.yaml": chance.choice(texts)})
    metadata = objects.config_map(
        "nvcf-miniservice-metadata", chance.choice([None, {"metadata": chance.choice(texts)}])
    )
    return [
        chance.choice([workload, objects.workload_config(True), objects.workload_config(False)]),
        chance.choice([metadata, objects.metadata_config(), objects.metadata_config()]),
    ]
