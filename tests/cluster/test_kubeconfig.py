"""With the same kubeconfigs and environment, we reach the same server as kubectl, as the same user, or both refuse."""

import asyncio
import base64
import contextlib
import http.server
import json
import os
import shutil
import socket
import socketserver
import ssl
import subprocess
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from nvlink_webhook.errors import Error
from nvlink_webhook.kube import access, credentials
from nvlink_webhook.kube.transport import ApiError, Transport
from tests.harness.tools import program
from tests.harness.waiting import free_port

WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
EXEC_API = "client.authentication.k8s.io/v1"


class Home:
    """A home directory and an environment that hold nothing but what a test puts there."""

    def __init__(self, plane, folder, monkeypatch):
        self.plane, self.folder, self.set = plane, folder, monkeypatch.setenv
        for name in list(os.environ):
            if name.startswith("KUBE") or name.upper().endswith("_PROXY") or name == "POD_NAMESPACE":
                monkeypatch.delenv(name)
        self.set("HOME", str(folder))
        monkeypatch.setattr(access, "SERVICE_ACCOUNT", folder / "account")
        self.admin = {"token": plane.token}

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    def config(self, file="config", *, user=None, cluster=(), name="a", namespace=None, **top):
        ours = {"server": self.plane.url, "certificate-authority": str(self.plane.ca)}
        content = {
            "current-context": name,
            "clusters": [{"name": name, "cluster": ours | dict(cluster)}],
            "users": [{"name": name, "user": self.admin if user is None else user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}}],
        }
        return self.write(file, json.dumps(content | top))

    def use(self, *paths):
        self.set("KUBECONFIG", ":".join(map(str, paths)))

    def plugin(self, script, **fields):
        self.write("plugin", f"#!/bin/sh\n{script}\n").chmod(0o700)
        return {"exec": {"apiVersion": EXEC_API, "command": "./plugin", "interactiveMode": "Never"} | fields}

    def kubectl(self, *arguments, stdin=""):
        return subprocess.run([program("kubectl"), *arguments], input=stdin, capture_output=True, text=True, timeout=60)

    def theirs(self):
        result = self.kubectl("create", "--raw", WHO_AM_I, "-f", "-", stdin=json.dumps(REVIEW))
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)["status"]["userInfo"]

    def ours(self):
        async def ask():
            async with Transport() as transport:
                self.namespace = transport.default_namespace
                return await who_am_i(transport)

        return asyncio.run(ask())

    def agreed(self):
        user = self.ours()
        assert user == self.theirs()
        return user

    def refusal(self):
        with pytest.raises(Error) as raised:
            self.ours()
        assert self.plane.token not in str(raised.value)
        return str(raised.value)

    def become_a_pod(self):
        self.write("account/token", self.plane.token)
        self.write("account/namespace", "of-the-pod")
        shutil.copy(self.plane.ca, self.folder / "account/ca.crt")
        self.set("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        self.set("KUBERNETES_SERVICE_PORT", str(self.plane.port))


async def who_am_i(transport):
    return json.loads(await transport.request("POST", WHO_AM_I, body=REVIEW))["status"]["userInfo"]


def printing(**status):
    return f"printf %s '{json.dumps({'apiVersion': EXEC_API, 'kind': 'ExecCredential', 'status': status})}'"


@pytest.fixture
def home(cluster, tmp_path, monkeypatch):
    return Home(cluster.plane, tmp_path, monkeypatch)


@pytest.fixture
def proxy(cluster):
    """Tunnels every request to the control plane, whatever host it names, and keeps its head."""

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            server.heads.append(self.request.recv(65536).decode())
            self.request.sendall(f"HTTP/1.1 {server.answer}\r\nContent-Length: 0\r\n\r\n".encode())
            with socket.create_connection(("127.0.0.1", cluster.plane.port)) as upstream:
                back = threading.Thread(target=copy, args=(upstream, self.request))
                back.start()
                copy(self.request, upstream)
                back.join()

    def copy(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.heads, server.answer, server.daemon_threads = [], "200 OK", True
        server.url = f"http://me:secret@127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@contextlib.contextmanager
def mirror(tls=None):
    """A server that calls a user by what they showed. The control plane takes no certificates and no passwords."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            if self.headers["Content-Length"]:
                self.rfile.read(int(self.headers["Content-Length"]))
            else:
                while self.rfile.readline() != b"0\r\n":
                    pass
                self.rfile.readline()
            certificate = tls and self.connection.getpeercert()
            user = {"header": self.headers["Authorization"], "certified": bool(certificate)}
            body = json.dumps({"status": {"userInfo": user}}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize("way", ["files", "data", "plugin", "password"])
def test_a_client_certificate_or_password_is_shown(home, way):
    key = ec.generate_private_key(ec.SECP256R1())
    name, now = x509.Name.from_rfc4514_string("CN=ann"), datetime.now(UTC)
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    certificate = draft.sign(key, SHA256()).public_bytes(Encoding.PEM).decode()
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    pair = {"client-certificate": certificate, "client-key": private}
    users = {
        "files": {field: home.write(field, text).name for field, text in pair.items()},
        "data": {f"{field}-data": base64.b64encode(text.encode()).decode() for field, text in pair.items()},
        "plugin": home.plugin(printing(clientCertificateData=certificate, clientKeyData=private)),
        "password": {"username": "ann", "password": "b"},
    }
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=certificate)
    tls.verify_mode, tls.verify_flags = ssl.CERT_OPTIONAL, ssl.VERIFY_DEFAULT
    tls.load_cert_chain(home.plane.dir / "tls/tls.crt", home.plane.dir / "tls/tls.key")
    with mirror(tls) as url:
        home.use(home.config(user=users[way], cluster={"server": url}))
        shown = home.agreed()
    assert (shown["certified"], shown["header"]) == ((False, "Basic YW5uOmI=") if way == "password" else (True, None))


def test_netrc_is_not_read(home):
    home.write(".netrc", "default login ann password b\n")
    with mirror() as url:
        home.use(home.config(cluster={"server": url}, user={"as": "ann"}))
        assert home.agreed()["header"] is None


def test_the_first_current_context_and_the_first_entry_of_a_name_win(home):
    def file(name, context, **top):
        return home.config(name, name=context, user=home.admin | {"as": name}, namespace=name, **top)

    no_current = file("zero", "z", **{"current-context": ""})
    files = [no_current, file("first", "a"), file("second", "a"), file("third", "b")]
    home.use("", home.folder / "missing", home.write("empty", ""), home.write("notes", "# none\n"), *files, "")
    assert home.agreed()["username"] == "first"
    assert home.kubectl("config", "view", "--minify", "-o", "jsonpath={..namespace}").stdout == home.namespace


def test_a_relative_path_goes_by_the_file_that_holds_its_entry(home):
    home.write("one/ca.crt", home.plane.ca.read_text())
    home.write("two/token", f"{home.plane.token}\n")
    clusters = home.config("one/config", cluster={"certificate-authority": "ca.crt"}, users=None)
    home.use(clusters, home.config("two/config", user={"tokenFile": "token", "token": "stale"}))
    assert home.agreed()["username"] == "admin"


def test_an_empty_variable_means_the_file_in_the_home_directory(home):
    home.config(".kube/config")
    home.use()
    assert home.agreed()["username"] == "admin"


def test_impersonation(home):
    extra = {"acme.io/Team": ["x", "y"]}
    home.use(
        home.config(user=home.admin | {"as": "ann", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": extra})
    )
    groups = ["a", "b", "system:authenticated"]
    assert home.agreed() == {"username": "ann", "uid": "7", "groups": groups, "extra": {"acme.io/team": ["x", "y"]}}


def test_a_plugin_is_given_what_kubectl_gives_it(home):
    script = f'echo "[$1, $OWN, $KUBERNETES_EXEC_INFO]" > "$HOME/call-$$"; {printing(**home.admin)}'
    user = home.plugin(script, args=["1"], env=[{"name": "OWN", "value": "2"}], provideClusterInfo=True)
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]
    home.use(home.config(user=user, cluster={"extensions": extensions, "tls-server-name": "localhost"}))
    assert home.agreed()["username"] == "admin"
    ours, theirs = (json.loads(each.read_text()) for each in home.folder.glob("call-*"))
    assert ours == theirs


def test_a_plugin_does_not_run_for_a_user_with_a_token(home):
    home.use(home.config(user=home.plugin("exit 1") | home.admin))
    assert home.agreed()["username"] == "admin"


@pytest.mark.parametrize(
    ("script", "fields", "cause"),
    [
        ("exit 3", {}, "failed with exit status 3"),
        ("echo Please log in", {}, "did not print an ExecCredential"),
        (printing(), {}, "neither a token nor a certificate"),
        (printing(clientCertificateData="a"), {}, "only one of a certificate and its key"),
        ("", {"command": "./absent", "installHint": "Ask Ann."}, "No such file or directory. Ask Ann."),
        (printing(token="a"), {"apiVersion": f"{EXEC_API}beta1"}, "answered in"),
        (printing(token="a"), {"interactiveMode": "Always"}, "needs a terminal"),
        (printing(token="a"), {"interactiveMode": None}, "needs an interactiveMode"),
    ],
)
def test_a_plugin_that_fails_stops_both(home, script, fields, cause):
    home.use(home.config(user=home.plugin(script, **fields)))
    assert cause in home.refusal()
    assert home.kubectl("get", "--raw", "/version").returncode  # an anonymous user may read this


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"current-context": "gone"}, 'there is no context "gone", only "a"'),
        ({"users": [{"name": "a", "user": {"token": "a"}}] * 2}, "two entries of one list"),
        ({"user": {"token": "a", "as-groups": ["a"]}}, "but no as"),
        ({"user": {"token": "a", "username": "a", "password": "b"}}, "both a token and a username"),
        ({"user": {"tokenFile": "absent"}}, "absent: No such file"),
        ({"user": {"token": 5}}, "users[0].user.token"),
        ({"user": {"client-certificate-data": "YQ=="}}, "but no key"),
        ({"user": {"auth-provider": {"name": "retired"}}}, "use an exec plugin"),
        ({"cluster": {"insecure-skip-tls-verify": True}}, "both a certificate authority and insecure"),
        ({"cluster": {"certificate-authority-data": "YQ=="}}, "both certificate-authority and"),
        ({"cluster": {"tls-server-name": "other.invalid"}}, "other.invalid"),
        ({"kind": "Pod"}, "not Config"),
    ],
)
def test_a_kubeconfig_that_kubectl_refuses_is_refused_with_the_cause(home, content, cause):
    home.use(home.config(**content))
    assert cause in home.refusal()
    assert home.kubectl("get", "--raw", "/version").returncode


def test_a_broken_file_is_named_and_never_quoted(home):
    home.use(home.config(), home.write("broken", f"users:\n- user: {{token: {home.plane.token}\n"))
    assert "broken: line 3, column 1: not valid YAML" in home.refusal()


def test_an_oidc_token_is_used_until_it_expires(home):
    def use(expiry):
        claims = base64.urlsafe_b64encode(json.dumps({"exp": expiry}).encode()).decode().rstrip("=")
        home.use(home.config(user={"auth-provider": {"name": "oidc", "config": {"id-token": f"a.{claims}.c"}}}))
        return f"a.{claims}.c"

    token = use(time.time() + 60)
    assert asyncio.run(access.find_access(None, None)).credentials.headers() == [("Authorization", f"Bearer {token}")]
    use(time.time() - 60)
    assert "run kubectl once" in home.refusal()


def test_proxy_url_applies_whatever_no_proxy_says(home, proxy):
    home.set("NO_PROXY", "*")
    home.use(home.config(cluster={"proxy-url": proxy.url}))
    assert home.agreed()["username"] == "admin"
    assert [head.split()[:2] for head in proxy.heads] == [["CONNECT", f"127.0.0.1:{home.plane.port}"]] * 2
    assert all(base64.b64encode(b"me:secret").decode() in head for head in proxy.heads)
    assert home.plane.token not in "".join(proxy.heads)


def test_the_environments_proxy_is_not_used_for_loopback(home, proxy):
    home.set("HTTPS_PROXY", proxy.url)
    home.use(home.config())
    assert (home.agreed()["username"], proxy.heads) == ("admin", [])


def test_the_environments_proxy_is_used_for_a_name(home, proxy):
    home.set("https_proxy", proxy.url.removeprefix("http://"))
    home.set("NO_PROXY", "10.0.0.0/8,.api.localhost,api.localhost:1")
    home.use(
        home.config(cluster={"server": f"https://api.localhost:{home.plane.port}", "tls-server-name": "localhost"})
    )
    assert home.agreed()["username"] == "admin"
    assert [head.split()[1] for head in proxy.heads] == [f"api.localhost:{home.plane.port}"] * 2


def test_a_proxy_that_fails_is_named_without_its_password(home, proxy):
    proxy.answer = "407 Proxy Authentication Required"
    for url, cause in ((proxy.url, "407"), (f"http://me:secret@127.0.0.1:{free_port()}", "Cannot connect")):
        home.use(home.config(cluster={"proxy-url": url}))
        message = home.refusal()
        assert f"through the proxy: {cause}" in message
        assert "secret" not in message


def test_in_a_pod_a_kubeconfig_comes_before_the_service_account(home):
    home.become_a_pod()
    home.use(home.config(user=home.admin | {"as": "ann"}))
    assert (home.ours()["username"], home.namespace) == ("ann", "of-the-pod")
    home.use(home.write("empty", ""))
    assert (home.ours()["username"], home.namespace) == ("admin", "of-the-pod")


def test_a_pods_token_is_read_again_before_it_is_refused(home, monkeypatch):
    home.become_a_pod()
    found = asyncio.run(access.find_access(None, None)).credentials
    home.write("account/token", "next")
    assert found.headers() == [("Authorization", f"Bearer {home.plane.token}")]
    monkeypatch.setattr(credentials, "TOKEN_FILE_PERIOD", 0)
    assert found.headers() == [("Authorization", "Bearer next")]


def test_refused_credentials_are_renewed_once_and_for_the_same_context(home):
    first = home.config(user=home.plugin(printing(token="expired")))
    home.use(home.folder / "later", first)

    async def scenario():
        async with Transport() as transport:
            home.config("later", name="b", user=home.admin | {"as": "ann"})
            home.plugin("exit 4")
            with pytest.raises(ApiError, match=r"401 Unauthorized, and .* exit status 4"):
                await who_am_i(transport)
            home.plugin(f'echo run >> "$HOME/calls"; {printing(**home.admin)}')
            return await asyncio.gather(*(who_am_i(transport) for _ in range(3)))

    assert [each["username"] for each in asyncio.run(scenario())] == ["admin"] * 3
    assert (home.folder / "calls").read_text() == "run\n"
