"""A double of NVIDIA's DRA plugin for one node. A real kubelet calls it, over the real gRPC API."""

import contextlib
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import grpc

from tests.harness.nodes.driver import DOMAIN_LABEL
from tests.harness.objects import CHANNEL_DRIVER
from tests.harness.waiting import until

dra, dra_service = grpc.protos_and_services("tests/harness/nodes/dra.proto")
registration, registration_service = grpc.protos_and_services("tests/harness/nodes/registration.proto")

ENDPOINT = f"plugins/{CHANNEL_DRIVER}.sock"
REGISTRY = f"plugins_registry/{CHANNEL_DRIVER}.sock"


class NotYet(Exception):
    """A claim cannot be prepared now."""


class Plugin:
    """Prepares a node's channel and daemon device. The methods in camel case are the kubelet's calls."""

    def __init__(self, driver, node):
        self.kube, self._driver, self._node = driver.kube, driver, node
        self.channel = {}
        """The domain's uid by the claim's, for the claim that the kubelet has prepared and not yet unprepared."""
        self.obstacle = None
        """Why the last attempt to prepare a channel failed. The kubelet never learns it."""
        self._begun = {}
        self._unprepares = True
        self._lock = threading.Lock()
        self._outcome = None

    @contextlib.contextmanager
    def serving(self, kubelet_folder):
        server = grpc.server(ThreadPoolExecutor(16))
        dra_service.add_DRAPluginServicer_to_server(self, server)
        registration_service.add_RegistrationServicer_to_server(self, server)
        for socket in (kubelet_folder / ENDPOINT, kubelet_folder / REGISTRY):
            server.add_insecure_port(f"unix:{socket}")
            socket.chmod(0o666)
        server.start()
        try:
            yield self
        finally:
            server.stop(0).wait()

    def publish(self):
        """Publish the devices once the kubelet knows the plugin, as it removes those of a plugin that it does not."""
        until(lambda: self._outcome is not None, f"the kubelet of {self._node} to register the plugin", 120)
        assert self._outcome.registered, self._outcome.error
        devices = [
            {"name": f"{kind}-0", "attributes": {"type": {"string": kind}, "id": {"int": 0}}}
            for kind in ("channel", "daemon")
        ]
        pool = {"name": self._node, "generation": 1, "resourceSliceCount": 1}
        spec = {"driver": CHANNEL_DRIVER, "nodeName": self._node, "pool": pool, "devices": devices}
        self.kube.create("resourceslices", None, {"metadata": {"name": self._node}, "spec": spec})

    @contextlib.contextmanager
    def failing_to_unprepare(self):
        """Meanwhile the kubelet cannot end a Pod that has a claim."""
        self._unprepares = False
        try:
            yield
        finally:
            self._unprepares = True

    def GetInfo(self, _request, _context):
        endpoint = f"/var/lib/kubelet/{ENDPOINT}"
        return registration.Identity(
            type="DRAPlugin", name=CHANNEL_DRIVER, endpoint=endpoint, versions=["v1.DRAPlugin"]
        )

    def NotifyRegistrationStatus(self, outcome, _context):
        self._outcome = outcome
        return registration.Empty()

    def NodePrepareResources(self, request, context):
        """Like NVIDIA's, it tries until the kubelet gives up, whose Event therefore says only DeadlineExceeded."""
        with self._noting_crashes():
            while context.is_active():
                try:
                    with self._lock:
                        return dra.Prepared(by_uid={each.uid: self._prepare(each) for each in request.claims})
                except NotYet as reason:
                    self.obstacle = str(reason)
                    time.sleep(0.3)
            return dra.Prepared()

    def NodeUnprepareResources(self, request, _context):
        if not self._unprepares:
            failure = dra.Unprepared.Result(error="the device is busy")
            return dra.Unprepared(by_uid={each.uid: failure for each in request.claims})
        with self._noting_crashes(), self._lock:
            for claim in request.claims:
                self.channel.pop(claim.uid, None)
                if (domain_uid := self._begun.pop(claim.uid, None)) and self._label() == domain_uid:
                    self._set_label(None)
            return dra.Unprepared(by_uid={each.uid: dra.Unprepared.Result() for each in request.claims})

    def _prepare(self, wanted):
        claim = self.kube.get("resourceclaims", wanted.namespace, wanted.name)
        if not claim or claim["metadata"]["uid"] != wanted.uid or "allocation" not in claim["status"]:
            return dra.Prepared.Result(error=f"the claim {wanted.name} is gone, or has no allocation")
        allocation = claim["status"]["allocation"]["devices"]
        (result,), (config,) = allocation["results"], allocation["config"]
        if result["device"] == "channel-0" and wanted.uid not in self.channel:
            self._prepare_channel(wanted, config["opaque"]["parameters"]["domainID"])
        device = dra.Prepared.Device(
            requests=[result["request"]],
            pool=result["pool"],
            name=result["device"],
            cdi_ids=[f"k8s.{CHANNEL_DRIVER}/claim={wanted.uid}-{result['device']}"],
        )
        return dra.Prepared.Result(devices=[device])

    def _prepare_channel(self, claim, domain_uid):
        if self.channel:
            raise NotYet("another claim has the channel")
        domains = self.kube.list("computedomains", claim.namespace)
        domain = next((each for each in domains if each["metadata"]["uid"] == domain_uid), None)
        if domain is None:
            raise NotYet("the domain does not exist")
        if not self._driver.host_managed:
            if (label := self._label()) not in (None, domain_uid):
                raise NotYet("the node has another domain's label")
            self._begun[claim.uid] = domain_uid
            if label is None:
                self._set_label(domain_uid)
            entries = {each["name"]: each["status"] for each in domain.get("status", {}).get("nodes", [])}
            if entries.get(self._node) != "Ready":
                raise NotYet("the node is not ready in the domain")
        self.channel[claim.uid], self.obstacle = domain_uid, None

    def _label(self):
        return self.kube.get("nodes", None, self._node)["metadata"]["labels"].get(DOMAIN_LABEL)

    def _set_label(self, value):
        self.kube.patch("nodes", None, self._node, {"metadata": {"labels": {DOMAIN_LABEL: value}}})

    @contextlib.contextmanager
    def _noting_crashes(self):
        """gRPC would only hand the exception to the kubelet, which tries again."""
        try:
            yield
        except Exception:
            self._driver.crashes.append(traceback.format_exc())
            raise
