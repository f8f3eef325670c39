#!/usr/bin/env python3
"""Times groundfloor alone: start-up, restarts, several apps, several clients, large catalogs, and `ask`."""

import json
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean, median

import bfcl
import suites
from common import ROOT, Json, groundfloor, read_lines
from servers import Running, Timed, run, saying, serve, started

APPS = ["shop", "mail", "farm"]
TOPICS = ["tides", "bees", "glass", "maps", "bridges", "salt", "clocks", "paper"]


def app(name: str) -> list[Json]:
    """Requests on one of our own catalogs."""
    tools = json.loads((ROOT / f"calibration/{name}.json").read_text())
    cases = [case for case in read_lines(ROOT / f"calibration/{name}.jsonl") if case.get("name") and "user" in case]
    return [saying(case["user"], tools=tools) for case in cases]


def cached_share(timed: Timed) -> float:
    usage = timed.body["usage"]
    return float(usage["prompt_tokens_details"]["cached_tokens"] / usage["prompt_tokens"])


def apps_in_turn(server: Running) -> None:
    rounds = [[server.post(app(name)[at]) for name in APPS] for at in range(3)]
    warm = [timed for later in rounds[1:] for timed in later]
    cold = mean(timed.seconds for timed in rounds[0])
    after = mean(timed.seconds for timed in warm)
    least = min(map(cached_share, warm))
    print(f"three apps in turn: {cold:.1f} s cold, {after:.1f} s after; {least:.0%} or more cached")


def clients(server: Running) -> None:
    essays = [saying(f"Write about {topic}.", max_tokens=32) for topic in TOPICS]
    calls = [request for at in range(4, 10) for request in (app(name)[at] for name in APPS)]
    for name, requests in (("chat", essays), ("tool calls", calls)):
        rates = []
        for count, share in ((1, requests[::2]), (4, requests[1::2])):
            start = time.perf_counter()
            with ThreadPoolExecutor(count) as pool:
                replies = list(pool.map(server.post, share))
            # The two halves are different requests, so they are compared by the tokens that they took.
            rates.append(
                sum(timed.body["groundfloor"]["work"]["tokens"] for timed in replies) / (time.perf_counter() - start)
            )
        print(f"four clients, {name}: {rates[1] / rates[0]:.1f} times the throughput of one")
    with ThreadPoolExecutor(1) as pool:
        long = pool.submit(
            server.post, saying("Summarize:\n" + (ROOT / "LICENSE-APACHE").read_text()[:8000], max_tokens=8)
        )
        time.sleep(0.5)
        short = server.post(saying("Name one colour.", max_tokens=4))
        print(f"beside a request of {long.result().seconds:.1f} s, a short one takes {short.seconds:.1f} s")


def catalogs(server: Running) -> None:
    entries = suites.crowd("test", 0)
    others = [function for entry in bfcl.mixed(["multiple"], "all", 0) for function in entry["function"]]
    others += [
        function
        for entry in bfcl.load("live_multiple", "all") + bfcl.load("simple_python", "all")
        for function in entry["function"]
    ]
    named = {tool["function"]["name"]: tool for tool in reversed(bfcl.as_tools(entries[0]["function"] + others))}
    wanted = [next(iter(entry["ground_truth"][0])).replace(".", "_") for entry in entries[:9]]
    names = [*wanted, *(name for name in sorted(named, key=lambda name: name[::-1]) if name not in wanted)]
    rows: dict[int, list[Timed]] = {100: [], 1000: []}
    for entry in entries[:9]:
        for size, timings in rows.items():
            timings.append(
                server.post({"messages": entry["question"][0], "tools": [named[name] for name in names[:size]]})
            )
    for size, timings in rows.items():
        chosen = [
            (timed.body["choices"][0]["message"].get("tool_calls") or [{"function": {}}])[0]["function"].get("name")
            for timed in timings
        ]
        right = sum(name == due for name, due in zip(chosen, wanted, strict=True))
        warm = timings[1:]
        print(
            f"{len(names[:size])} tools: first {timings[0].seconds:.1f} s, then {mean(t.seconds for t in warm):.2f} s;",
            end=" ",
        )
        print(f"right tool {right}/{len(wanted)}; {outside(warm)}")


def outside(timings: list[Timed]) -> str:
    spent = [1000 * timed.seconds - timed.body["groundfloor"]["timings"]["model_ms"] for timed in timings]
    share = sum(spent) / sum(1000 * timed.seconds for timed in timings)
    return f"outside the models {median(spent):.0f} ms, {share:.1%} of the time"


def real_catalog(server: Running, folder: Path) -> None:
    tools = json.loads((folder / "github.json").read_text())
    cases = [case for case in read_lines(folder / "cases.jsonl") if case["catalog"] == "github"]
    print(
        f"{len(tools)} tools of GitHub: {outside([server.post(saying(c['user'], tools=tools)) for c in cases[:4]][1:])}"
    )


def ask() -> float:
    start = time.perf_counter()
    run("sh", "-c", '"$0" ask "Name one colour in one word." </dev/null', groundfloor())
    return time.perf_counter() - start


def main() -> None:
    run(groundfloor(), "pull")
    models = Path(run(groundfloor(), "models", "path").strip()).parent
    # A store of its own, so that no earlier run's cache is found.
    with tempfile.TemporaryDirectory() as home:
        Path(home, "models").symlink_to(models)
        os.environ["GROUNDFLOOR_HOME"] = home
        start = time.perf_counter()
        with started(serve("--window", 4096), "load") as server:
            print(f"start-up: {time.perf_counter() - start:.1f} s")
            apps_in_turn(server)
            warm = server.post(app(APPS[0])[3]).seconds
            clients(server)
            catalogs(server)
            if folder := os.environ.get("BENCH_CATALOGS"):
                real_catalog(server, Path(folder))
            print(f"ask, beside a server: {ask():.1f} s")
            time.sleep(1)
            cpu = server.cpu_seconds()
            time.sleep(4)
            print(f"idle for 4 s: {server.cpu_seconds() - cpu:.2f} s of CPU; peak {server.peak_bytes() / 1e9:.1f} GB")
        with started(serve("--window", 4096), "load") as server:
            print(f"after a restart: {server.post(app(APPS[0])[3]).seconds:.1f} s, against {warm:.1f} s warm")
        print(f"ask, alone: {ask():.1f} s")


if __name__ == "__main__":
    main()
