#!/usr/bin/env python3
"""Mixed requests from many clients on loopback, on a small real model under a failing tier. Exits with 1 on a fault."""

import argparse
import http.client
import json
import random
import re
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import stand_in
from common import Json
from servers import LOGS, Running, saying, serve, started

CLIENTS = 16
SCHEMA = {"type": "object", "properties": {"code": {"type": "string", "maxLength": 12}}, "required": ["code"]}
KINDS = ["text"] * 3 + ["json", "call", "overflow", "overflow", "pinned", "pinned", "dropped", "malformed", "embedding"]
EXPECTED = {"malformed": {400}, "overflow": {200, 429, 503}, "pinned": {200, 429, 503}, "json": {200, 422, 429, 503}}
EXPECTED["call"] = EXPECTED["json"]
# Memory may grow this much from the first quarter's end to the last's.
MOST_GROWTH = 1.1


def request(kind: str, api: str, mark: str, stream: bool) -> tuple[str, Json]:
    text = f"Say {mark}" + " and so on" * (400 if kind == "overflow" else 0)
    cap = 16 if kind in ("json", "call") else 7
    body = {"model": "above" if kind == "pinned" else "auto", "stream": stream}
    tools = [{"name": "say", "parameters": SCHEMA}] if kind == "call" else []
    shape = {"type": "json_schema", "schema": SCHEMA} if kind == "json" else None
    if kind == "embedding":
        return "embeddings", {"input": text}
    if api == "responses":
        return api, body | {"input": text, "max_output_tokens": cap, "tools": tools, "text": {"format": shape}}
    return api, body | saying(text, max_tokens=cap, tools=tools) | {
        "output_format" if api == "messages" else "response_format": shape
    }


def text_of(reply: str) -> str:
    """Every piece of text in a reply, whole or streamed, joined up."""
    return "".join(re.findall(r'"(?:content|text|delta|arguments|partial_json)":"((?:[^"\\]|\\.)*)"', reply))


def take(server: Running, number: int) -> str:
    chance = random.Random(number)
    kind, mark = chance.choice(KINDS), f"Q{number:04}"
    path, body = request(
        kind, chance.choice(["chat/completions", "responses", "messages"]), mark, chance.random() < 0.5
    )
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=120)
    try:
        connection.request("POST", f"/v1/{path}", json.dumps(body)[: -3 if kind == "malformed" else None].encode())
        if kind == "dropped":
            time.sleep(chance.random() / 10)
            connection.sock.shutdown(socket.SHUT_RDWR)
            return "dropped"
        response = connection.getresponse()
        marks = set(re.findall(r"Q\d{4}", text_of(response.read().decode())))
    finally:
        connection.close()
    if response.status not in EXPECTED.get(kind, {200, 429, 503}):
        return f"FAULT: {kind} got {response.status}"
    if response.status == 429 and not response.headers["Retry-After"]:
        return "FAULT: 429 without Retry-After"
    # A model this small may miscopy its own mark, but not into that of a request that runs beside it.
    if any(0 < abs(int(other[1:]) - number) <= 4 * CLIENTS for other in marks):
        return f"FAULT: {mark} was answered with {marks}"
    return f"{response.status}{', with its own mark' if mark in marks else ''}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", type=int, default=5000)
    n = parser.parse_args().n
    LOGS.mkdir(parents=True, exist_ok=True)
    outcomes: Counter[str] = Counter()
    memory = []
    with stand_in.upstream(failing=0.15) as port:
        floor = 'model = "smollm2-135m"\nwindow = 512\nqueue = 11\ncache_mib = 64\n'
        floor += '[[tier]]\nname = "floor"\napi = "embedded"\n'
        (config := LOGS / "soak.toml").write_text(floor + stand_in.tier(port))
        with started(serve("--config", config), "soak") as server, ThreadPoolExecutor(CLIENTS) as pool:
            for quarter in range(4):
                outcomes.update(pool.map(lambda at: take(server, at), range(quarter * n // 4, (quarter + 1) * n // 4)))
                memory.append(server.process.memory_info().rss // 10**6)
            # Every place must be free again, or one of these would be refused or never answered.
            list(pool.map(server.post, [saying("Hello", max_tokens=1, model="floor")] * 15))
    print(dict(outcomes.most_common()), f"MB after each quarter: {memory}")
    if any(outcome.startswith("FAULT") for outcome in outcomes) or memory[-1] > MOST_GROWTH * memory[0]:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
