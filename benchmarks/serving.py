"""Load-test `textstack serve` on loopback: python benchmarks/serving.py MODEL DATA

It starts a server of its own, and each client sends its next request as soon as it has an answer. Every
answer is compared with `Model.predict_proba`. The clients are bare asyncio streams, because they share the
cores with the server and an HTTP library would use more of them than it does.
"""

import argparse
import asyncio
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import psutil

import textstack
from textstack.io.read import read_table

MEMORY_SAMPLES = 5
"""Enough to see whether the memory levels off."""
MOST_ROWS = 20_000
"""Of the table. Their bodies and expected answers are all made before the clock starts."""
TIMEOUT_SECONDS = 600
"""So that a server that hangs ends the test."""


@contextmanager
def server(folder: str) -> Iterator[tuple[psutil.Process, int]]:
    command = [sys.executable, "-m", "textstack", "serve", folder, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            for line in process.stderr or ():
                if found := re.search(r"http://127\.0\.0\.1:(\d+)", line):
                    yield psutil.Process(process.pid), int(found[1])
                    return
            sys.exit("The server did not start.")
        finally:
            process.terminate()


async def load(
    process: psutil.Process, port: int, bodies: list[bytes], requests: int, clients: int
) -> tuple[list[bytes | None], list[float], list[int]]:
    """Each request's answer (None unless it is a 200) and seconds, and the server's memory along the way."""
    head = b"POST /predict HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: "
    numbers = iter(range(requests))
    answers: list[bytes | None] = [None] * requests
    seconds, memory = [], [process.memory_info().rss]

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number in numbers:
            body, started = bodies[number % len(bodies)], time.perf_counter()
            writer.write(b"%s%d\r\n\r\n%s" % (head, len(body), body))
            reply = await reader.readuntil(b"\r\n\r\n")
            answer = await reader.readexactly(int(reply.lower().split(b"content-length:")[1].split()[0]))
            seconds.append(time.perf_counter() - started)
            answers[number] = answer if reply.split()[1] == b"200" else None
            if len(seconds) % max(1, requests // MEMORY_SAMPLES) == 0:
                memory.append(process.memory_info().rss)
        writer.close()

    await asyncio.wait_for(asyncio.gather(*(client() for _ in range(clients))), TIMEOUT_SECONDS)
    return answers, seconds, memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("data", help="A table whose rows are sent in turn.")
    parser.add_argument("--requests", type=int, default=20_000)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--rows", type=int, default=1, help="Rows in each request.")
    options = parser.parse_args()

    model, size = textstack.load(options.model), options.rows
    table = read_table(options.data).head(MOST_ROWS)
    rows, expected = table.to_dicts(), model.predict_proba(table)
    starts = range(0, len(rows) - size + 1, size)
    bodies = [json.dumps({"rows": rows[start : start + size]}).encode() for start in starts]
    with server(options.model) as (process, port):
        started, used = time.perf_counter(), sum(process.cpu_times()[:2])
        answers, seconds, memory = asyncio.run(load(process, port, bodies, options.requests, options.clients))
        elapsed, used = time.perf_counter() - started, sum(process.cpu_times()[:2]) - used

    errors, worst = answers.count(None), 0.0
    for number, answer in enumerate(answers):
        if answer is not None:
            found = [list(each["probabilities"].values()) for each in json.loads(answer)["predictions"]]
            start = starts[number % len(starts)]
            worst = max(worst, float(np.abs(found - expected[start : start + size]).max()))
    median, slow = np.percentile(seconds, [50, 99]) * 1000
    print(f"{options.requests:,} requests of {size:,} rows from {options.clients} clients: {errors} errors")
    print(
        f"{options.requests / elapsed:,.0f} a second; median {median:.1f} ms, 99th percentile {slow:.1f} ms"
    )
    print(f"The server's CPU time: {1000 * used / options.requests:.2f} ms a request")
    print(f"Largest difference from predict_proba: {worst:.1e}")
    print("Resident MB, at the start and after each fifth:", *(f"{size / 1e6:.1f}" for size in memory))
    sys.exit(bool(errors))


if __name__ == "__main__":
    main()
