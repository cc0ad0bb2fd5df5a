import re
from collections import Counter
from html.parser import HTMLParser

import pandas as pd
import pytest

import cfgraph
from cfgraph import Recommender
from cfgraph.bounds.calibrated import calibration
from cfgraph.evaluation import setup
from cfgraph.evaluation.report import charts, findings
from cfgraph.learners.registry import registry
from cfgraph.plugin import Learner
from tests.ranking import shops
from tests.support import SAMPLE, frame_of, stars


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = Counter(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


def report(cli, source, tmp_path, *options):
    cli("report", source, "-o", tmp_path / "report.html", "--learner", "auto", *options)
    return Page(tmp_path / "report.html")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ratings", "orders"])
def test_the_page_stands_alone_and_keeps_text_as_text(cli, tmp_path, few_draws, name):
    titles = pd.read_csv(SAMPLE / "products.csv").assign(
        title=lambda f: "<script>$\\x$&" + f["title"]
    )
    titles.to_csv(tmp_path / "titles.csv", index=False)
    page = report(cli, SAMPLE / f"{name}.csv", tmp_path, "--titles", tmp_path / "titles.csv")
    assert page.tags["svg"] >= 6 and not page.tags["script"]
    assert all(link.startswith("#") for link in page.links)
    assert ("Selection-stability bound, conditional" in page.text) == (name == "ratings")
    assert "<script>$\\x$&" in page.text
    assert "ALS" in page.text
    if name == "ratings":
        assert "ready for a live test" in page.text and "their next 10 ratings" in page.text
    else:
        assert "postage" not in page.text.lower().split("the item graph")[0]
        assert "Only a control group" in page.text and "Cart widget" in page.text
        # The lists on show are of a model that has no floors for the coming days.
        assert "95% sure" not in page.text and "its lists will differ" in page.text
        assert all(
            text in page.text for text in ("own favourites", "within 30 days", "Stated chance")
        )


@pytest.mark.slow
def test_a_saved_model_shows_its_track_record_and_a_rival(cli, tmp_path):
    rows = shops.orders(400)
    late = rows["date"] > "2024-07-01"
    # The best sellers of each taste share a word.
    sold = rows["item"].value_counts().index.to_series()
    items = pd.DataFrame({"item": sold, "title": [f"{'abcdefgh'[i % 8] * 4} thing" for i in sold]})
    items.loc[sold.groupby(sold % 8).cumcount() >= 19, "title"] = "thing"
    model = Recommender(settings={"preset": "fast"}, select="none").fit(rows[~late], items=items)
    model.update(rows[late]).save(path := tmp_path / "model.cfg")
    rows[late].to_csv(oracle := tmp_path / "oracle.csv", index=False)
    options = ["-o", tmp_path / "report.html", "--compare", f"hindsight={oracle}"]
    assert "--split-at" in cli.error("report", path, *options)
    cli("report", path, *options, "--split-at", "2024-07-02")
    text = Page(tmp_path / "report.html").text
    for each in ("Track record", "No clear gain", "(hindsight)", "are repetitive"):
        assert each in text
    # 27 days of the 30 are hidden. That tests a floor, and is too short for the chances.
    assert "Did the promises hold?" in text and "Did the chances come true?" not in text


@pytest.mark.parametrize("has_prices", [True, False])
def test_the_mailings_figures_are_those_of_a_mailing_sent_at_the_split(cli, tmp_path, has_prices):
    rows = shops.orders(400)
    rows["date"] = pd.to_datetime(rows["date"])
    if has_prices:
        rows["price"] = 1 + rows["item"] % 7
    rows.to_csv(path := tmp_path / "orders.csv", index=False)
    text = report(cli, path, tmp_path, "--split-at", "2024-06-01", "--horizon", "30").text
    mailing = text.split("Mailing: ")[1].split("Mailing with")[0].split("Cart widget")[0]

    earlier = rows[rows["date"] < "2024-06-01"]
    later = rows.drop(earlier.index)
    later = later[later["date"] < later["date"].min() + pd.Timedelta(days=30)]
    lists = Recommender(horizon=30).fit(earlier).recommend(n=10)[["user", "item"]]
    bought = lists.merge(later.drop_duplicates(["user", "item"]))
    buyers = bought["user"].nunique()
    mailed = lists["user"].nunique()
    assert buyers > 10
    assert f"In the test on {mailed} customers it was {buyers} against" in mailing

    customers = rows["user"].nunique()
    assert f"Estimate: of {customers} customers" in mailing
    expected, _, *worth = (int(x.replace(",", "")) for x in re.findall(r"about ([\d,]+)", mailing))
    assert expected == pytest.approx(buyers * customers / mailed, rel=0.05)
    assert bool(worth) == has_prices
    if has_prices:
        assert worth[0] == pytest.approx(bought["price"].sum() * customers / mailed, rel=0.05)


def test_a_chart_with_nothing_to_show_is_left_out():
    scores = pd.DataFrame({"learner": ["ltr", "ALS"], "metric": "ndcg", "standard_error": 0.0})
    assert charts.draw_learners(scores.assign(value=0.1), "ltr", "ndcg").startswith("<svg")
    assert charts.draw_learners(scores.assign(value=0.0), "ltr", "ndcg") == ""
    check = {"bound": "calibrated", "scope": "user", "metric": "rmse", "group": "all users"}
    audited = pd.DataFrame([check]).assign(status="heuristic", value=1.0)
    assert charts.draw_coverage(audited) == charts.draw_by_history(audited) == ""


@pytest.mark.slow
def test_the_verdict_follows_the_evidence(cli, tmp_path, monkeypatch, few_draws):
    frame_of(stars(12, 10)).to_csv(tiny := tmp_path / "tiny.csv", index=False)
    assert "Too little data to decide" in report(cli, tiny, tmp_path).text
    sound = calibration.conformal_quantile
    monkeypatch.setattr(calibration, "conformal_quantile", lambda *parts: sound(*parts) / 2)
    assert "Do not rely on the promises" in report(cli, SAMPLE / "ratings.csv", tmp_path).text


@pytest.mark.slow
def test_the_library_writes_the_commands_page_from_one_fit_of_the_split(
    cli, tmp_path, monkeypatch, few_draws
):
    dated = frame_of(stars(60, 30)).sample(frac=1, random_state=0)
    dated["date"] = pd.date_range("2024-01-01", periods=len(dated), freq="h")
    dated.to_csv(rows := tmp_path / "rows.csv", index=False)
    by_command = report(cli, rows, tmp_path, "--select", "none").text
    registry.all(Learner)
    for name in ("als-ltr", "neighbour-mean"):  # plugins that CI installs
        monkeypatch.delitem(registry._found[Learner], name, raising=False)
    fits = []
    sound = setup.fit_graph
    monkeypatch.setattr(setup, "fit_graph", lambda *given: fits.append(1) or sound(*given))
    cfgraph.report(rows, output=tmp_path / "page.html", select="none")
    assert Page(tmp_path / "page.html").text == by_command
    assert len(fits) == 1 and "in the latest period" in by_command
    audited = cfgraph.audit(rows, select="none")
    assert len(fits) == 2 and set(audited["split"]) == {"time", "last"}


def test_the_examples_are_calibrated_under_the_kernel_that_serves_them(few_draws):
    """With fewer users than items, as the tested model has here, the kernel takes another form."""
    experiment = setup.prepare_experiment(
        frame_of(stars(64, 60)), "ltr", {"select": "none"}, None, None
    )
    trial = experiment.make_audit_trial(experiment.hiding, 0)
    tested = next(trial.engines()).model
    shown = findings._add_hidden_rows(tested, experiment)
    assert shown.graph.backend_name != tested.graph.backend_name
    assert shown.learned.calibration.users > tested.learned.calibration.users
