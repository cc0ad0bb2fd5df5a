"""Living in somebody else's process."""

import csv
import io
import os
import subprocess
import sys
import threading

import pytest
from pandas.testing import assert_frame_equal
from threadpoolctl import threadpool_info

import cfgraph
from cfgraph import Recommender
from cfgraph.base import machine, threads
from cfgraph.base.memo import Memo
from cfgraph.prediction.user import UserPredictor
from tests.support import frame_of, stars


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_blas_is_left_as_it_was_found():
    script = """
from tests.test_hosting import *
from concurrent.futures import ThreadPoolExecutor
from tests.support import QUICK
from threadpoolctl import threadpool_limits
def host():
    with threadpool_limits(1, "blas"):
        return blas_threads()
before = blas_threads()
model = Recommender(threads=2, **QUICK).fit(frame_of(stars(200, 30))).set_params(threads=1)
with ThreadPoolExecutor(4) as pool:
    assert pool.submit(host).result() == {1}
    list(pool.map(model.recommend, range(100)))
    assert blas_threads() == before == {2}
    assert pool.submit(host).result() == {1}
"""
    if machine.usable_cores() < 2:
        pytest.skip("BLAS has one thread anyway")
    subprocess.run(
        [sys.executable, "-c", script], check=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    )


def test_the_default_learner_serves_in_threads_with_the_same_result(monkeypatch):
    model, used = Recommender(select="none").fit(frame_of(stars(140, 300, 0.6))), set()
    alone, predict = model.set_params(threads=1).recommend(with_bound=True), UserPredictor.predict
    monkeypatch.setattr(
        UserPredictor, "predict", lambda *given: used.add(threading.get_ident()) or predict(*given)
    )
    assert_frame_equal(model.set_params(threads=3).recommend(with_bound=True), alone)
    assert len(used) > 1


def test_workers_share_the_callers_threads(monkeypatch):
    monkeypatch.setattr(threads, "usable_cores", lambda: 64)
    with threads.using_threads(4):
        assert list(threads.parallel(lambda _: threads.thread_count(), range(2))) == [2, 2]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_does_not_wait_for_a_thread_that_it_lacks():
    import signal

    memo, started, done = Memo(), threading.Event(), threading.Event()

    def hold():
        with threads.using_threads(1):
            memo.get("key", lambda: started.set() or done.wait())

    (holder := threading.Thread(target=hold)).start()
    started.wait()
    if not (child := os.fork()):
        signal.alarm(20)
        with threads.using_threads(1):
            os._exit(memo.get("key", lambda: 0))
    done.set()
    holder.join()
    assert os.waitpid(child, 0)[1] == 0


def test_the_csv_field_limit_is_put_back():
    before = csv.field_size_limit(1000)
    try:
        assert len(cfgraph.read_ratings(io.StringIO(f"user,item\na,{'x' * 5000}\n"))) == 1
    finally:
        assert csv.field_size_limit(before) == 1000


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/pod/box",
            {
                "pod/memory.max": "4096",
                "pod/box/memory.max": "max",
            },
        ),
        (
            "4:cpu,cpuacct:/docker/box\n5:memory:/docker/box",
            {
                "memory/memory.limit_in_bytes": "4096",
            },
        ),
    ],
    ids=["version 2", "version 1"],
)
def test_a_containers_limit_on_memory(membership, files, tmp_path, monkeypatch):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    assert machine.installed_memory.__wrapped__() == 4096


def test_the_threads_follow_the_cores_that_joblib_finds(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.setattr(threads, "usable_cores", machine.usable_cores.__wrapped__)
    assert threads.thread_count() == 1


@pytest.mark.parametrize("damage", ["empty", "a folder"])
def test_a_damaged_cache_costs_only_a_recompile(damage, tmp_path):
    script = (
        "import numpy; from cfgraph.ranking.top import _reaching; "
        "assert _reaching(numpy.ones(3, 'f'), numpy.float32(0)) == 3"
    )
    for _ in range(2):
        subprocess.run(
            [sys.executable, "-c", script],
            check=True,
            env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)},
        )
        files = list(tmp_path.rglob("*.nb[ic]"))
        assert files
        for file in filter(os.path.isfile, files):
            file.write_bytes(b"") if damage == "empty" else file.unlink() or file.mkdir()
