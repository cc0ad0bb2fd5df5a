"""What the server's process and its workers share, before the extra `server` is imported."""

import ipaddress
import os
from dataclasses import dataclass

# Environment variables
TOKEN = "CFGRAPH_TOKEN"
WRITE_TOKEN = "CFGRAPH_WRITE_TOKEN"
SETTINGS = "CFGRAPH_SERVING"
SHARED_METRICS = "PROMETHEUS_MULTIPROC_DIR"


@dataclass(frozen=True)
class Settings:
    model: str
    threads: int
    plugins: list[str]
    hosts: list[str]  # names beside loopback's under which it answers without a token
    time_limit: float  # seconds of CPU for one request
    store: str | None = None


def token(variable: str = TOKEN) -> str:
    return os.environ.get(variable, "").strip()


def host_name(host: str) -> str:
    """A Host header without its port."""
    if host.startswith("["):
        return host[1:].partition("]")[0].lower()
    return host.partition(":")[0].lower()


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
