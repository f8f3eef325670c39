#!/usr/bin/env python3
"""Shows whether the gate's verdicts on recorded replies equal an outside judge's. Exits with 1 if any differs.

For BFCL cases the judge is BFCL's own checker. For other cases it is the `pass` field of a log's lines.
Flags that are not listed here, such as --strict, go to the gate.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import bfcl
from common import Json, groundfloor, read_lines


class Verdicts(NamedTuple):
    id: str
    gate: bool
    judge: bool


def recorded_calls(line: Json) -> list[bfcl.Call] | None:
    """The calls in a line of a run file or a log, or None if its request failed."""
    if "exchanges" in line:
        reply = line["exchanges"][0].get("reply")
        return [bfcl.parse_call(call["name"], call["arguments"]) for call in reply["calls"]] if reply else None
    return None if "error" in line else bfcl.calls_of(line["replies"][0])


def outside_verdict(entry: Json | None, line: Json) -> bool:
    if entry:
        calls = recorded_calls(line)
        return calls is not None and bfcl.official_verdict(entry, calls)
    if "pass" not in line:
        raise SystemExit(f"{line['id']} is no BFCL case and its line has no `pass`, so there is nothing to compare")
    return bool(line["pass"])


def compare(cases: Path, replies: Path, flags: Sequence[str] = ()) -> list[Verdicts]:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "run.jsonl")
        command = [groundfloor(), "gate", str(cases), "--replay", str(replies), "--out", str(out), *flags]
        if subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode:
            raise SystemExit("the gate could not replay the replies")
        rows = read_lines(out)[1:]
    entries = {entry["id"]: entry for entry in bfcl.with_answers(cases) if "question" in entry}
    lines = {line["id"]: line for line in read_lines(replies) if "id" in line}
    return [
        Verdicts(row["id"], row["failure"] is None, outside_verdict(entries.get(row["id"]), lines[row["id"]]))
        for row in rows
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("cases", type=Path)
    parser.add_argument("replies", type=Path, nargs="+", help="run files or logs")
    args, flags = parser.parse_known_args()
    all_agree = True
    for replies in args.replies:
        verdicts = compare(args.cases, replies, flags)
        differing = [verdict for verdict in verdicts if verdict.gate != verdict.judge]
        agreeing, passing = len(verdicts) - len(differing), sum(verdict.judge for verdict in verdicts)
        print(f"{replies}: {agreeing} of {len(verdicts)} verdicts agree; the outside judge passes {passing}")
        for verdict in differing:
            print(f"  {verdict}")
        all_agree &= not differing
    raise SystemExit(0 if all_agree else 1)


if __name__ == "__main__":
    main()
