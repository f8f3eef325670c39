#!/usr/bin/env python3
"""Times groundfloor and the peer. Each request goes to both in turn, so a busy machine slows both alike."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import mean, median

import bfcl
import peer
import suites
from common import ROOT, Json, groundfloor, read_lines, write_lines
from servers import LOGS, Running, Timed, run, saying, serve, started

# Each work's default size, the peer's window, and its flash attention: on reads prompts faster, and off decodes
# faster in a long context.
WORKS = {
    "prompt": (4, 4096, "on"),
    "busy": (2, 4096, "on"),
    "single": (12, 4096, "on"),
    "json": (6, 4096, "on"),
    "chat": (3, 4096, "on"),
    "steps": (16, 8192, "off"),
    "mcp": (12, 8192, "off"),
    "planner": (12, 8192, "off"),
    "crowd": (2, 32768, "on"),
}
SMALL_CATALOG_BYTES = 25_000
QUESTIONS = ["Why is the sea salty?", "How does a zip work?", "Explain compound interest.", "Why do leaves fall?"]

Pair = tuple[Running, Running]
Rows = list[list[Timed]]


def report(name: str, rows: Rows, average: Callable[[list[float]], float], of: int) -> None:
    if not rows:
        print(f"| {name} | 0 of {of} | | | | |")
        return
    ours, theirs = (average([row[side].seconds for row in rows]) for side in (0, 1))
    cpu = sum(row[0].cpu_seconds for row in rows) / sum(row[1].cpu_seconds for row in rows)
    print(
        f"| {name} | {len(rows)} of {of} | {ours:.2f} s | {theirs:.2f} s | {theirs / ours:.1f} | {cpu:.0%} |",
        flush=True,
    )


def request_of(case: Json) -> Json:
    if "question" in case:
        return {"messages": case["question"][0], "tools": bfcl.as_tools(case["function"])}
    if "catalog" not in case:
        return {"messages": case["messages"], "tools": case["tools"]}
    listed = json.loads(Path(case["catalog"]).with_suffix(".json").read_text())
    return saying(case["user"], tools=[{"type": "function", "function": tool["function"]} for tool in listed])


def suite(name: str, n: int, servers: Pair) -> None:
    folder, catalogs = LOGS / "speed", os.environ.get("BENCH_CATALOGS")
    path = suites.write(name, folder, 60 if name == "mcp" else n, "test", 0, Path(catalogs) if catalogs else None)
    cases = read_lines(path)
    if name == "mcp":
        small = [case for case in cases if len(json.dumps(request_of(case))) < SMALL_CATALOG_BYTES]
        cases = [case for case in small if case["expect"] == "call"][:n]
    requests = [request_of(case) | {"parallel_tool_calls": True} for case in cases]
    rows = [[server.post(request) for server in servers] for request in requests]
    right = {case["id"] for case in cases}
    for side in (0, 1):
        replies = [[row[side].body["choices"][0]["message"]] for row in rows]
        write_lines(folder / "log", ({"id": c["id"], "replies": r} for c, r in zip(cases, replies, strict=True)))
        verdicts = json.loads(run(groundfloor(), "gate", path, "--replay", folder / "log", "--json", "-"))
        right -= {case["id"] for case in verdicts["runs"][0]["suites"][0]["cases"] if case["failure"]}
    warm = [at for at in range(1, len(rows)) if requests[at]["tools"] == requests[at - 1]["tools"]]
    counted = list(range(len(rows))) if name == "single" else warm
    average = mean if name == "single" else median
    if name == "crowd":
        report("crowd, first", rows[:1], mean, 1)
    else:
        report(f"{name}, both right", [rows[at] for at in counted if cases[at]["id"] in right], average, len(counted))
    report(f"{name}, right or wrong", [rows[at] for at in counted], average, len(counted))


def planner(n: int, servers: Pair) -> None:
    folder = Path(os.environ["BENCH_JUDGMENT"])
    system = (folder / "system-prompt.txt").read_text().strip()
    actions, schema = (json.loads((folder / name).read_text()) for name in ("actions.json", "response.schema.json"))
    everything = read_lines(folder / "cases.jsonl")
    rows, right = [], []
    for case in everything[:: len(everything) // n][: n + 1]:
        screen = ["on-screen elements:", *case["elements"], ""] if case["elements"] else []
        user = "\n".join([*screen, f"user said: {case['user']}"])
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        shape = {"type": "json_schema", "json_schema": {"name": "plan", "schema": schema}}
        plan = {"actions": actions, "system": system, "utterance": case["user"], "elements": case["elements"]}
        ours, theirs = servers[0].post(plan, "plan"), servers[1].post({"messages": messages, "response_format": shape})
        rows.append([ours, theirs])
        their_plan = theirs.body["choices"][0]["message"]["content"]
        right.append(ours.body["plan"]["intent"] == case["intent"] and f'"{case["intent"]}"' in their_plan)
    report(
        "planner, both right", [row for row, ok in zip(rows[1:], right[1:], strict=True) if ok], median, len(rows) - 1
    )
    report("planner, right or wrong", rows[1:], median, len(rows) - 1)


def extraction(n: int, servers: Pair) -> None:
    data = json.loads((ROOT / "bench/extraction.json").read_text())
    shape = {"type": "json_schema", "json_schema": {"name": "booking", "schema": data["schema"]}}
    rows = []
    for case in data["cases"][:n]:
        row = [
            server.post(saying(f"Extract the booking as JSON.\n\n{case['text']}", response_format=shape))
            for server in servers
        ]
        answers = [timed.body["choices"][0]["message"]["content"] for timed in row]
        rows += [row] if all(part in answer for part in case["holds"] for answer in answers) else []
    report("json, both right", rows, mean, n)


def chat(n: int, servers: Pair) -> None:
    def stream(server: Running, body: Json) -> list[Timed]:
        """The time to the first token, and that of each later one."""
        cpu, start, times = server.cpu_seconds(), time.perf_counter(), []
        with server.open(body | {"stream": True, "temperature": 0, "max_tokens": 32}) as response:
            for line in response:
                if line.startswith(b"data: {") and json.loads(line[6:])["choices"][0]["delta"].get("content"):
                    times.append(time.perf_counter())
        cpu = server.cpu_seconds() - cpu
        times = times or [time.perf_counter()]
        return [Timed({}, times[0] - start, cpu), Timed({}, (times[-1] - times[0]) / max(len(times) - 1, 1), cpu)]

    tools = json.loads((ROOT / "examples/tools.json").read_text())
    for name, fields in (("chat", {}), ("chat with tools", {"tools": tools})):
        rows = [[stream(server, saying(text, **fields)) for server in servers] for text in QUESTIONS[: n + 1]][1:]
        for part, label in enumerate(("first token", "each later token")):
            report(f"{name}, {label}", [[side[part] for side in row] for row in rows], median, len(rows))


def prompt(n: int, servers: Pair) -> None:
    """Reads new text of about 700 tokens, and writes one token."""
    words = (ROOT / "LICENSE-APACHE").read_text().split()
    texts = [f"{number}. {' '.join(words[40 * number :][:560])}" for number in range(n + 1)]
    rows = [[server.post(saying(text, max_tokens=1)) for server in servers] for text in texts][1:]
    report("reading a prompt", rows, mean, n)
    read = sum(row[0].body["usage"]["prompt_tokens"] for row in rows)
    read -= sum(row[0].body["usage"]["prompt_tokens_details"]["cached_tokens"] for row in rows)
    ours, theirs = (read / sum(row[side].seconds for row in rows) for side in (0, 1))
    print(f"tokens a second: {ours:.0f} against {theirs:.0f}")


def busy(n: int, servers: Pair) -> None:
    """The share of its speed that each server keeps while another program takes one core."""
    words = (ROOT / "LICENSE-APACHE").read_text().split()

    def seconds(server: Running, first: int) -> float:
        texts = (f"{number}. Explain at length: {' '.join(words[:100])}" for number in range(first, first + n))
        return sum(server.post(saying(text, max_tokens=24)).seconds for text in texts)

    for name, server in zip(("groundfloor", "peer"), servers, strict=True):
        server.post(saying("Hello", max_tokens=1))
        alone = seconds(server, 100)
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other_program:
            try:
                beside = seconds(server, 200)
            finally:
                other_program.kill()
        print(f"{name} keeps {alone / beside:.0%} of its speed beside a busy program", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="+", help=f"each NAME or NAME=N, among {', '.join(WORKS)}")
    parser.add_argument("--flash-attention", choices=["on", "off"], help="the peer's, for every work")
    parser.add_argument("--model", default="smollm3-3b", help="as groundfloor's flag takes it")
    parser.add_argument("--only-avx2", action="store_true", help="on a CPU with AVX-512; see docs/results.md")
    args = parser.parse_args()
    run(groundfloor(), "pull", args.model)
    gguf, threads = Path(run(groundfloor(), "models", "path", args.model).strip()), os.cpu_count() or 1
    if args.only_avx2:
        os.environ["GROUNDFLOOR_KERNELS"] = "avx2"
    # With no cache on disk, the first request on a catalog is as cold as it can be.
    (LOGS / "speed").mkdir(parents=True, exist_ok=True)
    (config := LOGS / "speed/config.toml").write_text("disk_cache_mib = 0\nwindow = 4096\n")
    print("| work | cases | groundfloor | peer | ratio | our CPU time, of the peer's |")
    with started(serve("--config", config, "--model", args.model), "speed") as ours:
        for name, _, size in (work.partition("=") for work in args.works):
            default, window, flash_attention = WORKS[name]
            command = peer.command(gguf, window, threads, args.flash_attention or flash_attention)
            with started([*(peer.with_only_avx2() if args.only_avx2 else []), *command], "peer") as theirs:
                own = {"prompt": prompt, "busy": busy, "planner": planner, "json": extraction, "chat": chat}.get(name)
                n, servers = int(size or default), (ours, theirs)
                own(n, servers) if own else suite(name, n, servers)
                print(f"peak memory: {ours.peak_bytes() / 1e9:.1f} GB against {theirs.peak_bytes() / 1e9:.1f} GB")


if __name__ == "__main__":
    main()
