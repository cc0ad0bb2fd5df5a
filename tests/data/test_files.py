import bz2
import gzip
import io
import json
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cfgraph import CfgraphError, read_ratings
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.reading.graphs import read_edges
from cfgraph.data.reading.lists import read_ids
from tests.support import SHARED, needs_data

ROWS = [("Zoë", "café", 4.5), ("Zoë", "007", 2.0), ("Björn", "7", 3.5), ("Björn", "café", 1.0)]
FRAME = pd.DataFrame(ROWS, columns=["user", "item", "rating"])
CLEAN = FRAME.to_csv(index=False)


def rows_of(ratings):
    return sorted(ratings.to_frame().iloc[:, :3].itertuples(index=False, name=None))


def read(content, **options):
    return read_ratings(
        io.BytesIO(content if isinstance(content, bytes) else content.encode()), **options
    )


def zipped(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(f"{name}.csv", text)
    return file.getvalue()


def workbook():
    FRAME.to_excel(file := io.BytesIO(), index=False, startrow=2)
    return file.getvalue()


SAME_CONTENT = {
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "double colons": CLEAN.replace(",", "::"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "all quoted": FRAME.to_csv(index=False, quoting=1),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "title rows": "Ratings export\nMarch 2026\n\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "no header": FRAME.to_csv(index=False, header=False),
    "index column": FRAME.to_csv(),
    "other order": FRAME[["rating", "item", "user"]].to_csv(index=False),
    "shop names": CLEAN.replace("user,item,rating", "Customer ID,SKU,STARS"),
    "header again": CLEAN[: CLEAN.index("Björn")]
    + "user,item,rating\n"
    + CLEAN[CLEAN.index("Björn") :],
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(movies="item,title\n7,Seven\n", ratings=CLEAN),
    "parquet": FRAME.to_parquet(),
    "json": FRAME.to_json(orient="records"),
    "json lines": FRAME.to_json(orient="records", lines=True),
    "wide": FRAME.pivot(index="user", columns="item", values="rating").to_csv(),
    "xlsx": workbook(),
}


@pytest.mark.parametrize("name", SAME_CONTENT)
def test_however_it_was_saved_it_reads_the_same(name):
    assert rows_of(read(SAME_CONTENT[name])) == sorted(ROWS)


@needs_data
def test_every_kind_of_input_gives_its_expected_result(cli):
    for name, expected in json.loads((SHARED / "inputs/expected.json").read_text()).items():
        expected.pop("why")
        if "error" in expected:
            message = cli.error("inspect", SHARED / "inputs" / name).lower()
            assert all(word.lower() in message for word in expected["error"]), name
        else:
            found = cli.json("inspect", SHARED / "inputs" / name)
            assert {key: found[key] for key in expected} == pytest.approx(expected, abs=1e-4), name


def test_several_files_and_a_folder_are_joined(tmp_path):
    FRAME[:2].to_csv(tmp_path / "a.csv", index=False)
    FRAME[2:].to_csv(tmp_path / "b.csv", index=False, sep=";")
    assert (
        rows_of(read_ratings(sorted(tmp_path.iterdir())))
        == rows_of(read_ratings(tmp_path))
        == sorted(ROWS)
    )


@pytest.mark.parametrize(
    "date",
    [
        "2024-03-25",
        "2024-03-25T00:00:00Z",
        "25/03/2024",
        "03/25/2024",
        "25.03.2024",
        "25 Mar 2024",
        "1711324800",
        "1711324800000",
    ],
)
def test_dates_in_the_usual_spellings(date):
    assert (
        read(f"user,item,rating,date\na,x,4,{date}\nb,x,2,{date}\n").summary()["period"][0]
        == "2024-03-25"
    )


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        (CLEAN + "Ana,7,great\n", {}, ["line 6", "'great'"]),
        (CLEAN + "Ana,7,inf\n", {}, ["line 6", "'inf'"]),
        (CLEAN + "Ana,7,9\n", {"scale": (1, 5)}, ["line 6", "'9'", "scale"]),
        (CLEAN + "Ana,7,4,5,6\n", {}, ["line 6"]),
        ("user,item,rating,date\na,x,4,2024-01-13\nb,x,2,soon\n", {}, ["line 3", "'soon'"]),
        ("user,item,rating,date\na,x,4,01/02/2024\nb,x,2,03/04/2024\n", {}, ["date_format="]),
        (CLEAN, {"user_column": "who"}, ["'who'", "'user'"]),
        (CLEAN, {"user_column": "none"}, ["no orders", "`user_column`"]),
        ("sku\nwok\nmug\n", {"layout": "wide"}, ["no ratings"]),
        ("", {}, ["no ratings"]),
        ("user,item,rating\n", {}, ["no ratings"]),
        (gzip.compress(CLEAN.encode())[:-12], {}, ["damaged"]),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), {}, ["text"]),
        (zipped(first=CLEAN, second=CLEAN), {}, ["`member`"]),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, list) else "",
)
def test_bad_input_names_its_cause(content, options, words):
    with pytest.raises(CfgraphError) as refusal:
        read(content, **options)
    assert all(word in str(refusal.value) for word in words), refusal.value


def test_a_column_without_a_name_is_no_price():
    ratings = read(FRAME[["user", "item"]].to_csv())
    assert "prices" not in ratings.summary()["read_as"]


def test_bad_rows_can_be_counted_instead():
    ratings = read(CLEAN + "Ana,7,great\n", skip_bad_rows=True)
    assert (len(ratings), ratings.summary()["skipped"]) == (4, {"with an unreadable rating": 1})


def test_guesses_are_shown_and_can_be_overridden():
    text = "a;b;c\n4;x;u1\n2;y;u2\n"
    ratings = read(text, user_column="c", item_column=2, rating_column="a", sep=";", header=True)
    assert rows_of(ratings) == [("u1", "x", 4), ("u2", "y", 2)]
    assert ratings.summary()["read_as"]["columns"] == {"user": "c", "item": "b", "rating": "a"}


def test_limits_are_stated_when_they_are_hit(monkeypatch):
    with pytest.raises(CfgraphError, match="MiB"):
        read(CLEAN + "a," + "x" * 17 * 2**20 + ",3\n")
    monkeypatch.setenv("CFGRAPH_MEMORY_GIB", "0.001")
    with pytest.raises(CfgraphError, match="GiB"):
        read(gzip.compress(CLEAN.encode() * 100_000))


IDS = st.text(st.sampled_from("abcXYZ019éß漢 ,;\"'|-_/"), min_size=1, max_size=8).map(
    lambda text: f"k{text}k"
)


@settings(max_examples=150)
@given(
    st.dictionaries(st.tuples(IDS, IDS), st.integers(2, 10), min_size=1, max_size=12),
    st.sampled_from([",", ";", "\t"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_ids_survive_any_ordinary_csv(pairs, sep, encoding, end):
    rows = [(*pair, value) for pair, value in pairs.items()]
    text = pd.DataFrame(rows, columns=FRAME.columns).to_csv(
        index=False, sep=sep, lineterminator=end
    )
    assert rows_of(read(text.encode(encoding))) == sorted(rows)


@pytest.mark.parametrize(
    "name", ["tabs", "title rows", "utf-16", "gzip", "zip", "parquet", "json lines", "wide", "xlsx"]
)
def test_a_mutated_file_gives_a_clean_result_or_a_clean_error(name):
    random, content = np.random.default_rng(0), SAME_CONTENT[name]
    content, refused = content if isinstance(content, bytes) else content.encode(), 0
    for _ in range(120):
        data = bytearray(content)
        for at in random.integers(len(data), size=random.integers(1, 4)):
            data[at : at + random.integers(3)] = bytes(
                random.choice(list(b'\0\n",;\t-.e9\xff{'), random.integers(3)).tolist()
            )
        try:
            assert np.isfinite(read(bytes(data)).matrix.data).all()
        except CfgraphError:
            refused += 1
    assert refused


def test_the_side_files_are_read_as_leniently():
    assert read_ids(io.BytesIO(b"Stock list\n\nSKU\nwok\nmug\n"), "item", ReadOptions()) == [
        "wok",
        "mug",
    ]
    items, edges = read_edges(io.BytesIO(b"weight;source;target\n0,5;a;b\n;;\n2;b;c\n"))
    assert (items.texts.tolist(), edges.toarray().tolist()) == (
        ["a", "b", "c"],
        [[0, 0.5, 0], [0, 0, 2], [0, 0, 0]],
    )


def test_returns_as_accountants_write_them():
    ratings = read("user,item,quantity\na,x,2\na,y,(1)\na,z,3-\n")
    assert (len(ratings), sum(ratings.summary()["skipped"].values())) == (1, 2)


@pytest.mark.parametrize(
    ("encoding", "titles"),
    [
        ("cp1250", ["Żółta łyżka do herbaty", "Duży garnek ze stali", "Nóż kuchenny ząbkowany"]),
        ("cp1251", ["Чайная ложка", "Большая кастрюля из стали", "Кухонный нож"]),
        ("cp1254", ["Çay kaşığı takımı", "Büyük çelik tencere", "Mutfak bıçağı"]),
        ("cp932", ["紅茶のスプーン", "大きなステンレスの鍋", "台所の包丁"]),
        ("mac_roman", ["Cuillère à thé", "Grande casserole émaillée", "Couteau de pâtissier"]),
    ],
)
@pytest.mark.parametrize("plain_lines", [0, 3000])
def test_an_older_code_page_is_found(encoding, titles, plain_lines):
    rows = pd.DataFrame({"user": 1, "title": ["Wok"] * plain_lines + titles})
    text = rows.assign(item=rows["title"].factorize()[0]).to_csv(index=False)
    assert set(read(text.encode(encoding)).titles.values()) - {"Wok"} == set(titles)
