"""Answers and refusals."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from cfgraph.server import bodies
from tests.server.running import JSON, posted, records, serving, until

BASKET = {"history": ["whisk", "wok"], "n": 5}


@pytest.fixture(scope="module")
def server(shop_file):
    with serving(shop_file, "--allow-host", "Shop.Example:443") as started:
        yield started


@pytest.fixture
def secret(tmp_path):
    path = tmp_path / "items.csv"
    path.write_text("item\nwok\n")
    return str(path)


def test_it_answers_as_the_library_does(shop, server):
    questions = {
        "recommend": {"users": ["u001", "nobody"], "with_bound": True, "because": True},
        "predict": {"pairs": [["u001", "wok"], ["u002", "unknown"]]},
        "similar": {"item": ["wok", "whisk"], "n": 3, "exclude": ["kettle"]},
        "certify": {"history": {"wok": 5, "whisk": 2}},
        "ask": {"users": ["u001", "u002"], "n": 3, "top": 20},
    }
    series = 'cfgraph_requests_total{path="/v1/certify",status="200"}'
    before = server.count(series)

    def ask(name):
        return name, server.client.post(f"/v1/{name}", json=questions[name]).json()["rows"]

    expected = {name: records(getattr(shop, name)(**body)) for name, body in questions.items()}
    with ThreadPoolExecutor(8) as pool:
        assert all(rows == expected[name] for name, rows in pool.map(ask, [*questions] * 12))
    assert server.count(series) == before + 12
    paths = server.client.get("/openapi.json").json()["paths"]
    assert {f"/v1/{name}" for name in questions} < paths.keys()


def test_questions_come_back_as_answers(shop, server, secret):
    asked = {"users": ["u001", "u002"], "n": 3, "top": 20}
    post = server.client.post
    rows = post("/v1/ask", json=asked).json()["rows"]
    sheet = [row | {"rating": 4 if row["rank"] > 1 else None} for row in rows]
    answered = shop.ask(**asked).assign(rating=[None, 4, 4] * 2)
    reply = post("/v1/certify", json={"answers": sheet})
    assert reply.json()["rows"] == records(shop.certify(answers=answered))
    assert post("/v1/certify", json={"answers": sheet[1:]}).status_code == 400
    assert post("/v1/certify", json={"answers": secret}).status_code == 422


def test_certify_takes_the_selection_odds(shop, server):
    body = {"users": ["u001"], "bounds": ["selection-stability"], "selection_odds": 2}
    rows = server.client.post("/v1/certify", json=body).json()["rows"]
    assert rows == records(shop.certify(**body))
    assert rows[0]["status"] == "conditional" and "at most 2 times" in rows[0]["assumes"]
    assert server.client.post("/v1/certify", json=body | {"selection_odds": 0.5}).status_code == 400


def test_bad_requests_are_refused(server, secret):
    post = server.client.post
    refused = [
        ({}, 422, "history"),
        ([], 422, "JSON object"),
        ({"users": []}, 422, "at least 1"),
        ({"history": secret}, 422, "history"),
        ({"users": "u001", "candidates": secret}, 422, "candidates"),
        ({"users": "u001", "titles": secret}, 422, "titles"),
        ({"users": "u001", "n": 10**6}, 422, "1000"),
        ({"users": ["u001"] * 101}, 422, "100"),
        ({"history": ["wok"] * 2001}, 422, "2000"),
        ({"history": [{"item": "wok", "when": 3}]}, 422, "when"),
        ({"history": [{"event": "view"}]}, 422, "item"),
        ({"history": {"wok": 99}}, 400, "99"),
        ({"users": "u001", "where": "stock > 0"}, 400, "catalogue"),
        ({"history": ["x" * 900] * 2000}, 413, "1,048,576"),
    ]
    for body, status, cause in refused:
        reply = post("/v1/recommend", json=body)
        assert (reply.status_code, list(reply.json())) == (status, ["error"]), body
        assert cause in reply.json()["error"]
    for content in (
        b"{",
        b"\xff",
        b"[" * 10**5,
        b'{"history": {"wok": NaN}}',
        b'{"history": ["\\ud800"]}',
        b'{"user": "u001", "\\ud800": 1}',
        b'{"user": %s}' % (b"1" * 10**5),
        iter([b" " * 2**23]),
    ):
        reply = post("/v1/recommend", content=content, headers=JSON)
        assert 400 <= reply.status_code < 500 and reply.json()["error"]
    for media_type, status in {"text/plain": 422, "application/json; charset=utf-8": 200}.items():
        headers = {"content-type": media_type}
        reply = post("/v1/recommend", content=b'{"user": "u001"}', headers=headers)
        assert reply.status_code == status
    assert post("/v1/similar", json={"item": secret}).status_code == 400
    with server.socket(posted("/v1/recommend", b"", length=10**10)) as unsent:
        assert unsent.recv(100).startswith(b"HTTP/1.1 413")


def test_a_proxys_host_is_answered_and_a_rebound_name_is_not(server):
    def status(host, path="/v1/similar", **more):
        headers = {"host": host} | more
        if path == "/v1/similar":
            return server.client.post(path, json={"item": "wok"}, headers=headers).status_code
        return server.client.get(path, headers=headers).status_code

    for host in ("shop.example", "SHOP.example:8443", "localhost:1", "[::1]:8000"):
        assert status(host) == 200
    for host in ("other.example", "shop.example.other.example", "localhost.other.example"):
        assert status(host) == status(host, "/metrics") == 403
        assert status(host, **{"x-forwarded-host": "shop.example"}) == 403
        assert status(host, "/health") == 200


def test_health_answers_head(server):
    reply = server.client.head("/health")
    assert (reply.status_code, reply.content) == (200, b"")


def test_the_page_of_docs_has_every_field_and_loads_nothing(server):
    page = server.client.get("/docs").text
    assert not re.search(r"<script|<link|src=|url\(|//", page)
    for kind in (bodies.Recommend, bodies.Certify, bodies.Ask, bodies.Predict, bodies.Similar):
        section = page.split(f"POST /v1/{kind.__name__.lower()}")[1].split("<h2")[0]
        assert re.findall(r"<tr><td><code>(\w+)", section) == list(kind.model_fields)
    assert "stock &gt; 0" in page
    assert set(re.findall(r'href="#(\w+)', page)) <= set(re.findall(r'id="(\w+)', page))


@pytest.mark.slow
def test_workers_follow_the_file_and_survive_a_damaged_one(
    shop, shop_file, orders, orders_file, tmp_path
):
    path = tmp_path / "model.cfg"
    shutil.copy(shop_file, path)
    old, new = (records(model.recommend(**BASKET)) for model in (shop, orders))
    with serving(path, "--workers", "2", token="s3cret") as server, ThreadPoolExecutor(4) as pool:
        client = server.client
        for headers in ({}, {"authorization": "Bearer guess"}):
            assert client.post("/v1/recommend", json=BASKET, headers=headers).status_code == 401
        client.headers.update(
            {"authorization": "Bearer s3cret", "connection": "close", "host": "any.example"}
        )

        def answers():
            replies = pool.map(lambda _: client.post("/v1/recommend", json=BASKET), range(12))
            found = [reply.json()["rows"] for reply in replies]
            assert all(rows in (old, new) for rows in found)
            return found

        def reloads(outcome):
            answers()
            return server.count(f'reloads_total{{outcome="{outcome}"}}')

        assert answers() == [old] * 12
        orders.save(path)
        until(lambda: reloads("loaded") == 2 or (answers() == [new] * 12 and reloads("loaded")))
        until(lambda: all(answers() == [new] * 12 for _ in range(3)))
        path.write_bytes(orders_file.read_bytes()[:5000])
        until(lambda: reloads("failed") >= 1)
        assert "warning" in str([client.get("/health").json() for _ in range(20)])
        until(lambda: answers() == [new] * 12)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        (["--host", "0.0.0.0"], "CFGRAPH_TOKEN"),
        (["--allow-host", "https://shop.example"], "such as shop.example"),
        (["--allow-host", "*"], "CFGRAPH_TOKEN"),
        (["--time-limit", "0"], "positive"),
    ],
)
def test_unsafe_or_wrong_options_are_refused(cli, shop_file, monkeypatch, options, remedy):
    monkeypatch.delenv("CFGRAPH_TOKEN", raising=False)
    monkeypatch.delattr("cfgraph.server.running._free_address")  # nothing may be bound here
    assert remedy in cli.error("serve", shop_file, *options)


OFFER = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"


@pytest.mark.parametrize("sending", ["whole", "by bytes", "chunked", "closing"])
def test_an_offer_of_http2_is_declined_and_the_request_answered(server, sending):
    expected = server.client.post("/v1/recommend", json=BASKET).content
    head, body = posted("/v1/recommend", BASKET).split(b"\r\n\r\n")
    if sending == "chunked":
        head = re.sub(rb"Content-Length: \d+", b"Transfer-Encoding: chunked", head)
        body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
    request = head + b"\r\n" + OFFER + b"\r\n" + body
    last = request.replace(b"Connection: ", b"Connection: close, ")
    requests = [last] if sending == "closing" else [request, request, last]
    sent = b"".join(requests)
    step = 1 if sending == "by bytes" else len(sent)
    with server.socket() as connection:
        for start in range(0, len(sent), step):
            connection.sendall(sent[start : start + step])
        replies = connection.makefile("rb").read()
    assert replies.count(b"HTTP/1.1 200 OK") == replies.count(expected) == len(requests)
