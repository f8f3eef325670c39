#!/usr/bin/env python3
"""A real ladder: SmolLM2-1.7B as the floor, and the default model above it on llama-server. Takes bench/run's flags."""

import os
import sys
from pathlib import Path

import peer
from common import ROOT, groundfloor
from servers import LOGS, run, started

TIERS = """
[[tier]]
name = "floor"
api = "embedded"

[[tier]]
name = "above"
api = "openai"
model = "any"
url = "http://127.0.0.1:{port}/v1"
"""


def main() -> None:
    run(groundfloor(), "pull")
    gguf = Path(run(groundfloor(), "models", "path").strip())
    with started(peer.command(gguf, 4096, os.cpu_count() or 1, "on"), "peer") as above:
        (config := LOGS / "ladder.toml").write_text(TIERS.format(port=above.port))
        flags = ["--systems=grounded", "--model=smollm2-1.7b", f"--flag=--config={config}", *sys.argv[1:]]
        print(run(sys.executable, ROOT / "bench/figures.py", *flags))


if __name__ == "__main__":
    main()
