import pandas as pd
import pytest
from distributed import LocalCluster
from pandas.testing import assert_frame_equal

from cfgraph.integrations.dask import fitting
from cfgraph.learners.predict import leave_out
from tests.support import SAMPLE

# It also closes the first worker that serves with it, once, if told where to leave a mark.
pytestmark = pytest.mark.slow

PLUGIN = """
import os
from dataclasses import dataclass
import distributed
from cfgraph.plugin import Learner

class Nearby(Learner):
    name = "nearby"
    needs = {"neighbours"}

    @dataclass(frozen=True)
    class Settings:
        mark: str = ""

    def complete(self, task, state):
        if self.settings.mark:
            try:
                distributed.get_worker()
                os.mkdir(self.settings.mark)
                os._exit(1)
            except (ValueError, FileExistsError):
                pass
        weights = task.graph.neighbours[task.targets][:, task.rated]
        return weights @ task.residuals / (weights.sum(axis=1) + 0.5)
"""


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as started:
        yield started


def in_parts(folder, name, kind):
    """Each user's rows are scattered over three files."""
    rows = pd.read_csv(SAMPLE / f"{name}.csv", dtype={"CustomerID": str})
    (folder := folder / "parts").mkdir()
    for at in range(3):
        part = rows[at::3]
        part.to_csv(folder / f"{at}.csv", index=False) if kind == "csv" else part.to_parquet(
            folder / f"{at}.parquet"
        )
    return folder


def assert_same_on(address, cli, tmp_path, *arguments, only_there=()):
    cli(*arguments, "-o", tmp_path / "here.parquet")
    cli(*arguments, *only_there, "-o", tmp_path / "there", "--scheduler", address)
    assert len(list((tmp_path / "there").iterdir())) == 4
    assert_frame_equal(
        pd.read_parquet(tmp_path / "there"), pd.read_parquet(tmp_path / "here.parquet"), atol=2e-4
    )


@pytest.fixture
def sampled(monkeypatch):
    """As with many millions of ratings: the client sees only some users' rows."""
    monkeypatch.setattr(leave_out, "SAMPLE_RATINGS", 3000)
    monkeypatch.setattr(fitting, "_BLOCK_CELLS", 3000)


@pytest.mark.parametrize(
    ("command", "name", "kind", "options"),
    [
        ("recommend", "ratings", "parquet", ["--with-bound"]),
        ("complete", "ratings", "csv", ["--feedback", "likes", "--set", "graph.form=lowrank"]),
        (
            "certify",
            "ratings",
            "parquet",
            ["--learner", "mst", "--bound", "counting", "--bound", "sequential"],
        ),
        ("recommend", "orders", "parquet", ["--include-seen", "--with-bound"]),
        ("recommend", "orders", "csv", ["--with-bound", "--set", "filter=step", "--deny", "whisk"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_cluster_gives_the_single_machine_result(
    cli, cluster, sampled, tmp_path, command, name, kind, options
):
    assert_same_on(
        cluster.scheduler_address, cli, tmp_path, command, in_parts(tmp_path, name, kind), *options
    )


def test_a_model_is_fitted_and_served_on_a_cluster(cli, cluster, sampled, tmp_path):
    parts, address = in_parts(tmp_path, "ratings", "csv"), cluster.scheduler_address
    cli("fit", parts, "-o", model := tmp_path / "m.cfg", "--scheduler", address)
    assert_frame_equal(cli.frame("recommend", model), cli.frame("recommend", parts), atol=2e-4)
    assert_same_on(address, cli, tmp_path, "recommend", model, "-n", 3)


@pytest.mark.parametrize("name", ["orders", "clicks"])
def test_a_model_from_a_cluster_answers_carts_and_sessions_alike(
    cli, cluster, sampled, tmp_path, name
):
    parts = in_parts(tmp_path, name, "parquet")
    cli("fit", parts, "-o", tmp_path / "here.cfg")
    cli("fit", parts, "-o", tmp_path / "there.cfg", "--scheduler", cluster.scheduler_address)
    for visit in ("whisk", "whisk,loaf-tin,wok", "wok,loaf-tin,whisk"):
        here, there = (
            cli.frame("recommend", tmp_path / model, "--history", visit, "--with-bound")
            for model in ("here.cfg", "there.cfg")
        )
        assert "fallback" not in here
        assert_frame_equal(there, here, atol=2e-4)


def test_a_plugin_works_and_a_worker_may_be_lost_mid_run(cli, cluster, sampled, tmp_path):
    (plugin := tmp_path / "nearby.py").write_text(PLUGIN)
    arguments = (
        "recommend",
        in_parts(tmp_path, "ratings", "parquet"),
        "--plugin",
        plugin,
        "--learner",
        "nearby",
    )
    assert_same_on(
        cluster.scheduler_address,
        cli,
        tmp_path,
        *arguments,
        only_there=["--set", f"mark={tmp_path / 'died'}"],
    )
    assert (tmp_path / "died").is_dir()


def test_a_local_cluster_starts_by_itself(cli, tmp_path):
    assert_same_on(
        "local", cli, tmp_path, "recommend", in_parts(tmp_path, "orders", "parquet"), "--threads", 2
    )


def test_bad_rows_and_foreign_folders_are_refused(cli, cluster, tmp_path):
    parts, there = in_parts(tmp_path, "ratings", "csv"), ("--scheduler", cluster.scheduler_address)
    assert "input folder" in cli.error("recommend", parts, "-o", parts, *there)
    assert "not an earlier result" in cli.error("recommend", parts, "-o", tmp_path, *there)
    (parts / "3.csv").write_text("user,item,rating,date\nann,wok,great,2025-01-13\n")
    assert "3.csv, line 2" in cli.error("recommend", parts, "-o", tmp_path / "out", *there)
    assert not (tmp_path / "out").exists()
