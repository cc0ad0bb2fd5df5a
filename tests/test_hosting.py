"""Living in somebody else's process."""

import csv
import errno
import io
import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import joblib
import pytest
from pandas.testing import assert_frame_equal
from threadpoolctl import threadpool_info

import cfgraph
from cfgraph import Recommender
from cfgraph.base import files, memory, threads
from cfgraph.base.memo import Memo
from cfgraph.base.threads import parallel
from cfgraph.learners.predict.user import UserPredictor
from tests.support import frame_of, stars


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_blas_is_left_as_it_was_found(monkeypatch):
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
    monkeypatch.delenv("LOKY_MAX_CPU_COUNT", raising=False)
    if joblib.cpu_count() < 2:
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
    ("membership", "limits"),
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
def test_a_containers_limit_on_memory(membership, limits, tmp_path, monkeypatch):
    for name, text in (limits | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    assert memory.installed_memory.__wrapped__() == 4096


def test_the_threads_follow_the_cores_that_joblib_finds(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.setattr(threads, "usable_cores", threads.usable_cores.__wrapped__)
    assert threads.thread_count() == 1


@pytest.fixture
def loops(tmp_path):
    """Runs a compiled loop that uses another file's loops and constant, in a new process."""
    start = "from cfgraph.base.compiled import compiled\n"
    (tmp_path / "constant.py").write_text("STEP = 10\n")
    (tmp_path / "inner.py").write_text(
        start + "@compiled\ndef one(): return 1\n@compiled\ndef two(): return 2 * one()\n"
    )
    (tmp_path / "outer.py").write_text(
        start + "from constant import STEP\nfrom inner import two\n"
        "@compiled\ndef total(): return STEP + two()\n"
    )

    def run(cache=tmp_path / "cache", first=""):
        script = f"import sys; sys.path.insert(0, sys.argv[1]); {first}\n"
        script += "import outer; print(outer.total())"
        done = subprocess.run(
            [sys.executable, "-c", script, tmp_path],
            check=True,
            capture_output=True,
            text=True,
            env=os.environ | {"NUMBA_CACHE_DIR": str(cache)},
        )
        return int(done.stdout), done.stderr

    return run


@pytest.mark.slow
def test_compiled_code_is_announced_once_kept_and_never_stale(loops, tmp_path):
    total, said = loops()
    assert (total, said.count("Compiling"), "Later runs" in said) == (12, 1, True)
    assert loops() == (12, "")
    inner = tmp_path / "inner.py"
    inner.write_text(inner.read_text().replace("return 1", "return 100"))
    assert loops()[0] == 210
    (tmp_path / "constant.py").write_text("STEP = 1000\n")
    assert loops()[0] == 1200


@pytest.mark.slow
def test_without_a_writable_cache_the_notice_names_the_remedy(loops):
    read_only = "import os; os.makedirs = lambda *given, **options: os.mkdir('')"
    total, said = loops(first=read_only)
    assert (total, said.count("NUMBA_CACHE_DIR")) == (12, 1)


@pytest.mark.slow
def test_a_damaged_cache_costs_only_a_recompile(loops, tmp_path):
    loops()
    kept = list((tmp_path / "cache").rglob("*.nb[ic]"))
    assert kept
    for file in kept:
        file.write_bytes(b"")
    assert loops()[0] == 12
    for file in kept:
        file.unlink()
        file.mkdir()
    assert loops()[0] == 12


@pytest.mark.slow
def test_a_failed_write_to_the_cache_leaves_no_old_code_in_use(loops, tmp_path):
    loops()
    (tmp_path / "constant.py").write_text("STEP = 1000\n")
    disk_full = (
        "import os; move = os.replace; "
        "os.replace = lambda old, new: os.mkdir('') if new.endswith('.nbc') else move(old, new)"
    )
    assert loops(first=disk_full)[0] == 1002
    assert loops()[0] == 1002


@pytest.mark.slow
def test_the_private_parts_of_numba_that_we_replace_are_still_used(loops, tmp_path):
    """Our cache takes any error for a miss, so one that numba no longer fits would go unseen."""
    loops()
    report = (
        "import outer; from cfgraph.base.compiled import _LabelledFiles; outer.total(); "
        "assert isinstance(outer.total._cache._cache_file, _LabelledFiles); "
        "assert outer.total.stats.cache_hits and not outer.total.stats.cache_misses"
    )
    assert loops(first=report) == (12, "")


def test_threadpoolctl_still_has_the_hold_that_we_release():
    import threadpoolctl

    if tuple(map(int, threadpoolctl.__version__.split(".")[:2])) < (3, 8):
        pytest.skip("it takes no hold before 3.8")
    ownership = threadpoolctl.CONTROLLING_THREAD_OWNERSHIP
    assert callable(ownership.increment) and callable(ownership.decrement)


def test_only_a_dead_writers_copy_is_removed_under_the_rules_of_nfs(tmp_path, monkeypatch):
    fcntl = pytest.importorskip("fcntl", reason="Windows has no flock")
    flock = fcntl.flock

    def as_on_nfs(file, kind):
        if not (file.writable() if kind & fcntl.LOCK_EX else file.readable()):
            raise OSError(errno.EBADF, "Bad file descriptor")
        flock(file, kind)

    monkeypatch.setattr(fcntl, "flock", as_on_nfs)
    target = tmp_path / "model.cfg"
    dead = tmp_path / ".model.cfg.0123abcd.part"
    dead.write_bytes(b"a forgotten user")
    with files.write_atomically(target) as slow:
        slow.write(b"slow")
        slow.flush()
        with files.write_atomically(target) as quick:
            quick.write(b"quick")
    assert (list(tmp_path.iterdir()), target.read_bytes()) == ([target], b"slow")


@pytest.mark.parametrize(
    ("platform", "filename", "code"), [("win32", None, 0), ("win32", "a?b", 2), ("linux", None, 2)]
)
def test_a_closed_pipe_on_windows_ends_quietly(cli, monkeypatch, platform, filename, code):
    def write(*given):
        raise OSError(errno.EINVAL, "Invalid argument", filename)

    monkeypatch.setattr(files, "sys", SimpleNamespace(platform=platform))
    monkeypatch.setattr("cfgraph.cli.output.Sink.of", write)
    assert ("Error" in cli("learners", code=code).stderr) == bool(code)


def test_many_small_jobs_run_with_one_thread_of_blas_and_give_the_others_back():
    def threads(job=None):
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    before = threads()
    assert list(parallel(threads, range(2), threaded=False)) == [{1}, {1}]
    assert threads() == before
