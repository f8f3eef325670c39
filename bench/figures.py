"""Rebuilds the published figures: each system in turn serves the same weights, and is put the same cases.

Results are kept as they come, so the same command resumes, and a larger N only adds cases. The report covers every
result in the folder, whichever command made it.
"""

import argparse
import hashlib
import mmap
import os
import signal
import sys
from pathlib import Path

import bfcl
import multi_turn
import peer
import suites
from common import TARGET, groundfloor, read_lines
from servers import run, serving

SYSTEMS = ["grounded", "full", "compact", "native", "peer"]
PUBLISHED_SYSTEMS = "grounded,full,compact,peer"
SIZES = {"single": 60, "abstain": 40, "crowd": 40, "steps": 100, "mcp": 60, "vehicle": 8, "agent": 10}
# The suites of whole multi-turn tasks, each with the one API that it keeps to.
TASKS = {"vehicle": "VehicleControlAPI", "agent": None}
# "Unlock the doors": the task that the results page follows call by call.
SHOWCASE = "multi_turn_base_50"


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("--systems", default=PUBLISHED_SYSTEMS, help=f"with commas, among {', '.join(SYSTEMS)}")
    parser.add_argument("--suites", help=f"with commas, each NAME or NAME=N (default sizes: {SIZES})")
    parser.add_argument("-n", type=int, help="at most so many cases of any suite")
    parser.add_argument("--split", choices=bfcl.SPLITS, default="dev")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", help="a preset or a GGUF file (default: groundfloor's own)")
    catalogs = "a folder of MCP catalogs with their cases.jsonl, for the mcp suite (or BENCH_CATALOGS)"
    parser.add_argument("--catalogs", type=Path, default=os.environ.get("BENCH_CATALOGS") or None, help=catalogs)
    parser.add_argument("--flag", action="append", default=[], help="for groundfloor, as in --flag=--profile=apple")
    peer.add_options(parser)
    parser.add_argument("--port", type=int, default=18765)
    parser.add_argument("--out", type=Path, default=TARGET / "bench")
    parser.add_argument("--fresh", action="store_true", help="first discard the chosen systems' chosen suites")
    parser.add_argument("--report-only", action="store_true", help="run nothing")
    args = parser.parse_args()
    args.systems = args.systems.split(",")
    names = args.suites.split(",") if args.suites else [name for name in SIZES if name != "mcp" or args.catalogs]
    args.sizes = {}
    for name, _, size in (name.partition("=") for name in names):
        if name not in SIZES or (size and not size.isdigit()):
            parser.error(f"a suite is NAME or NAME=N, with NAME among {', '.join(SIZES)}")
        args.sizes[name] = min(int(size or SIZES[name]), args.n or sys.maxsize)
    if not set(args.systems) <= set(SYSTEMS):
        parser.error(f"the systems are {', '.join(SYSTEMS)}")
    return args


class Bench:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.binary = groundfloor(("release",))
        self.model = [args.model] if args.model else []

    def run_file(self, system: str, suite: str) -> Path:
        return Path(self.args.out, "runs", f"{system}-{suite}.jsonl")

    def measure(self) -> None:
        args = self.args
        (args.out / "runs").mkdir(parents=True, exist_ok=True)
        commands = {suite: self.suite_command(suite, n) for suite, n in args.sizes.items()}
        run(self.binary, "pull", *self.model)
        gguf = Path(run(self.binary, "models", "path", *self.model).strip())
        with gguf.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as weights:
            digest = hashlib.sha256(weights).hexdigest()[:12]
        for system in args.systems:
            notes = {"weights": f"{gguf.name} ({digest})", "window": args.window, "threads": args.threads}
            notes |= {"split": args.split, "seed": args.seed}
            notes |= {"flags": " ".join(args.flag)} if args.flag else {}
            if system == "peer":
                notes |= {"llama-cpp-python": peer.VERSION, "flash attention": args.flash_attention}
            flags = ["--url", f"http://127.0.0.1:{args.port}/v1", "--label", system]
            flags += [f"--note={name}={value}" for name, value in notes.items()]
            for suite, command in commands.items():
                out = self.run_file(system, suite)
                if args.fresh:
                    out.unlink(missing_ok=True)
                print(f"== {system}: {suite}", file=sys.stderr)
                # A server of its own, so that the suite's first turn is cold and its peak memory is its own.
                with serving(self.server_command(system, gguf), args.port, out.with_suffix(".log")) as pid:
                    run(*command, *flags, "--pid", pid, "--out", out)

    def server_command(self, system: str, gguf: Path) -> list[str]:
        args = self.args
        if system == "peer":
            return [*peer.command(gguf, args.window, args.threads, args.flash_attention), "--port", str(args.port)]
        flags = [f"--{name}={getattr(args, name)}" for name in ("port", "window", "threads")] + args.flag
        return [self.binary, "serve", f"--strategy={system}", *flags, *(f"--model={name}" for name in self.model)]

    def suite_command(self, suite: str, n: int) -> list[object]:
        args = self.args
        if suite in TASKS:
            ids = [task["id"] for task in multi_turn.tasks(args.split, args.seed, TASKS[suite])]
            if suite == "vehicle":
                ids = [SHOWCASE, *(name for name in ids if name != SHOWCASE)]
            return [sys.executable, multi_turn.__file__, "--suite", suite, "--ids", ",".join(ids[:n])]
        cases = suites.write(suite, args.out / "cases", n, args.split, args.seed, args.catalogs)
        rules = ["--strict", "--calls-only"] if suite == "mcp" else []
        return [self.binary, "gate", cases, "--limit", n, *rules]

    def report(self) -> None:
        out = self.args.out
        files = [path for system in SYSTEMS for suite in SIZES if (path := self.run_file(system, suite)).exists()]
        if not files:
            raise SystemExit(f"{out} holds no results")
        forms = ["--html", out / "report.html", "--json", out / "report.json", "--markdown", out / "results.md"]
        print(run(self.binary, "gate", "report", *files, *forms, "--failures", 0))
        with (out / "results.md").open("a", encoding="utf-8") as results:
            results.write(self.showcase())
        print(f"Wrote report.html, report.json and results.md in {out}")

    def showcase(self) -> str:
        files = {system: self.run_file(system, "vehicle") for system in SYSTEMS}
        rows = {s: row for s, f in files.items() if f.exists() for row in read_lines(f) if row.get("id") == SHOWCASE}
        if not rows:
            return ""
        blocks = [f"expected\n{next(iter(rows.values()))['expected']}"]
        for system, row in rows.items():
            blocks.append(f"{system}: {row['failure']['kind'] if row['failure'] else 'passed'}\n{row['actual']}")
        indented = "\n".join(f"    {line}".rstrip() for line in "\n\n".join(blocks).splitlines())
        return f"\n### `{SHOWCASE}`\n\n{indented}\n"


def main() -> None:
    # Ending by exception stops the server too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    bench = Bench(options())
    if not bench.args.report_only:
        bench.measure()
    bench.report()


if __name__ == "__main__":
    main()
