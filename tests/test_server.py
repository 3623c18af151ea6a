"""The server, on a loopback port: it answers as `predict` does, and refuses what it cannot read."""

import http.client
import io
import json
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import browser
import httpx
import made_up
import polars as pl
import pytest
import uvicorn
from fastapi.testclient import TestClient

import textstack
from textstack.server import answers
from textstack.server.app import make_app
from textstack.server.listen import listening
from textstack.server.rows import BODY_BYTES

browse = browser.browse

MARKUP = "<img src=x onerror=alert(1)>"
NAMES = {"text": f"{MARKUP} 评论", "shop": "_sales/$ref", "price": "*", "day": "__proto__"}
ROW = dict(zip(NAMES.values(), ["baran crimson", "north", 21.5, "2024-03-01"], strict=True))


def fit(table, **options):
    return textstack.TextClassifier(**{"preset": "fast", "folds": 2} | options).fit(table, "label").model_


@contextmanager
def serving(model):
    server = uvicorn.Server(uvicorn.Config(make_app(model, ["127.0.0.1"]), log_level="error", ws="none"))
    with listening("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with httpx.Client(base_url=url, timeout=60, trust_env=False, verify=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def model():
    return fit(made_up.mixed().rename(NAMES).with_columns(label=pl.col("label") + MARKUP))


@pytest.fixture(scope="module")
def client(model):
    with serving(model) as client:
        yield client


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (made_up.pairs(), {}),
        (made_up.mixed(), {"members": "words-nb,trees,columns", "combiner": "vote", "metric": "f1"}),
        (made_up.reviews(classes=4), {}),
        (made_up.tagged(), {"label_separator": "|"}),
    ],
    ids=["binary pairs", "binary with trees", "multiclass", "multilabel"],
)
def test_answers_equal_those_of_predict(table, options, command):
    model, new = fit(table, **options), table.drop("label")
    model.save("model")
    new.write_csv("new.csv")
    expected = pl.read_csv(io.StringIO(command("predict", "model", "new.csv", "--proba").stdout))
    labels = ["" if label is None else label for label in expected["label"]]
    rows = json.loads(new.write_json())
    with serving(textstack.load("model")) as client:

        def ask(rows):
            return client.post("/predict", json={"rows": rows}).json()["predictions"]

        together = ask(rows)
        with ThreadPoolExecutor(8) as pool:
            apart = [found for [found] in pool.map(ask, [[row] for row in rows[:40]])]
        assert ask([]) == []
    for found in (together, apart):
        assert [each["label"] for each in found] == labels[: len(found)]
        for name in model.classes:
            probabilities = [each["probabilities"][name] for each in found]
            assert probabilities == pytest.approx(expected[f"p_{name}"].to_list()[: len(found)], abs=1e-6)


def test_explanations_equal_those_from_python(client, model):
    for of in (None, model.classes[0]):
        found = client.post("/explain", json={"rows": [ROW], "class": of}).json()["explanations"]
        assert found == [each.to_dict() for each in textstack.explain(model, [ROW], of)]
    assert "No class" in client.post("/explain", json={"rows": [ROW], "class": "pink"}).json()["detail"]


def test_the_schema_has_the_models_own_names(client, model):
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    assert list(schemas["Row"]["properties"]) == schemas["Row"]["required"] == list(ROW)
    assert schemas["Row"]["properties"]["*"]["type"][0] == "number"
    [prediction] = client.post("/predict", json={"rows": [ROW]}).json()["predictions"]
    assert (
        list(prediction["probabilities"]) == schemas["Prediction"]["properties"]["probabilities"]["required"]
    )
    [explanation] = client.post("/explain", json={"rows": [ROW]}).json()["explanations"]
    assert list(explanation) == schemas["Explanation"]["required"]
    assert client.get("/health").json()["status"] == "ok"


def test_a_cell_is_read_the_same_in_any_spelling_and_any_company(client):
    rows = [
        ROW,
        ROW | {"*": "21.50", "other": [1]},
        dict.fromkeys(ROW),
        ROW | {NAMES["text"]: "\ud83d", "*": "n/a"},
    ]
    found = client.post("/predict", content=json.dumps({"rows": rows})).json()["predictions"]
    assert found[0] == found[1] == client.post("/predict", json={"rows": [ROW]}).json()["predictions"][0]
    assert len(found) == 4


@pytest.mark.parametrize("path", ["/predict", "/explain"])
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not valid JSON"),
        (b'{"rows": ["\xff"]}', "not valid JSON"),
        pytest.param(b"[" * 100_000, "not valid JSON", id="nested"),
        ([ROW], "a list of rows"),
        ({"rows": "text"}, "a list of rows"),
        ({"rows": [ROW, "text"]}, "Row 1 must be an object"),
        ({"rows": [ROW, {"\ud83d": 1}]}, f'Row 1 has no column "{NAMES["text"]}"'),
        ({"rows": [ROW | {NAMES["shop"]: {"a": 1}}]}, "is an object"),
        ({"rows": [ROW | {"*": "cheap"}]}, 'row 0, "*" is "cheap". It must be a number'),
        ({"rows": [ROW | {"*": 10**400}]}, "must be a number"),
        ({"rows": [ROW, ROW | {"__proto__": "soon"}]}, 'row 1, "__proto__" is "soon". It must be a date'),
    ],
)
def test_bad_rows_get_422_with_the_cause(client, path, body, cause):
    response = client.post(path, content=body if isinstance(body, bytes) else json.dumps(body))
    assert response.status_code == 422
    assert cause in response.json()["detail"]


def test_what_is_over_a_limit_gets_413(client):
    def chunks():
        yield from [b" " * (BODY_BYTES // 10)] * 11

    assert client.post("/predict", content=b'{"rows": []}'.ljust(BODY_BYTES)).status_code == 200
    for response in (
        client.post("/predict", content=b" " * (BODY_BYTES + 1)),
        client.post("/predict", content=chunks()),
        client.post("/explain", content=chunks()),
        client.post("/predict", json={"rows": [{}] * 10_001}),
        client.post("/explain", json={"rows": [ROW] * 101}),
    ):
        assert response.status_code == 413
        assert "over the limit" in response.json()["detail"]


def test_a_wrong_length_does_not_get_round_the_limit(client, model):
    with closing(http.client.HTTPConnection("127.0.0.1", client.base_url.port, timeout=60)) as connection:
        connection.request("POST", "/predict", b"", {"Content-Length": "99999999999"})
        assert connection.getresponse().status == 413
    # Uvicorn reads no further than a length that is too short. Another ASGI server may pass it all on.
    understated = TestClient(make_app(model), headers={"Content-Length": "5"})
    response = understated.post("/predict", content=b" " * (BODY_BYTES + 1))
    assert (response.request.headers["Content-Length"], response.status_code) == ("5", 413)


def test_a_loopback_server_answers_only_to_its_own_names(client):
    response = client.get("/health", headers={"Host": "shop.example"})
    assert response.status_code == 421
    assert "--allow-host" in response.json()["detail"]


def test_a_long_request_holds_up_no_other(client, monkeypatch):
    started, released = threading.Event(), threading.Event()

    def stuck(*_):
        started.set()
        assert released.wait(60)
        return b"{}"

    monkeypatch.setattr(answers, "explanations", stuck)
    with ThreadPoolExecutor(1) as pool:
        long = pool.submit(client.post, "/explain", json={"rows": [ROW]})
        assert started.wait(60)
        statuses = (
            client.get("/health").status_code,
            client.post("/predict", json={"rows": [ROW]}).status_code,
        )
        assert not long.done()
        released.set()
    assert (*statuses, long.result().status_code) == (200, 200, 200)


def test_the_command_serves_until_it_is_stopped(model, command):
    model.save("model")
    arguments = [sys.executable, "-m", "textstack", "serve", "model", "--port", "0"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as server:
        try:
            found = next(
                filter(None, (re.search(r"http://127\.0\.0\.1:(\d+)", line) for line in server.stderr))
            )
            assert httpx.post(f"{found[0]}/predict", json={"rows": [ROW]}, trust_env=False).status_code == 200
            second = command("serve", "model", "--port", found[1], status=2)
            assert f"Port {found[1]} on 127.0.0.1 is in use" in second.stderr
        finally:
            server.send_signal(signal.SIGTERM)
        assert (server.stderr.read(), server.wait()) == ("", 0)


def test_a_missing_extra_names_the_install_command(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    assert "[serve]" in command("serve", "model", status=2).stderr


def test_the_page_shows_the_answer_and_markup_as_text(client, model, browse):
    row = ROW | {NAMES["text"]: f"😀 {MARKUP} crimson"}
    with browse(str(client.base_url.join("/"))) as page:
        for name, value in row.items():
            page.get_by_label(name).fill(str(value))
        page.click("#send")
        page.wait_for_selector("#why td mark")
        assert page.text_content("#label") == model.predict([row])[0] == f"red{MARKUP}"
        assert f"{model.predict_proba([row]).max():.1%}" in page.text_content("#classes")
        assert page.text_content("#why td") == row[NAMES["text"]]
        assert "crimson" in page.locator("#why td mark.for").all_text_contents()

        page.click("#classes button:has-text('green')")
        page.wait_for_selector("#why td mark.against:has-text('crimson')")
        assert page.locator("img").count() == 0

        page.get_by_label("*").fill("cheap")
        page.click("#send")
        page.wait_for_selector("#problem:has-text('must be a number')")
        assert page.is_hidden("#answer")
