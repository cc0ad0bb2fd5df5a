import gc
import io
import json
import logging
import os
from functools import partial

# The tests run side by side, so BLAS threads would only fight over the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
if "PYTEST_XDIST_WORKER" in os.environ:  # so would cfgraph's, unless a test asks for some
    os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")
# Dask's workers would sample their own stacks a hundred times a second.
os.environ.setdefault("DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED", "False")
os.environ.setdefault("DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL", "1s")

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings
from typer.testing import CliRunner

import cfgraph
from cfgraph.cli import app
from cfgraph.model.fit.fit import train
from cfgraph.model.fit.job import Purpose
from tests.ranking.shops import walks
from tests.sharing import sharing_fits
from tests.support import DATA, SAMPLE, forget_registrations

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# Which test meets an empty cache is a matter of chance.
logging.getLogger("cfgraph").addFilter(lambda record: "Compiling" not in record.msg)


def pytest_itemcollected(item):
    if item.get_closest_marker("needs_data"):
        item.add_marker(pytest.mark.slow)
        reason = "the public data sets are not in ../shared"
        item.add_marker(pytest.mark.skipif(not DATA.is_dir(), reason=reason))


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk through all that was imported


@pytest.fixture(scope="session")
def fits_folder(tmp_path_factory):
    """One for all the workers of this run, and no other run."""
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent
    (folder / "fits").mkdir(exist_ok=True)
    return folder / "fits"


@pytest.fixture
def shared_fits(fits_folder):
    with sharing_fits(fits_folder):
        yield


@pytest.fixture(scope="session")
def fit_once(fits_folder):
    """For a fixture's model, which each worker would otherwise fit again."""

    def fit(recommender, rows, **options):
        with sharing_fits(fits_folder):
            return recommender.fit(rows, **options)

    return fit


@pytest.fixture
def few_draws(monkeypatch):
    """For a test of an audit that is not about the proved bounds, which take half of its time."""
    monkeypatch.setattr("cfgraph.model.promises.proofs._MOST_DRAWS", 20)


@pytest.fixture
def without_lists(monkeypatch):
    """For a test of predicted ratings and their bounds. Learning to rank takes half of a fit."""
    monkeypatch.setattr("cfgraph.recommender.train", partial(train, purpose=Purpose(lists=False)))


@pytest.fixture(scope="session")
def shop(fit_once):
    return fit_once(cfgraph.Recommender(scale=(1, 5)), SAMPLE / "ratings.csv")


@pytest.fixture(scope="session")
def orders(fit_once):
    return fit_once(cfgraph.Recommender(), SAMPLE / "orders.csv", ignore_items="postage")


@pytest.fixture(scope="session")
def stocked(fit_once):
    return fit_once(cfgraph.Recommender(), SAMPLE / "orders.csv", items=SAMPLE / "products.csv")


@pytest.fixture(scope="session")
def walker(fit_once):
    return fit_once(cfgraph.Recommender(threads=2), walks(), ordered=True)


@pytest.fixture(scope="session")
def stocked_file(stocked, tmp_path_factory):
    stocked.save(path := tmp_path_factory.mktemp("models") / "stocked.cfg")
    return path


@pytest.fixture(scope="session")
def shop_file(shop, tmp_path_factory):
    shop.save(path := tmp_path_factory.mktemp("models") / "shop.cfg")
    return path


@pytest.fixture(scope="session")
def orders_file(orders, tmp_path_factory):
    orders.save(path := tmp_path_factory.mktemp("models") / "orders.cfg")
    return path


@pytest.fixture(autouse=True)
def registrations_end_with_the_test(monkeypatch):
    forget_registrations(monkeypatch)


class Cli:
    def __call__(self, *arguments, code=0, **options):
        result = CliRunner().invoke(
            app, list(map(str, arguments)), catch_exceptions=False, **options
        )
        assert result.exit_code == code, result.output
        return result

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--format", "json", **options).stdout)

    def frame(self, *arguments, **options):
        return pd.read_csv(io.StringIO(self(*arguments, "--format", "csv", **options).stdout))

    def error(self, *arguments):
        result = self(*arguments, code=2)
        assert result.stdout == ""
        assert result.stderr.count("Error:") == 1
        return result.stderr


@pytest.fixture
def cli():
    return Cli()
