#!/usr/bin/env python3
"""Writes gate cases from the conversations in training/: one for each of the assistant's replies."""

import argparse
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

TRAINING = Path(__file__).resolve().parent.parent / "training"
EXPECTED_WORDS = {
    "report": "no_call",
    "give_up": "no_call",
    "declined": "no_call",
    "answer": "answer",
    "chat": "answer",
    "ask": "ask",
    "refuse": "refuse",
    "confirm": "confirm",
}

Json = dict[str, Any]


def lookaheads(value: Any, said: str, key: str = "") -> Iterator[str]:
    """Patterns for what matters in a value. Free text that the writer composed may be worded in any way."""
    if isinstance(value, dict):
        for name, field in value.items():
            yield from lookaheads(field, said, name)
    elif isinstance(value, list):
        for item in value:
            yield from lookaheads(item, said, key)
    elif isinstance(value, str) and " " in value and value.lower() not in said:
        yield from (f"(?=.*{number})" for number in re.findall(r"\d+", value))
        yield f'(?=.*"{re.escape(key)}")' if key else ""
    else:
        written = value if isinstance(value, str) else json.dumps(value)
        yield f"(?=.*(?<![\\w.]){re.escape(written)}(?!\\w))".replace("\\ ", " ")


def keys_in(value: Any) -> set[str]:
    if isinstance(value, list):
        return {key for item in value for key in keys_in(item)}
    return {*value, *keys_in(list(value.values()))} if isinstance(value, dict) else set()


def acceptable(value: Any, said: str) -> list[Any]:
    is_plain = isinstance(value, bool | int | float) or value is None or value in ("", [])
    if is_plain:
        return [value]
    keys = "|".join(map(re.escape, sorted(keys_in(value))))
    no_other_key = f'(?!.*"(?!(?:{keys})")\\w+": )' if keys else ""
    return [value, {"$matches": f"(?s)^{no_other_key}{''.join(lookaheads(value, said))}"}]


def cases(name: str, conversation: Json) -> Iterator[Json]:
    history: list[Json] = []
    for message in conversation["messages"]:
        if message["role"] == "assistant" and message["kind"] != "mistake":
            case = {"id": f"{conversation['id']}.{len(history)}", "group": message["kind"], "family": name}
            yield case | {"catalog": name, "messages": list(history)} | expectation(message, history)
        history.append(
            {key: message[key] for key in ("role", "content", "tool_calls", "tool_call_id") if key in message}
        )


def expectation(reply: Json, history: list[Json]) -> Json:
    if not reply.get("tool_calls"):
        mentions = {"mentions": [key.split(".")[-1] for key in reply["missing"]]} if reply.get("missing") else {}
        return {"expect": EXPECTED_WORDS[reply["kind"]]} | mentions
    said = " ".join(message["content"] or "" for message in history if message["role"] != "assistant").lower()
    calls = []
    for call in reply["tool_calls"]:
        given = json.loads(call["function"]["arguments"])
        arguments = {key: acceptable(value, said) for key, value in given.items()}
        calls.append({"name": call["function"]["name"], "arguments": arguments})
    return {"expect": "call", "calls": calls}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the file of cases; its catalogs are written beside it")
    parser.add_argument("--every", type=int, default=1, help="take every Nth catalog")
    parser.add_argument("--first", type=int, default=0, help="the catalog to begin at")
    parser.add_argument("--replies", type=int, default=1000, help="stop a catalog once it has this many")
    args = parser.parse_args()
    args.out.parent.mkdir(parents=True, exist_ok=True)
    lines = []
    for path in sorted((TRAINING / "catalogs").glob("*.json"))[args.first :: args.every]:
        (args.out.parent / path.name).write_bytes(path.read_bytes())
        text = (TRAINING / "conversations" / f"{path.stem}.jsonl").read_text()
        conversations = [json.loads(line) for line in text.splitlines()]
        own: list[Json] = []
        # A stride, because a file's conversations run from the usual kinds to the rare ones.
        for conversation in conversations[::3] + conversations[1::3] + conversations[2::3]:
            if len(own) < args.replies:
                own += cases(path.stem, conversation)
        lines += [json.dumps(case, ensure_ascii=False) for case in own]
    args.out.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
