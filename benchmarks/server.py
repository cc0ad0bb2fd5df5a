"""Requests a second over 16 connections, beside the same server's /health, and with a store."""

import asyncio
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, islice, repeat
from pathlib import Path

import numpy as np

from benchmarks.common import Tables
from benchmarks.shop import retail
from cfgraph import Recommender

_CONNECTIONS, _SECONDS = 16, 1.5
_READS_PER_WRITE = 9


def _request(path: str, body: object = None) -> bytes:
    text = "" if body is None else json.dumps(body)
    head = f"{'POST' if text else 'GET'} {path} HTTP/1.1\r\nHost: localhost\r\n"
    head += f"Content-Type: application/json\r\nContent-Length: {len(text)}\r\n"
    return f"{head}\r\n{text}".encode()


async def _load(port: int, requests: Iterator[bytes]) -> tuple[float, float, float]:
    """Requests a second, and the median and the 99th percentile of their times."""
    times: list[float] = []
    end = time.perf_counter() + _SECONDS

    async def connection() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (start := time.perf_counter()) < end:
            writer.write(next(requests))
            head = await reader.readuntil(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 200"), head
            await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
            times.append(time.perf_counter() - start)
        writer.close()

    await asyncio.gather(*(connection() for _ in range(_CONNECTIONS)))
    return len(times) / _SECONDS, *np.quantile(times, [0.5, 0.99])


@contextmanager
def _serving(model: Path, *options: str) -> Iterator[int]:
    """Gives the port."""
    command = [sys.executable, "-m", "cfgraph", "serve", str(model), "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr is not None
            line = next(line for line in server.stderr if "Serving on" in line)
            time.sleep(1)
            yield int(re.findall(r":(\d+) ", line)[0])
        finally:
            server.terminate()


def _with_writes(reads: Iterator[bytes], baskets: list[list[str]]) -> Iterator[bytes]:
    """Each write is a new order, so none is skipped as a repeat."""
    for order, basket in enumerate(cycle(baskets)):
        yield from islice(reads, _READS_PER_WRITE)
        events = [{"user": f"web-{order}", "item": item, "order": order} for item in basket]
        yield _request("/v1/events", {"events": events})


def measure(model: Path, baskets: list[list[str]]) -> list[list[str]]:
    carts = cycle([_request("/v1/recommend", {"history": basket}) for basket in baskets])
    store = str(model.with_name("store.db"))
    with _serving(model) as plain, _serving(model, "--store", store) as live:
        loads = {
            "`GET /health`": (plain, repeat(_request("/health"))),
            "`POST /v1/recommend`, a basket": (plain, carts),
            "The same with `--store` on SQLite, one request in ten an order": (
                live,
                _with_writes(carts, baskets),
            ),
        }
        rounds = [[asyncio.run(_load(*each)) for each in loads.values()] for _ in range(6)]
    found = np.median(rounds[1:], axis=0)
    rates_above = [found[0, 0], *found[:-1, 0]]
    rows = (
        [
            name,
            f"{rate:,.0f}",
            f"{rate / above:.2f}",
            f"{1000 * median:.1f} ms",
            f"{1000 * tail:.1f} ms",
        ]
        for name, (rate, median, tail), above in zip(loads, found, rates_above, strict=True)
    )
    return [["", "Requests a second", "Share of the row above", "Median", "99th percentile"], *rows]


def run() -> Tables:
    rows = retail()[0]
    baskets = (
        rows.groupby("InvoiceNo")["StockCode"]
        .agg(lambda own: list(own)[:5])
        .sample(500, random_state=0)
    )
    with tempfile.TemporaryDirectory() as folder:
        Recommender().fit(rows).save(path := Path(folder) / "model.cfg")
        yield "server", measure(path, baskets.tolist())
