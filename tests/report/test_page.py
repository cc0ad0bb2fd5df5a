from collections import Counter
from html.parser import HTMLParser

import pandas as pd
import pytest

from cfgraph.uncertainty import calibration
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


@pytest.mark.parametrize("name", ["ratings", "orders"])
def test_the_page_stands_alone_and_keeps_text_as_text(cli, tmp_path, name):
    titles = pd.read_csv(SAMPLE / "products.csv").assign(
        title=lambda f: "<script>$\\x$&" + f["title"]
    )
    titles.to_csv(tmp_path / "titles.csv", index=False)
    page = report(cli, SAMPLE / f"{name}.csv", tmp_path, "--titles", tmp_path / "titles.csv")
    assert page.tags["svg"] >= 6 and not page.tags["script"]
    assert all(link.startswith("#") for link in page.links)
    assert "<script>$\\x$&" in page.text
    # On the sample's orders ALS comes close, and the verdict must say so.
    assert ("Ready to ship" if name == "ratings" else "No clear gain") in page.text
    assert name == "ratings" or "ALS)" in page.text


def test_the_verdict_follows_the_evidence(cli, tmp_path, monkeypatch):
    frame_of(stars(12, 10)).to_csv(tiny := tmp_path / "tiny.csv", index=False)
    assert "Too little data to decide" in report(cli, tiny, tmp_path).text
    sound = calibration.conformal_quantile
    monkeypatch.setattr(calibration, "conformal_quantile", lambda *parts: sound(*parts) / 2)
    assert "Do not rely on the bounds" in report(cli, SAMPLE / "ratings.csv", tmp_path).text
