#!/usr/bin/env python3
"""Times what a pinned remote tier adds: the same request to a stand-in, directly and through groundfloor, by turns."""

import http.client
import json
import time
from statistics import median

import stand_in
from common import ROOT
from servers import LOGS, saying, serve, started

REQUESTS = 2000


def main() -> None:
    tools = json.loads((ROOT / "examples/tools.json").read_text())
    body = json.dumps(saying("Hello", model="above", stream=True, tools=tools)).encode()
    LOGS.mkdir(parents=True, exist_ok=True)
    with stand_in.upstream(failing=0) as port:
        (config := LOGS / "relay.toml").write_text(stand_in.tier(port))
        with started(serve("--config", config), "relay") as server:
            connections = [http.client.HTTPConnection("127.0.0.1", to) for to in (port, server.port)]
            times: list[list[float]] = [[], []]
            for side in [0, 1] * REQUESTS:
                start = time.perf_counter()
                connections[side].request("POST", "/v1/chat/completions", body)
                if b"[DONE]" not in connections[side].getresponse().read():
                    raise SystemExit("a stream did not finish")
                times[side].append(1000 * (time.perf_counter() - start))
    direct, relayed = map(median, times)
    print(f"median of {REQUESTS}: {direct:.2f} ms direct, {relayed:.2f} ms relayed, {relayed - direct:.2f} ms added")


if __name__ == "__main__":
    main()
