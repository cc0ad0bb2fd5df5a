"""No request can starve the others, and nothing is kept that nobody needs."""

import json
import os
import select
import signal
import time
from contextlib import ExitStack, suppress

import numpy as np
import pandas as pd
import psutil
import pytest
from pydantic import ValidationError

import cfgraph
from cfgraph.server import bodies
from cfgraph.server.settings import MAX_LONG
from tests.server.running import JSON, posted, serving, until
from tests.support import QUICK, forget_registrations, frame_of, stars

# The length of a history says what a user costs. Each costly step leaves a byte in a file.
pytestmark = pytest.mark.slow

PLUGIN = """
import sys
import time
from pathlib import Path
import numpy as np
from cfgraph.plugin import Learner
from cfgraph.server import bodies, endpoint, watching
from cfgraph.model.storage.files import load_model

HERE = Path(__file__).parent

class Costly(Learner):
    name = "costly"

    def complete(self, task, state):
        length = len(task.rated)
        if length in (7, 8, 9, 10):
            with open(HERE / "steps", "ab") as file:
                file.write(b".")
            end = time.thread_time() + {7: 0.01, 8: 0.11}.get(length, 0)
            while time.thread_time() < end:
                pass
            time.sleep({9: 1, 10: 600}.get(length, 0))
        return np.zeros(len(task.targets))

def held(kind, content):
    if content.startswith(b'{"hold"'):
        (HERE / "held").touch()
        while (HERE / "held").exists():
            time.sleep(0.01)
    return bodies.parsed(kind, content)

def in_a_cycle(path, **options):
    model, levels = load_model(path, **options)
    vars(model)["itself"] = model
    return model, levels

if sys.argv[1:2] == ["serve"]:
    endpoint.parsed = held
    watching.load_model = in_a_cycle
"""
ALLOWED, TOO_COSTLY, SLEEPY, STUCK = 7, 8, 9, 10
CROWD = [f"guest {number}" for number in range(100)]


def costly(length):
    return {"users": CROWD, "history": dict.fromkeys(map(str, range(length)), 4), "n": 1}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("costly")


@pytest.fixture
def steps(folder):
    (folder / "steps").write_bytes(b"")
    return lambda: (folder / "steps").stat().st_size


@pytest.fixture(scope="module")
def arguments(folder):
    plugin = folder / "costly.py"
    plugin.write_text(PLUGIN)
    with pytest.MonkeyPatch.context() as patch:
        forget_registrations(patch)
        cfgraph.register(plugin)
        model = cfgraph.Recommender(learner="costly", **QUICK).fit(frame_of(stars(30, 120)))
        model.save(folder / "model.cfg")
    return folder / "model.cfg", "--plugin", plugin, "--time-limit", "1.5"


@pytest.fixture(scope="module")
def server(arguments):
    with serving(*arguments) as started:
        yield started


def left(server):
    return server.count('cfgraph_requests_total{path="/v1/recommend",status="499"}')


def has_settled(steps):
    before = steps()
    time.sleep(0.5)
    return steps() == before


def test_long_requests_starve_nobody_and_end_with_their_clients(server, steps):
    before = left(server)
    with ExitStack() as stack:
        request = posted("/v1/recommend", costly(ALLOWED))
        waiting = [stack.enter_context(server.socket(request)) for _ in range(8)]
        until(lambda: steps() >= 100)
        assert server.client.get("/health").status_code == 200
        assert server.client.post("/v1/similar", json={"item": 3}).json()["rows"]
        medium = costly(ALLOWED) | {"users": CROWD[:15]}
        assert len(server.client.post("/v1/recommend", json=medium).json()["rows"]) == 15
        assert select.select(waiting, [], [], 0)[0] == []
    until(lambda: left(server) == before + 8)
    dropped_at = steps()
    until(lambda: has_settled(steps))
    assert steps() <= dropped_at + 8


def test_too_many_long_requests_are_told_to_come_back(server, steps):
    with ExitStack() as stack:
        request = posted("/v1/recommend", costly(TOO_COSTLY))
        waiting = [stack.enter_context(server.socket(request)) for _ in range(MAX_LONG + 1)]
        (first,) = select.select(waiting, [], [], 120)[0]
        head = first.recv(1000)
        assert head.startswith(b"HTTP/1.1 503") and b"retry-after" in head
        assert server.client.post("/v1/similar", json={"item": 3}).json()["rows"]
    until(lambda: has_settled(steps))


def test_work_and_replies_have_limits(server, steps):
    def error(path, body):
        reply = server.client.post(path, json=body)
        assert reply.status_code == 413
        return reply.json()["error"]

    assert "--time-limit" in error("/v1/recommend", costly(TOO_COSTLY))
    spent = steps()
    assert spent <= 14
    for path in ("/v1/recommend", "/v1/ask"):
        assert "10,000" in error(path, costly(TOO_COSTLY) | {"n": 1000})
    assert "10,000" in error("/v1/similar", {"item": list(range(100)), "n": 1000})
    assert steps() == spent
    wide = [f"{number}{'語' * 990}" for number in range(60)]
    assert "16,777,216" in error("/v1/recommend", {"users": wide, "n": 100})


def test_a_large_body_is_checked_off_the_event_loop(server, folder):
    with server.socket(posted("/v1/recommend", {"hold": [0] * 10**5})) as waiting:
        until((folder / "held").exists)
        assert server.client.get("/health").status_code == 200
        (folder / "held").unlink()
        assert waiting.recv(100).startswith(b"HTTP/1.1 422")
    keys = json.dumps(dict.fromkeys(map(str, range(60_000))))
    reply = server.client.post("/v1/recommend", content=keys, headers=JSON)
    assert "2,000 keys" in reply.json()["error"]


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *[(bodies.Recommend, name) for name in ("history", "users", "exclude", "where")],
        (bodies.Predict, "pairs"),
        (bodies.Certify, "answers"),
    ],
)
def test_a_bad_list_costs_one_error_and_not_one_for_each_entry(kind, name):
    """pydantic holds the GIL, so another thread would not help."""
    with pytest.raises(ValidationError) as raised:
        kind.model_validate({name: [None] * 10**5})
    assert raised.value.error_count() < 10


def test_idle_half_sent_and_unread_connections_are_ended(server):
    whole = posted("/v1/similar", {"item": 3})
    large = {"users": [f"{number}{'x' * 990}" for number in range(100)], "n": 100}
    with ExitStack() as stack:
        unread = stack.enter_context(server.socket(posted("/v1/recommend", large)))
        select.select([unread], [], [], 120)
        for sent in (b"", whole[:20], whole[:-3], whole + whole[:20]):
            stack.enter_context(server.socket(sent))
        with server.socket(b"GET /health HTTP/1.1\r\nX: ") as endless, pytest.raises(OSError):
            endless.sendall(b"x" * 2**25)
        dripping = stack.enter_context(server.socket(b"GET /health HTTP/1.1\r\nX: "))
        process = psutil.Process(server.process.pid)

        def open_connections():
            with suppress(OSError):
                dripping.sendall(b"x")
            return sum(bool(each.raddr) for each in process.net_connections())

        until(lambda: open_connections() >= 6)
        until(lambda: open_connections() == 0)


def test_sigterm_lets_short_work_finish_and_drops_the_rest(arguments, steps):
    with serving(*arguments) as server, ExitStack() as stack:
        endless = stack.enter_context(server.socket(posted("/v1/recommend", costly(STUCK))))
        short = costly(SLEEPY) | {"users": CROWD[:2]}
        finishing = stack.enter_context(server.socket(posted("/v1/recommend", short)))
        stack.enter_context(server.socket(posted("/v1/similar", b"{", length=100)))
        until(lambda: steps() >= 2)
        server.process.send_signal(signal.SIGTERM)
        assert finishing.recv(100).startswith(b"HTTP/1.1 200")
        assert endless.recv(100).startswith(b"HTTP/1.1 503")
        assert server.process.wait(60) == 0


def test_memory_is_flat_over_30_reloads(tmp_path):
    """Even where a cache refers to its model, as the plugin arranges."""
    (tmp_path / "plugin.py").write_text(PLUGIN)
    path = tmp_path / "model.cfg"
    users = [f"{number}{'x' * 20_000}" for number in range(400)]  # large, and quick to open
    rows = pd.DataFrame({"user": users * 2, "item": np.arange(800) % 30})
    cfgraph.Recommender(settings={"preset": "fast"}, **QUICK).fit(rows).save(path)
    sizes = []
    with serving(path, "--plugin", tmp_path / "plugin.py") as server:
        process = psutil.Process(server.process.pid)
        for count in range(1, 31):
            os.utime(path)
            until(lambda count=count: server.count('reloads_total{outcome="loaded"}') == count)
            sizes.append(process.memory_info().rss)
    # A leak would add 21 models or more. The allocator keeps the room of a few.
    assert min(sizes[-5:]) - max(sizes[:5]) < 5 * path.stat().st_size
