"""Which proxy, if any, leads to the API server. The rules are those of Go, and so of kubectl.

Python's own rules know no CIDRs in NO_PROXY, which is how clusters exclude the address of their API server.
"""

import ipaddress
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from nvlink_webhook.errors import Error

_HOST_AND_PORT = re.compile(r"\[(.+)\]:(\d*)|([^:]*):(\d*)")

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def proxy_for(server: str, proxy_url: str, environment: Mapping[str, str]) -> str | None:
    """The URL of the proxy for `server`, or None.

    A kubeconfig's `proxy-url` always applies. Without one, the environment decides.
    """
    if proxy_url:
        return _supported(proxy_url, "proxy-url")
    url = urlsplit(server)
    variable = f"{url.scheme.upper()}_PROXY"
    proxy = _setting(environment, variable)
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    if not proxy or _is_loopback(host):
        return None
    if any(_excludes(entry.strip(), host, port) for entry in _setting(environment, "NO_PROXY").lower().split(",")):
        return None
    return _supported(proxy if "://" in proxy else f"http://{proxy}", variable)


def _setting(environment: Mapping[str, str], name: str) -> str:
    return environment.get(name) or environment.get(name.lower(), "")


def _supported(proxy: str, source: str) -> str:
    """Return `proxy`, or raise an Error if it is unusable. The error leaves out the URL, which may hold a password."""
    try:
        url = urlsplit(proxy)
        valid = bool(url.hostname) and url.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise Error(f"{source} is not a URL such as http://proxy:3128")
    if url.scheme not in ("http", "https"):
        raise Error(f"{source} names a {url.scheme} proxy, and only http and https proxies are supported")
    return proxy


def _is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def _excludes(entry: str, host: str, port: int) -> bool:
    """Whether one entry of NO_PROXY covers the host. A name is never resolved to compare it with an address."""
    if entry == "*":
        return True
    address = _address(host)
    if "/" in entry:
        try:
            return address is not None and address in ipaddress.ip_network(entry, strict=False)
        except ValueError:
            return False
    if with_port := _HOST_AND_PORT.fullmatch(entry):
        entry, only_port = with_port[1] or with_port[3], with_port[2] or with_port[4]
        if only_port and only_port != str(port):
            return False
    if address:
        return address == _address(entry)
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and (host == entry or host.endswith(f".{entry}"))


def _address(host: str) -> Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
