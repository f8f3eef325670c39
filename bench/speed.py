#!/usr/bin/env python3
"""Times groundfloor and the peer on `single`. Each case goes to both in turn, so a busy machine slows both alike."""

import argparse
from pathlib import Path

import bfcl
import peer
import suites
from client import Client
from common import TARGET, groundfloor
from figures import run, serving


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", type=int, default=12)
    parser.add_argument("--port", type=int, default=18765, help="this one and the next are used")
    peer.add_options(parser)
    args = parser.parse_args()
    binary, ports, logs = groundfloor(("release",)), [args.port, args.port + 1], TARGET / "bench"
    logs.mkdir(parents=True, exist_ok=True)
    run(binary, "pull")
    gguf = Path(run(binary, "models", "path").strip())
    ours = [binary, "serve", f"--port={ports[0]}", f"--window={args.window}", f"--threads={args.threads}"]
    theirs = peer.command(gguf, ports[1], args.window, args.threads, args.flash_attention)
    totals = [0.0, 0.0]
    with serving(ours, ports[0], logs / "speed.log"), serving(theirs, ports[1], logs / "speed-peer.log"):
        clients = [Client(f"http://127.0.0.1:{port}/v1", "auto", None, None, 600) for port in ports]
        for entry in suites.single("test", 0)[: args.n]:
            replies = [client.ask(entry["question"][0], bfcl.as_tools(entry["function"])) for client in clients]
            if any(message is None for message, _ in replies):
                raise SystemExit(f"{entry['id']} got no reply: {replies}")
            totals = [total + exchange["seconds"] for total, (_, exchange) in zip(totals, replies, strict=True)]
    print(f"mean seconds: groundfloor {totals[0] / args.n:.2f}, peer {totals[1] / args.n:.2f}")
    print(f"ratio: {totals[1] / totals[0]:.2f}")


if __name__ == "__main__":
    main()
