"""Every labelled call is to a tool of its catalog, and valid under that tool's schema."""

import json
from pathlib import Path

import jsonschema
import pytest

FOLDER = Path(__file__).parent


@pytest.mark.parametrize("name", sorted(path.stem for path in (FOLDER / "catalogs").glob("*.json")))
def test_calls_fit_their_schemas(name):
    tools = json.loads((FOLDER / "catalogs" / f"{name}.json").read_text())
    validators = {tool["name"]: jsonschema.Draft202012Validator(tool["inputSchema"]) for tool in tools}
    lines = (FOLDER / "conversations" / f"{name}.jsonl").read_text().splitlines()
    messages = [message for line in lines for message in json.loads(line)["messages"]]
    calls = [call for message in messages if message.get("weight") != 0 for call in message.get("tool_calls", [])]
    assert calls
    for call in calls:
        validators[call["function"]["name"]].validate(json.loads(call["function"]["arguments"]))
