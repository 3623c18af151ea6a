"""With the `encoder` extra and no torch, `deep` trains, explains, exports and serves with a real encoder."""

import json
import re
import subprocess
import sys
import urllib.request
from importlib.util import find_spec
from pathlib import Path

EXAMPLES = Path(__file__).parent.parent / "examples"
TEXTSTACK = Path(sys.executable).with_name("textstack")
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def run(*arguments: object) -> str:
    return subprocess.run(
        [TEXTSTACK, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def served_label(folder: str, message: str) -> str:
    command = [TEXTSTACK, "serve", folder, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            address = next(
                found[0] for line in server.stdout if (found := re.search(r"http://[\d.:]+", line))
            )
            body = json.dumps({"rows": [{"message": message}]}).encode()
            request = urllib.request.Request(f"{address}/predict", body, {"Content-Type": "application/json"})
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
                return json.load(answer)["predictions"][0]["label"]
        finally:
            server.terminate()


assert not find_spec("torch")
assert not find_spec("transformers")
options = "--label", "team", "--preset", "deep", "--encoder", ENCODER, "--out", "deep", "--json"
summary = json.loads(run("train", EXAMPLES / "tickets.csv", *options))
assert summary["members"]["encoder"] > 0.8, summary
assert run("explain", "deep", EXAMPLES / "tickets-new.csv", "--limit", "2")
run("export", "deep", "exported")
assert "encoder" in json.loads(Path("exported/model.json").read_text())["members"]
assert run("predict", "exported", EXAMPLES / "tickets-new.csv") == run(
    "predict", "deep", EXAMPLES / "tickets-new.csv"
)
assert served_label("exported", "I was charged twice this month") == "billing"
