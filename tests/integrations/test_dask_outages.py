"""A cluster without workers, and one that loses its scheduler."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import LocalCluster

from cfgraph.integrations.dask import cluster as connection
from tests.server.running import until
from tests.support import SAMPLE

pytestmark = pytest.mark.slow


@pytest.fixture
def empty():
    with LocalCluster(
        n_workers=0,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    ) as started:
        yield started


def test_a_cluster_without_workers_is_waited_for_with_a_notice(empty, caplog, monkeypatch):
    monkeypatch.setattr(connection, "_COUNT_WORKERS_EVERY", 0.05, raising=False)
    with ThreadPoolExecutor(1) as pool, connection.connect(empty.scheduler_address, []) as cluster:
        result = pool.submit(cluster.gather, [cluster.submit(abs, -3)])
        until(lambda: "has no workers" in caplog.text)
        empty.scale(1)
        assert result.result() == [3]
    assert caplog.text.count("has no workers") == 1


def test_a_lost_scheduler_is_one_error(empty, tmp_path):
    command = [sys.executable, "-m", "cfgraph", "recommend", SAMPLE / "ratings.csv"]
    command += ["--scheduler", empty.scheduler_address, "-o", tmp_path / "out"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        until(lambda: empty.scheduler.tasks or process.poll() is not None)
        empty.close()
        said = process.communicate()[1]
    assert process.returncode == 2
    assert "Error: Lost the Dask scheduler" in said and "Traceback" not in said
    assert not list(tmp_path.iterdir())
