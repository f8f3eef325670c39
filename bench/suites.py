#!/usr/bin/env python3
"""Writes a benchmark suite as a case file for `groundfloor gate`."""

import argparse
import random
import re
from pathlib import Path

import bfcl
import steps
from common import Json, read_lines, write_lines

SINGLE = ["simple_python", "multiple", "live_simple", "live_multiple", "parallel", "parallel_multiple"]
CROWD_TOOLS = 128
SUITES = ["single", "abstain", "crowd", "steps", "mcp"]


def single(split: str, seed: int) -> list[Json]:
    """One request with its own few tools."""
    return bfcl.mixed(SINGLE, split, seed)


def abstain(split: str, seed: int) -> list[Json]:
    """No tool on offer serves the request."""
    return bfcl.mixed(["irrelevance", "live_irrelevance"], split, seed)


def crowd(split: str, seed: int) -> list[Json]:
    """One catalog of unlike tools for every request: far more than a window holds."""

    def stems(function: Json) -> set[str]:
        return {word[:5] for word in re.findall(r"[a-z]{4,}", f"{function['name']} {function['description']}".lower())}

    def unlike(a: Json, b: Json) -> bool:
        return a["name"] != b["name"] and len(stems(a) & stems(b)) < 0.3 * len(stems(a) | stems(b))

    kept: list[Json] = []
    for entry in bfcl.mixed(["simple_python"], split, seed):
        if len(kept) < CROWD_TOOLS and all(unlike(entry["function"][0], other["function"][0]) for other in kept):
            kept.append(entry)
    catalog = sorted((entry["function"][0] for entry in kept), key=lambda function: function["name"])
    return [entry | {"function": catalog} for entry in kept]


def mcp(catalogs: Path, n: int, seed: int) -> list[Json]:
    """The folder's cases.jsonl. The first `n` come a catalog at a time, as one app would send them."""
    cases = read_lines(catalogs / "cases.jsonl")
    random.Random(seed).shuffle(cases)
    ordered = sorted(cases[:n], key=lambda case: case["catalog"]) + cases[n:]
    return [case | {"catalog": str(catalogs.resolve() / case["catalog"])} for case in ordered]


def write_bfcl(path: Path, entries: list[Json]) -> None:
    """In BFCL's own layout, with the answers beside the questions."""
    write_lines(path, ({key: entry[key] for key in ("id", "question", "function")} for entry in entries))
    answers = ({key: entry[key] for key in ("id", "ground_truth")} for entry in entries if entry["ground_truth"])
    write_lines(path.parent / "possible_answer" / path.name, answers)


def write(suite: str, folder: Path, n: int, split: str, seed: int, catalogs: Path | None) -> Path:
    path = folder / f"{suite}.jsonl"
    if suite == "steps":
        write_lines(path, steps.cases(split, seed, n))
    elif suite != "mcp":
        write_bfcl(path, {"single": single, "abstain": abstain, "crowd": crowd}[suite](split, seed)[:n])
    elif catalogs:
        write_lines(path, mcp(catalogs, n, seed))
    else:
        raise SystemExit("the mcp suite needs --catalogs")
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("folder", type=Path, help="where SUITE.jsonl and its answers go")
    parser.add_argument("-n", type=int, default=60, help="how many cases")
    parser.add_argument("--split", choices=bfcl.SPLITS, default="dev")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--catalogs", type=Path, help="mcp: a folder of catalogs with their cases.jsonl")
    args = parser.parse_args()
    print(write(args.suite, args.folder, args.n, args.split, args.seed, args.catalogs))


if __name__ == "__main__":
    main()
