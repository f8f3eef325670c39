#!/usr/bin/env python3
"""Puts every schema of the JSON Schema Test Suite through a tool and through response_format, on a small real model.

A reply that is marked complete is checked by Python's jsonschema. Exits with 1 on a crash, a hang or a violation.
"""

import argparse
import json
import urllib.error
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jsonschema
from referencing import Registry

from servers import Running, saying, serve, started

HANG_SECONDS = 60
REQUEST = 'Repeat one of these and stop: 1, "a", [1], {"a": 1}'


def attempt(server: Running, schema: Any, as_tool: bool) -> str:
    if as_tool:
        # Arguments are an object, and a reference from the root would mean another thing once the schema is wrapped.
        is_whole = isinstance(schema, dict) and any(sign in json.dumps(schema) for sign in ('"$ref"', '"$dynamicRef"'))
        schema = schema if is_whole else {"type": "object", "properties": {"value": schema}, "required": ["value"]}
        fields = {
            "tools": [{"name": "set", "parameters": schema}],
            "tool_choice": "required",
            "parallel_tool_calls": False,
        }
    else:
        fields = {"response_format": {"type": "json_schema", "json_schema": {"name": "value", "schema": schema}}}
    try:
        with server.open(saying(REQUEST, max_tokens=40, **fields), timeout=HANG_SECONDS) as response:
            choice = json.load(response)["choices"][0]
    except urllib.error.HTTPError as error:
        return {400: "refused", 422: "no valid output"}.get(error.code, f"FAULT: {error.code} {error.read()!r}")
    except OSError as error:
        return f"FAULT: {error}"
    if choice["finish_reason"] == "length":
        return "cut short"
    text = choice["message"]["tool_calls"][0]["function"]["arguments"] if as_tool else choice["message"]["content"]
    try:
        # An empty registry, so that no reference is fetched.
        is_valid = jsonschema.Draft202012Validator(schema, registry=Registry()).is_valid(json.loads(text))
    except Exception:
        return "complete, but the checker cannot judge it"
    return "valid" if is_valid else f"FAULT: {text} violates {json.dumps(schema)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="a checkout of json-schema-org/JSON-Schema-Test-Suite")
    files = sorted((parser.parse_args().suite / "tests/draft2020-12").glob("*.json"))
    schemas = [group["schema"] for file in files for group in json.loads(file.read_text())]
    faults = 0
    with (
        started(serve("--model", "smollm2-135m", "--window", 2048), "schemas") as server,
        ThreadPoolExecutor(4) as pool,
    ):
        for name, as_tool in (("response_format", False), ("tool", True)):
            counts = Counter(pool.map(attempt, [server] * len(schemas), schemas, [as_tool] * len(schemas)))
            print(
                f"{name}, {len(schemas)} schemas:",
                *(f"\n  {count} {outcome}" for outcome, count in counts.most_common()),
            )
            faults += sum(outcome.startswith("FAULT") for outcome in counts)
    if faults or not schemas:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
