"""The shares and the free nodes, kept current one change at a time, so that a plan need not look at every Pod."""

import math

from nvlink_webhook.fabric._index import Fabric
from nvlink_webhook.fabric._needs import CHANNEL
from nvlink_webhook.fabric._tally import put_in
from nvlink_webhook.model import names
from nvlink_webhook.model.objects import NamespacedName
from nvlink_webhook.sharing._shares import Share, read_share


class ShareBook:
    """Get it with `Fabric.attached`. Its Shares are never changed; a plan changes copies of them."""

    def __init__(self, fabric: Fabric) -> None:
        self._fabric = fabric
        self.shares: dict[str, dict[str, Share]] = {}
        """By namespace and name."""
        self.unplaced: dict[NamespacedName, Share] = {}
        """The shares that have Pods waiting, and no node."""
        self.free_gpus: dict[str, int] = {}
        """The usable nodes that have their channel and some GPUs free, with those GPUs in thousandths."""
        self._on_node: dict[str, dict[str, NamespacedName]] = {}
        for node in fabric.hosts:
            self._node_changed(node)
        for namespace, shares in fabric.sharers.by_namespace.items():
            for name in shares:
                self._share_changed(namespace, name)
        fabric.node_listeners.append(self._node_changed)
        fabric.share_listeners.append(self._share_changed)

    def _node_changed(self, node: str) -> None:
        fabric, host = self._fabric, self._fabric.hosts.get(node)
        self.free_gpus.pop(node, None)
        is_free = host and host.usable and fabric.resources.free(host, CHANNEL) > 0 and not fabric.has_stuck_label(host)
        if host and is_free and (gpus := fabric.resources.free(host, names.WHOLE_GPU)) > 0:
            self.free_gpus[node] = gpus
        for name in list(self._on_node.get(node, {}).values()):
            self._share_changed(*name)

    def _share_changed(self, namespace: str, name: str) -> None:
        key, before = (namespace, name), self.shares.get(namespace, {}).get(name)
        share = read_share(self._fabric, key, math.inf, {}) if self._fabric.sharers.of(*key) else None
        put_in(self.shares, namespace, name, share)
        self.unplaced.pop(key, None)
        if before and before.node:
            put_in(self._on_node, before.node, "/".join(key), None)
        if share and share.node:
            put_in(self._on_node, share.node, "/".join(key), key)
        elif share and share.waiting:
            self.unplaced[key] = share
