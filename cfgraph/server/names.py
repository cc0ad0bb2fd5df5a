"""What the server's process and its workers share, before the extra `server` is imported."""

import ipaddress

# Environment variables
TOKEN = "CFGRAPH_TOKEN"
SETTINGS = "CFGRAPH_SERVING"
SHARED_METRICS = "PROMETHEUS_MULTIPROC_DIR"


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
