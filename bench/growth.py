#!/usr/bin/env python3
"""Time and memory of a first request at a usual size and at ten times that, each on a fresh server."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from common import Json
from servers import saying, serve, started


def tool(number: int, properties: Json) -> Json:
    return {"name": f"set_{number}", "description": f"Sets dial {number}.", "parameters": {"properties": properties}}


def calling(tools: list[Json]) -> Json:
    return saying("Set dial 7 to 3.", tools=tools, max_tokens=1)


SHAPES: dict[str, tuple[int, Callable[[int], Json]]] = {
    "tools": (120, lambda n: calling([tool(at, {"level": {"type": "integer"}}) for at in range(n)])),
    "properties": (20, lambda n: calling([tool(7, {f"p{at}": {"type": "integer"} for at in range(n)})])),
    "enum values": (200, lambda n: calling([tool(7, {"level": {"enum": [f"v{at}" for at in range(n)]}})])),
    "messages": (10, lambda n: {"messages": [{"role": "user", "content": "Hello."}] * n, "max_tokens": 1}),
    "words": (150, lambda n: saying("tide " * n, max_tokens=1)),
}


def main() -> None:
    print("| input | sizes | CPU seconds | MB added |")
    with tempfile.TemporaryDirectory() as folder:
        (config := Path(folder, "config.toml")).write_text('model = "smollm2-135m"\ndisk_cache_mib = 0\n')
        for name, (usual, request) in SHAPES.items():
            seconds, added = [], []
            for size in (usual, 10 * usual):
                with started(serve("--config", config), "growth") as server:
                    before = server.peak_bytes()
                    seconds.append(f"{server.post(request(size)).cpu_seconds:.2f}")
                    added.append(str((server.peak_bytes() - before) // 10**6))
            print(f"| {name} | {usual}, {10 * usual} | {', '.join(seconds)} | {', '.join(added)} |", flush=True)


if __name__ == "__main__":
    main()
