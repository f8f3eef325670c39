#!/usr/bin/env python3
"""Runs BFCL's multi-turn tasks against an OpenAI-compatible server, and writes a run file for `gate report`."""

import argparse
import os
import sys
from pathlib import Path

import bfcl
from client import Client
from common import Json
from run_file import RunFile, fingerprint

MAX_STEPS = 12


def tasks(split: str, seed: int, only: str | None) -> list[Json]:
    entries = bfcl.mixed(["multi_turn_base"], split, seed)
    return [task for task in entries if not only or task["involved_classes"] == [only]]


def failure_of(result: Json, turn: int) -> Json | None:
    """The checker's complaint as one of the gate's failures."""
    if result["valid"]:
        return None
    details = result.get("details", {})
    if differences := details.get("differences"):
        kind = "wrong_state"
        detail = "; ".join(f"{name} is {d['model']}, not {d['ground_truth']}" for name, d in differences.items())
    elif missing := details.get("missing_items"):
        kind, detail = "wrong_state", f"no call gave the result {missing[0]}"
    else:
        kind, detail = "no_call", "nothing is called"
    return {"kind": kind, "detail": f"turn {turn}: {detail}"}


def describe(call: bfcl.Call) -> str:
    name, arguments = call
    shown = "malformed" if arguments is None else ", ".join(f"{key}={value!r}" for key, value in arguments.items())
    return f"{name}({shown})"


def by_turn(turns: list[list[str]]) -> str:
    return "\n".join(f"{number}. " + "\n   ".join(lines or ["(nothing)"]) for number, lines in enumerate(turns, 1))


def fingerprint_of(task: Json) -> Json:
    request = [task["question"], task["initial_config"], bfcl.task_tools(task)]
    return {"request": fingerprint(request), "expected": fingerprint(task["ground_truth"])}


def play(task: Json, client: Client, suite: str = "multi_turn") -> Json:
    """Plays a task up to its first failed turn, since nothing after that can change the verdict."""
    world, tools = bfcl.World(task), bfcl.task_tools(task)
    messages: list[Json] = []
    exchanges: list[Json] = []
    transcript: list[list[str]] = []
    failure = None
    for number, question in enumerate(task["question"], 1):
        messages += question
        world.begin_turn()
        transcript.append([])
        for _ in range(MAX_STEPS):
            message, exchange = client.ask(messages, tools)
            exchanges.append(exchange | {"turn": number})
            if message is None:
                kind = "overflow" if "overflow" in exchange else "error"
                failure = {"kind": kind, "detail": f"turn {number}: {exchange[kind]}"}
                break
            messages.append(message)
            calls = bfcl.calls_of(message)
            transcript[-1] += map(describe, calls)
            if not calls:
                transcript[-1].append(f"says: {message.get('content') or ''}")
                break
            for call, result in zip(message["tool_calls"], world.step(calls), strict=True):
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        if failure := failure or failure_of(world.check(), number):
            break
    return {
        "suite": suite,
        "id": task["id"],
        "group": "+".join(task["involved_classes"]),
        "failure": failure,
        "request": by_turn([[message["content"] for message in question] for question in task["question"]]),
        "expected": by_turn(task["ground_truth"]),
        "actual": by_turn(transcript),
        "fingerprint": fingerprint_of(task),
        "exchanges": exchanges,
    }


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", required=True, help="the API's base, such as http://127.0.0.1:8765/v1")
    parser.add_argument("--out", required=True, type=Path, help="the run file; an unfinished one is resumed")
    parser.add_argument("--model", default="auto")
    parser.add_argument("--key-env", metavar="VARIABLE", help="the environment variable that holds the key")
    parser.add_argument("--label", help="runs with one label share a column of the report (default: the model)")
    parser.add_argument("--suite", default="multi_turn", help="the tasks' name in the report")
    parser.add_argument("--note", action="append", default=[], metavar="NAME=VALUE", help="a setting to record")
    parser.add_argument("--pid", type=int, help="a local server's process, for CPU time and memory")
    parser.add_argument("--timeout", type=float, default=1800, help="seconds to wait for one reply")
    parser.add_argument("--only", metavar="API", help="only tasks of this one API, such as VehicleControlAPI")
    parser.add_argument("--ids", help="these tasks, with commas, whatever their split")
    parser.add_argument("-n", type=int, help="the first so many tasks")
    parser.add_argument("--split", choices=bfcl.SPLITS, default="dev")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.key_env and not os.environ.get(args.key_env):
        parser.error(f"the environment variable {args.key_env} holds no key")
    if not all("=" in note for note in args.note):
        parser.error("write a note as NAME=VALUE")
    return args


def choose(args: argparse.Namespace) -> list[Json]:
    chosen = tasks("all" if args.ids else args.split, args.seed, args.only)
    if args.ids:
        by_id, ids = {task["id"]: task for task in chosen}, args.ids.split(",")
        if unknown := [name for name in ids if name not in by_id]:
            raise SystemExit(f"no such task: {', '.join(unknown)}")
        chosen = [by_id[name] for name in ids]
    if not chosen[: args.n]:
        raise SystemExit("the selection leaves no task")
    return chosen[: args.n]


def main() -> None:
    args = options()
    chosen = choose(args)
    client = Client(args.url, args.model, os.environ.get(args.key_env or ""), args.pid, args.timeout)
    settings = {"url": client.url, "model": args.model} | dict(note.split("=", 1) for note in args.note)
    out = RunFile(args.out, args.label or args.model, settings)
    for task in chosen:
        if task["id"] in out.rows and out.rows[task["id"]]["fingerprint"] != fingerprint_of(task):
            raise SystemExit(f"{args.out}: cannot resume: the task {task['id']} has changed")
    for done, task in enumerate(chosen, 1):
        if task["id"] not in out.rows:
            out.append(play(task, client, args.suite))
        failure = out.rows[task["id"]]["failure"]
        print(f"[{done}/{len(chosen)}] {task['id']}: {failure['kind'] if failure else 'passed'}", file=sys.stderr)
    print(f"{sum(not out.rows[task['id']]['failure'] for task in chosen)} of {len(chosen)} tasks passed")


if __name__ == "__main__":
    main()
