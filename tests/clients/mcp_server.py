"""A small MCP server over standard input and output, with tools that misbehave."""

import json
import os
import sys
import time
from pathlib import Path

READ_ONLY = ["peek", "huge", "hang", "die"]


def call(name: str) -> str:
    if name == "hang":
        time.sleep(60)
    if name == "die":
        sys.exit(1)
    if name == "touch":
        Path("touched").touch()
    return "word " * 200_000 if name == "huge" else f"{sys.argv[1]} has {sorted(os.environ)}"


for line in sys.stdin:
    request = json.loads(line)
    result: dict[str, object] = {}
    if request["method"] == "initialize":
        about = {"name": "test", "version": "1"}
        result = {
            "protocolVersion": request["params"]["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": about,
        }
    elif request["method"] == "tools/list":
        names = ["peek"] if sys.argv[1] == "second" else [*READ_ONLY, "touch"]
        result = {
            "tools": [
                {"name": n, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": n in READ_ONLY}}
                for n in names
            ]
        }
    elif request["method"] == "tools/call":
        result = {"content": [{"type": "text", "text": call(request["params"]["name"])}]}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
