import json
import socket

import pytest
import yaml

from tests.harness import daemon, objects
from tests.harness.waiting import until


def test_a_change_in_the_config_dir_needs_no_restart_and_a_broken_file_loses_nothing(local):
    file = local.config / "config.yaml"
    with local.serve() as server:
        assert local.reason(server) == "Claimed"
        file.write_text(yaml.safe_dump(objects.workload_config(True, "inference")))
        until(lambda: local.reason(server) == "OptedOut")
        (local.folder / "draft").write_text("kind: [")
        (local.folder / "draft").replace(file)
        assert "config.yaml: line" in until(lambda: server.lines("keeping the previous manifests"))[0]["error"]
        assert local.reason(server) == "OptedOut"
        file.unlink()
        until(lambda: local.reason(server) == "Claimed")


def test_options_come_from_the_environment_and_the_command_line_wins(local):
    variables = {"NVLINK_WEBHOOK_CPU_POD_AFFINITY": "always", "NVLINK_WEBHOOK_GPU_RESOURCES": "a.io/x, b.io/y"}
    other = objects.pod(containers=[{"name": "main", "resources": {"limits": {"b.io/y": "4"}}}])
    with local.serve(**variables) as server:
        assert (local.reason(server), local.reason(server, other)) == ("AffinityOnly", "Claimed")
    with local.serve("--cpu-pod-affinity=never", **variables) as server:
        assert local.reason(server) == "NoGPU"


@pytest.mark.parametrize(
    ("arguments", "variables", "message"),
    [
        ("serve --port 70000", {}, "--port is '70000'"),
        ("serve", {"NVLINK_WEBHOOK_PORT": "tcp://x"}, "NVLINK_WEBHOOK_PORT is 'tcp://x'"),
        ("serve --config-dir nowhere", {}, "--config-dir is 'nowhere'"),
        ("serve --config-dir broken --health-port 0", {}, "broken/a.json: line 1"),
        ("serve --config-dir empty --tls-dir broken/a.json --health-port 0", {}, "cannot create a certificate in"),
        ("serve --kubeconfig nowhere", {}, "kubeconfig nowhere: there is no such file"),
        ("serve --kubeconfig broken/a.json", {}, "cannot use kubeconfig broken/a.json"),
        ("reconcile", {}, "cannot use kubeconfig"),
        ("reconcile --delete-grace -1", {}, "--delete-grace is '-1'"),
        ("reconcile --tls-secret a", {}, "--tls-secret and --registration go together"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, arguments, variables, message):
    (tmp_path / "empty").mkdir()
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/a.json").write_text(json.dumps(objects.pod())[:-1] + "]")
    result = daemon.run(*arguments.split(), cwd=tmp_path, **variables)
    assert result.returncode == 2
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_a_port_in_use_is_named(local):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = daemon.run(
            "serve", "--config-dir", local.config, "--tls-dir", local.tls, "--health-port=0", "--port", port
        )
    assert f"cannot listen on 127.0.0.1 port {port}: Address already in use" in result.stderr
    assert "Traceback" not in result.stderr
