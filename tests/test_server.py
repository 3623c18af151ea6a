"""The server, on a loopback port: it answers as `predict` does, and refuses what it cannot read."""

import http.client
import io
import json
import re
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace

import browser
import httpx
import made_up
import polars as pl
import pytest
import uvicorn
from fastapi.testclient import TestClient

import textstack
from textstack.base.progress import Reporter
from textstack.server import answers
from textstack.server.app import make_app
from textstack.server.health import announce
from textstack.server.listen import listening
from textstack.server.rows import BODY_BYTES, read

browse = browser.browse

MARKUP = "<img src=x onerror=alert(1)>"
NAMES = {"text": f"{MARKUP} 评论", "shop": "_sales/$ref", "price": "*", "day": "__proto__"}
ROW = dict(zip(NAMES.values(), ["baran crimson", "north", 21.5, "2024-03-01"], strict=True))


def fit(table, **options):
    return textstack.TextClassifier(**{"preset": "fast", "folds": 2} | options).fit(table, "label").model_


def from_python(model, rows):
    """The body that the server should answer with."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        labels = model.predict(rows).tolist()
        said = [str(each.message) for each in caught]
        probabilities = model.predict_proba(rows)
    predictions = [
        {"label": label, "probabilities": pytest.approx(dict(zip(model.classes, row, strict=True)), abs=1e-6)}
        for label, row in zip(labels, probabilities, strict=True)
    ]
    return {"predictions": predictions, "warnings": said}


def batched(model, *requests):
    """The bodies that the requests get when they are scored together."""
    found = answers.predictions(model, [json.dumps({"rows": rows}).encode() for rows in requests])
    return [json.loads(each) if isinstance(each, bytes) else each for each in found]


def less(row, *names):
    return {name: value for name, value in row.items() if name not in names}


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
    model = fit(made_up.mixed().rename(NAMES).with_columns(label=pl.col("label") + MARKUP))
    return replace(model, facts=model.facts | {"warnings": ["Few rows."]})


@pytest.fixture(scope="module")
def tickets():
    """Its side columns are a second text, a number, and a category that training often lacked."""
    table = made_up.mixed().drop("day")
    subjects = made_up.reviews(300, seed=5)["text"].str.split(" ").list.head(3).list.join(" ")
    table = table.with_columns(subject=subjects, shop=pl.when(pl.col("id") % 3 > 0).then("shop"))
    model = fit(table, text=["text", "subject"], combiner="linear")
    assert [each.columns for each in model.fallbacks] == [("text", "subject"), ("text",)]
    return model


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


TICKET = {"text": "baran crimson", "subject": "olive kodit", "shop": "north", "price": 21.5}
PARTIAL_TICKETS = [
    less(TICKET, "subject"),
    TICKET,
    less(TICKET, "shop"),
    TICKET | {"shop": None},
    TICKET | {"price": None},
    less(TICKET, "price") | {"subject": " "},
    {"TEXT": "mossy", "Price ": 3},
    TICKET | {"shop": "west"},
    TICKET | {"text": None, "subject": None},
]


def test_a_row_without_a_side_column_is_answered_as_if_it_were_alone(tickets):
    expected = [from_python(tickets, [row]) for row in PARTIAL_TICKETS]
    assert batched(tickets, *([row] for row in PARTIAL_TICKETS)) == expected
    [together] = batched(tickets, PARTIAL_TICKETS)
    assert together["predictions"] == [each["predictions"][0] for each in expected]
    assert together["warnings"][1].startswith('2 of 9 rows have no "shop" or "price", so the answer')
    # Training had empty cells in this column, so only its absence calls for the fallback.
    assert [len(each["warnings"]) for each in expected[1:4]] == [0, 1, 0]


def test_each_request_of_a_batch_has_its_own_warnings(tickets):
    requests = [
        [less(TICKET, "shop", "price")] * 3,
        [],
        [TICKET, TICKET | {"price": None}, TICKET | {"shop": "west"}],
        [TICKET | {"id": 1}, dict.fromkeys(TICKET) | {"id": "Total", "price": 21.5}],
        [TICKET] * 2,
    ]
    refused, *found = batched(tickets, [less(TICKET, "text")], *requests)
    assert str(refused).endswith("The model needs that column: give it with its value.")
    assert found == [
        from_python(tickets, rows) if rows else {"predictions": [], "warnings": []} for rows in requests
    ]
    assert "row of totals" in found[3]["warnings"][-1]


def test_an_explanation_has_the_answer_and_the_warnings_of_the_prediction(tickets):
    body = json.dumps({"rows": PARTIAL_TICKETS}).encode()
    explained, [predicted] = (
        json.loads(answers.explanations(tickets, body, False)),
        batched(tickets, PARTIAL_TICKETS),
    )
    assert explained["warnings"] == predicted["warnings"]
    for each, prediction in zip(explained["explanations"], predicted["predictions"], strict=True):
        assert each["label"] == prediction["label"]
        assert each["probability"] == prediction["probabilities"][each["class"]]
        total = each["base"] + sum(part["weight"] for part in each["columns"])
        assert total == pytest.approx(each["score"], abs=1e-3)


def test_json_numbers_stay_exact_beside_text_in_any_spelling():
    table = made_up.mixed().with_columns(pl.col("price").cast(pl.String).str.replace(".", ",", literal=True))
    model, prices = fit(table), [1.234, "21,5", 0.1 + 0.2, None, "1.900", True, float("nan")]
    rows = [{"text": "baran", "price": price} for price in prices]
    assert read(model, rows).prepared["price"].to_list() == [1.234, 21.5, 0.1 + 0.2, None, 1900, 1, None]


def test_a_requests_spelling_owes_nothing_to_the_others_in_its_batch(model):
    unclear = [ROW | {"*": "1.900"}]
    with_commas = [ROW | {"*": "12,5"}, ROW | {"*": "1.900,25"}]
    day_first, either_first = [ROW | {"__proto__": "25/03/2024"}], [ROW | {"__proto__": "01/03/2024"}]
    requests = [unclear, with_commas, day_first, either_first]
    alone = [batched(model, rows)[0] for rows in requests]
    assert list(map(str, batched(model, *requests))) == list(map(str, alone))
    assert "day or the month" in str(alone[3])
    assert alone[1] == from_python(model, with_commas)


def test_health_says_how_far_the_model_can_be_trusted(client, model):
    found = client.get("/health").json()
    assert list(found) == client.get("/openapi.json").json()["components"]["schemas"]["Health"]["required"]
    assert (found["metric"], found["cv_score"]) == ("macro-f1", model.facts["cv_score"])
    assert found["cv_interval"][0] < found["cv_score"] < found["cv_interval"][1]
    assert (found["beats_guessing"], found["warnings"]) == (True, ["Few rows."])
    assert found["fallbacks"] == [{"columns": [NAMES["text"]], "score": model.facts["text_only_score"]}]
    assert [column["required"] for column in found["columns"]] == [True, False, False, False]


def test_a_model_without_a_score_is_served():
    model = fit(made_up.reviews(4, classes=4, noise=0), text=["text"])
    found, reporter = TestClient(make_app(model)).get("/health").json(), Reporter()
    assert (found["cv_score"], found["cv_interval"], found["beats_guessing"]) == (None, None, None)
    announce(model, reporter)
    assert reporter.log[0] == "Cross-validated macro-f1: undefined"


def test_the_schema_has_the_models_own_names(client, model):
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    assert list(schemas["Row"]["properties"]) == list(ROW)
    assert schemas["Row"]["required"] == [NAMES["text"]]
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
        ({"rows": [ROW, ROW | {"*": "1e999"}]}, 'row 1, "*" is "1e999". It must be a number'),
        ({"rows": [ROW | {"*": float("inf")}]}, "must be a number"),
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
            said = ""
            for line in server.stderr:
                said += line
                if found := re.search(r"http://127\.0\.0\.1:(\d+)", line):
                    break
            assert f"macro-f1: {model.facts['cv_score']:.4f} (95% interval" in said
            assert f"alone: {model.fallbacks[0].score:.4f}" in said
            assert "Warning: Few rows." in said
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
        assert page.is_hidden("#warnings")
        assert page.text_content("#why td") == row[NAMES["text"]]
        assert "crimson" in page.locator("#why td mark.for").all_text_contents()

        page.click("#classes button:has-text('green')")
        page.wait_for_selector("#why td mark.against:has-text('crimson')")
        assert page.locator("img").count() == 0

        page.get_by_label("*").fill("cheap")
        page.click("#send")
        page.wait_for_selector("#problem:has-text('must be a number')")
        assert page.is_hidden("#answer")


def test_the_page_lets_side_fields_stay_empty_and_shows_the_warnings(client, model, browse):
    expected = from_python(model, [{NAMES["text"]: "crimson"}])
    with browse(str(client.base_url.join("/"))) as page:
        page.get_by_label(NAMES["text"]).fill("crimson")
        assert page.locator("#fields small:has-text('optional')").count() == 3
        with page.expect_response("**/predict") as exchange:
            page.click("#send")
        page.wait_for_selector("#why td mark")
        assert exchange.value.request.post_data_json == {"rows": [{NAMES["text"]: "crimson"}]}
        assert page.locator("#warnings li").all_inner_texts() == expected["warnings"] != []
        assert page.locator("img").count() == 0


def test_the_page_shows_a_number_and_its_interval(browse):
    table = made_up.reviews(200).select("text", label=pl.col("text").str.len_chars() * 1.5)
    model = textstack.TextRegressor(preset="fast", folds=2).fit(table, "label").model_
    with serving(model) as client, browse(str(client.base_url)) as page:
        page.fill("textarea", table["text"][0])
        page.fill("#interval", "0.8")
        page.click("#send")
        page.wait_for_selector("#why mark")
        shown = re.findall(r"\d+\.?\d*", page.inner_text("#label") + " " + page.inner_text("#range"))
        expected = [*model.predict(table[:1]), *model.predict_interval(table[:1], 0.8)[0]]
        assert list(map(float, shown)) == pytest.approx(expected, rel=1e-4)
        assert "raises" in page.inner_text("#why")


def test_a_nested_row_is_read_by_its_dotted_paths():
    model = fit(made_up.reviews().rename({"text": "data.body.text"}))
    nested, flat = batched(model, [{"data": {"body": {"text": "ruby"}}}], [{"data.body.text": "ruby"}])
    assert nested == flat
    assert flat["predictions"][0]["label"] == "red"
