"""The server's settings and limits. They are read before the extra `server` is imported."""

import ipaddress
import os
from dataclasses import dataclass

# Environment variables
TOKEN = "CFGRAPH_TOKEN"
WRITE_TOKEN = "CFGRAPH_WRITE_TOKEN"
SETTINGS = "CFGRAPH_SERVING"
SHARED_METRICS = "PROMETHEUS_MULTIPROC_DIR"

MAX_BODY = 2**20  # bytes
MAX_REPLY = 16 * 2**20  # bytes
MAX_LIST = 10_000  # candidates, exclusions, pairs or answers; and rows of a reply
MAX_HISTORY = 2000
MAX_N = 1000
MAX_USERS = 100  # or items, for similar
MAX_CERTIFIED = 10  # users
MAX_RULES = 20
MAX_LONG = 32  # long requests at once, in each worker
PATIENCE = 10  # seconds for a client to send a request, or to read more of a reply
STORE_WAIT = 2  # seconds for a look at the store, after which answers go on without it
GRACE = 5  # seconds for open requests to finish when the server stops
CLIENT_LEFT = 499  # the status as nginx counts it, which only the metrics see


@dataclass(frozen=True)
class ServerSettings:
    model: str
    threads: int
    plugins: list[str]
    hosts: list[str]  # names beside loopback's under which it answers without a token
    time_limit: float  # seconds of CPU for one request
    store: str | None = None


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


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
