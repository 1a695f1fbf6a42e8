"""The choice of a proxy. Nothing here opens a connection."""

import pytest

from nvlink_webhook.errors import Error
from nvlink_webhook.kube.proxies import proxy_for

PROXY = "http://proxy.invalid:3128"


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("10.96.0.1", "", False),
        ("10.96.0.1", "a.example, 10.96.0.0/12", True),
        ("10.96.0.1", "10.96.0.7/12", True),
        ("10.96.0.1", "10.0.0.0/16,fd00::/8,bad/entry,,", False),
        ("10.96.0.1", "10.96.0.1", True),
        ("10.96.0.1", "10.96.0.1:443", True),
        ("10.96.0.1:6443", "10.96.0.1:443", False),
        ("10.96.0.1", ".0.1", False),
        ("[fd00::1]", "fd00::/8", True),
        ("[fd00::1]", "fd00:0::1", True),
        ("[fd00::1]:6443", "[fd00::1]:6443", True),
        ("[::ffff:10.96.0.1]", "10.96.0.0/12", True),
        ("api.example", "*", True),
        ("api.example", "API.Example", True),
        ("eu.api.example", "api.example", True),
        ("myapi.example", "api.example", False),
        ("api.example", ".api.example", False),
        ("eu.api.example", ".api.example", True),
        ("eu.api.example", "*.api.example", True),
        ("api.example:6443", "example:6443", True),
        ("api.example", "example:6443", False),
        ("api.example", "0.0.0.0/0", False),
        ("localhost", "", True),
        ("127.8.0.1", "", True),
        ("[::1]", "", True),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(host, no_proxy, direct):
    assert proxy_for(f"https://{host}", "", {"HTTPS_PROXY": PROXY, "NO_PROXY": no_proxy}) == (None if direct else PROXY)


@pytest.mark.parametrize(
    ("scheme", "environment", "proxy"),
    [
        ("https", {"HTTPS_PROXY": PROXY, "https_proxy": "other"}, PROXY),
        ("https", {"HTTPS_PROXY": "", "https_proxy": "proxy.invalid:3128"}, PROXY),
        ("https", {"HTTP_PROXY": PROXY, "ALL_PROXY": PROXY}, None),
        ("http", {"HTTP_PROXY": PROXY}, PROXY),
        ("https", {"HTTPS_PROXY": "socks5://a", "no_proxy": "example"}, None),
    ],
)
def test_which_variable_counts(scheme, environment, proxy):
    assert proxy_for(f"{scheme}://api.example", "", environment) == proxy


@pytest.mark.parametrize(("url", "cause"), [("socks5://me:secret@a:1", "socks5"), ("http://me:secret", "not a URL")])
def test_a_proxy_that_cannot_be_used_is_refused_without_its_password(url, cause):
    with pytest.raises(Error, match=cause) as raised:
        proxy_for("https://api.example", url, {})
    assert "secret" not in str(raised.value)
