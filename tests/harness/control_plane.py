"""etcd, kube-apiserver, kube-scheduler and kube-controller-manager, as child processes."""

import contextlib
import json
import secrets
import shutil
import signal
import ssl
import subprocess
import tempfile
from pathlib import Path

import httpx

from nvlink_webhook.tls import files
from tests.harness.tools import program
from tests.harness.waiting import free_port, until

CONTROLLERS = (
    "namespace,serviceaccount,garbagecollector,clusterrole-aggregation,"
    "deployment,replicaset,statefulset,job,disruption,resource-claim-controller"
)
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "rules": [
        {"level": "Metadata", "userGroups": ["system:serviceaccounts"]},
        {"level": "Metadata", "verbs": ["create"], "resources": [{"resources": ["pods"]}]},
    ],
}


class ControlPlane:
    def __init__(
        self,
        *,
        scheduler=True,
        controllers=CONTROLLERS,
        apiserver_flags=(),
        manager_flags=(),
        feature_gates=(),
        port=None,
        hosts=(),
    ):
        """`hosts` are more names for the API server's certificate. A flag that is given wins over ours."""
        self._manager_flags, self._hosts = manager_flags, hosts
        self._scheduler, self._controllers, self._apiserver_flags = scheduler, controllers, apiserver_flags
        self._gates = [f"--feature-gates={gate}=true" for gate in feature_gates]
        self._processes = {}
        self.port = port or free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.token = secrets.token_hex(16)

    def __enter__(self):
        self.dir = Path(tempfile.mkdtemp(prefix="control-plane-"))
        try:
            self._boot()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for name in reversed(list(self._processes)):
            self._kill(name)
        shutil.rmtree(self.dir, ignore_errors=True)

    @property
    def pids(self):
        return [process.pid for process in self._processes.values()]

    def client(self, token=None):
        headers = {"Authorization": f"Bearer {token or self.token}"}
        tls = ssl.create_default_context(cafile=self.ca)
        return httpx.Client(base_url=self.url, headers=headers, verify=tls, timeout=40, trust_env=False)

    def write_kubeconfig(self, name, user, server=None):
        path = self.dir / f"{name}.kubeconfig"
        cluster = {"server": server or self.url, "certificate-authority": str(self.ca)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        path.touch(0o600)
        path.write_text(json.dumps(config))
        return path

    def audit(self):
        """One entry for each stage of each request by a service account, and of each Pod creation."""
        lines = (self.dir / "audit.log").read_text().splitlines(keepends=True)
        return [json.loads(line) for line in lines if line.endswith("\n")]

    @contextlib.contextmanager
    def paused(self, name):
        self._processes[name].send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._processes[name].send_signal(signal.SIGCONT)

    def stop_apiserver(self):
        self._kill("kube-apiserver")

    def start_apiserver(self):
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers={self._etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            f"--tls-cert-file={self.dir}/tls/tls.crt",
            f"--tls-private-key-file={self.dir}/tls/tls.key",
            "--endpoint-reconciler-type=none",
            # The API server dials a webhook's Service address, so that range must be loopback.
            "--service-cluster-ip-range=127.96.0.0/16",
            f"--token-auth-file={self.dir}/tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self.dir}/tls/tls.crt",
            f"--service-account-signing-key-file={self.dir}/tls/tls.key",
            # With no node controller, nothing would lift the not-ready taint.
            "--disable-admission-plugins=TaintNodesByCondition",
            f"--audit-policy-file={self.dir}/audit-policy.json",
            f"--audit-log-path={self.dir}/audit.log",
            "--audit-log-maxsize=2000",
            *self._apiserver_flags,
            *self._gates,
        )
        with self.client() as client:
            until(lambda: self._alive("kube-apiserver") and client.get("/readyz").is_success, "the API server", 120)

    def _boot(self):
        files.create_local(self.dir / "tls", self._hosts)
        self.ca = self.dir / "tls/ca.crt"
        (self.dir / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        (self.dir / "audit-policy.json").write_text(json.dumps(AUDIT_POLICY))
        self._etcd = f"http://127.0.0.1:{free_port()}"
        self._spawn(
            "etcd",
            f"--data-dir={self.dir}/etcd",
            f"--listen-client-urls={self._etcd}",
            f"--advertise-client-urls={self._etcd}",
            f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
        )
        self.start_apiserver()
        self.kubeconfig = self.write_kubeconfig("admin", {"token": self.token})
        common = [f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0", *self._gates]
        if self._scheduler:
            self._spawn("kube-scheduler", *common)
        if self._controllers:
            flags = [f"--controllers={self._controllers}", "--kube-api-qps=200", f"--root-ca-file={self.ca}"]
            self._spawn("kube-controller-manager", *common, *flags, *self._manager_flags)

    def _spawn(self, name, *arguments):
        with (self.dir / f"{name}.log").open("ab") as log:
            self._processes[name] = subprocess.Popen([program(name), *arguments], stdout=log, stderr=log)

    def _alive(self, name):
        assert self._processes[name].poll() is None, (self.dir / f"{name}.log").read_text()[-2000:]
        return True

    def _kill(self, name):
        process = self._processes.pop(name)
        process.kill()
        process.wait()
