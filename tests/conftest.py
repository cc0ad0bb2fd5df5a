import io
import json
import logging
import os

# The tests run side by side, so BLAS threads would only fight over the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings
from typer.testing import CliRunner

import cfgraph
from cfgraph.cli import app
from tests.ranking.shops import walks
from tests.support import SAMPLE, forget_registrations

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


@pytest.fixture(scope="session")
def shop():
    return cfgraph.Recommender(scale=(1, 5)).fit(SAMPLE / "ratings.csv")


@pytest.fixture(scope="session")
def orders():
    return cfgraph.Recommender().fit(SAMPLE / "orders.csv", ignore_items="postage")


@pytest.fixture(scope="session")
def stocked():
    return cfgraph.Recommender().fit(SAMPLE / "orders.csv", items=SAMPLE / "products.csv")


@pytest.fixture(scope="session")
def walker():
    return cfgraph.Recommender().fit(walks(), ordered=True)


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
