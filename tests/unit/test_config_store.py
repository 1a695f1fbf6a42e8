"""When a cached config is decoded, and what a MiniService says."""

import asyncio
import json
import threading

import pytest

from nvlink_webhook.config.miniservice import MiniService, deciding, read_mini_service
from nvlink_webhook.kube import configs
from nvlink_webhook.kube._api import Api, decode
from tests.harness import objects
from tests.harness.fake_api import FakeTransport, page
from tests.harness.noise import large_config

PATH = "/api/v1/configmaps"


def stored(config_map, namespace, version):
    return config_map | {"metadata": config_map["metadata"] | {"namespace": namespace, "resourceVersion": str(version)}}


def with_store(scenario, server=None):
    server = server or FakeTransport()

    async def run():
        server.on("GET", PATH, page())
        store, api = configs.ConfigStore([], False), Api(server)
        running = asyncio.create_task(store.caches[0].run(api, 60))
        while len(server.seen("WATCH")) < 2:  # noqa: ASYNC110
            await asyncio.sleep(0.01)

        async def deliver(*config_maps):
            await server.emit(PATH, *(("MODIFIED", each) for each in config_maps))
            await asyncio.sleep(0.2)

        try:
            await asyncio.wait_for(scenario(lambda namespace: store.cached(api, namespace), deliver), 60)
        finally:
            running.cancel()
            await asyncio.wait([running])

    asyncio.run(run())


def test_only_the_newest_version_is_decoded_once_and_only_when_asked_for(monkeypatch):
    decoded, original = [], configs.decode_config_map
    monkeypatch.setattr(configs, "decode_config_map", lambda each: decoded.append(each) or original(each))

    async def scenario(cached, deliver):
        versions = [stored(objects.workload_config(number == 99), "a", number) for number in range(100)]
        await deliver(*versions, stored(large_config(0), "nobody-asks", 100))
        assert decoded == []
        assert [(await cached("a")).opted_out for _ in range(3)] == [True] * 3
        assert len(decoded) == 1

    with_store(scenario)


def test_a_small_config_is_answered_while_a_large_one_is_being_decoded(monkeypatch):
    release, original = threading.Event(), configs.decode_config_map

    def slow_if_large(config_map):
        if len(config_map.data["config.yaml"]) > 40_000:
            assert release.wait(30)
        return original(config_map)

    monkeypatch.setattr(configs, "decode_config_map", slow_if_large)

    async def scenario(cached, deliver):
        await deliver(stored(large_config(0), "large", 1), stored(objects.workload_config(True), "small", 2))
        large = asyncio.create_task(cached("large"))
        await asyncio.sleep(0)
        assert (await cached("small")).opted_out
        assert not large.done()
        release.set()
        assert (await large).error is None

    with_store(scenario)


def test_a_large_config_that_was_read_in_another_version_is_not_taken_for_the_cached_one():
    """The config changes and changes back while the watch is broken, so the cache never reports a change."""

    def too_large(opts_out):
        config_map = stored(objects.workload_config(opts_out), "a", 1)
        return config_map | {"data": config_map["data"] | {"padding": "x" * configs.LARGEST_KEPT}}

    server = FakeTransport()
    server.on("GET", "/api/v1/namespaces/a/configmaps/nvcf-workload-config", too_large(False), too_large(True))

    async def scenario(cached, deliver):
        await deliver(too_large(True))
        assert [(await cached("a")).opted_out for _ in range(3)] == [False, True, True]
        assert len(server.seen("GET", "/api/v1/namespaces/a/configmaps/nvcf-workload-config")) == 2

    with_store(scenario, server)


def read(spec, name="one", **metadata):
    return read_mini_service(decode(json.dumps({"metadata": {"name": name, **metadata}, "spec": spec}), MiniService))


def flagged(value):
    return {"namespace": "a", "workloadConfig": {"featureFlags": {"DisableNVLinkComputeDomain": value}}}


@pytest.mark.parametrize(
    ("spec", "opts_out", "error"),
    [
        (flagged(True), True, None),
        (flagged(False), False, None),
        ({"namespace": "a"}, False, None),
        ({"namespace": "a", "workloadConfig": None}, False, None),
        ({"namespace": "a", "workloadConfig": {"featureFlags": {"Other": 7}}}, False, None),
        (flagged("true"), False, "must be true or false"),
        ({"namespace": "a", "workloadConfig": []}, False, "Expected `object | null`"),
    ],
)
def test_what_a_mini_service_says(spec, opts_out, error):
    file = read(spec).file
    assert file.opts_out is opts_out
    assert error in file.error if error else (file.error, file.flags is None) == (None, False)


@pytest.mark.parametrize("spec", [{}, {"namespace": 7}, {"namespace": ""}])
def test_a_mini_service_without_a_namespace_decides_nothing(spec):
    assert read(spec) is None


def test_of_several_mini_services_a_live_one_decides_and_then_one_that_claims():
    opted_out, claiming = read(flagged(True), "a"), read(flagged(False), "b")
    leaving = read(flagged(False), "c", deletionTimestamp="2026-01-01T00:00:00Z")
    assert (deciding([opted_out, claiming]).name, deciding([leaving, opted_out]).name) == ("b", "a")
