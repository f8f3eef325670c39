"""Each step of BFCL's multi-turn tasks as a gate case: given the right history, make a call that is due, or stop."""

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

import bfcl
from common import Json

# A task has one of these, and perhaps a lesser API beside it.
MAIN_APIS = ["GorillaFileSystem", "VehicleControlAPI", "TradingBot", "TravelAPI"]


def parse(source: str, signatures: dict[str, inspect.Signature]) -> tuple[str, Json]:
    call = ast.parse(source, mode="eval").body
    assert isinstance(call, ast.Call) and isinstance(call.func, ast.Name)
    placed = dict(zip(signatures[call.func.id].parameters, map(ast.literal_eval, call.args), strict=False))
    return call.func.id, placed | {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}


def acceptable(name: str, arguments: Json, signature: inspect.Signature, schema: Json) -> Json:
    """A due call. An argument at its default may be left out, and a list may come in any order."""
    listed: dict[str, list[Any]] = {}
    for key, parameter in signature.parameters.items():
        value = arguments.get(key, parameter.default)
        if key in schema["properties"] and value is not parameter.empty:
            listed[key] = [{"$unordered": value} if isinstance(value, list) else value]
            listed[key] += [None] if value is not None and value == parameter.default else []
    return {"name": name, "arguments": listed}


def of_task(task: Json) -> Iterator[Json]:
    world, tools = bfcl.World(task), bfcl.task_tools(task)
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
    family = next((api for api in MAIN_APIS if api in task["involved_classes"]), "other")
    history: list[Json] = []
    for turn, (messages, gold) in enumerate(zip(task["question"], task["ground_truth"], strict=True)):
        history += messages
        world.begin_turn()
        calls = [parse(source, world.signatures) for source in gold]
        for step in range(len(calls) + 1):
            case = {"id": f"{task['id']}.{turn}.{step}", "family": family, "messages": list(history), "tools": tools}
            if step == len(calls):
                yield case | {"group": "stop", "expect": "no_call"}
                break
            due = [acceptable(n, a, world.signatures[n], schemas[n]) for n, a in calls[step:] if n in schemas]
            if due:
                yield case | {"group": "call", "expect": "call", "any_of": due}
            (name, arguments), call_id = calls[step], f"call_{turn}_{step}"
            call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            history.append({"role": "assistant", "content": None, "tool_calls": [call]})
            history.append({"role": "tool", "tool_call_id": call_id, "content": world.step([calls[step]])[0]})
        history.append({"role": "assistant", "content": "Done."})


def cases(split: str, seed: int, n: int) -> list[Json]:
    """The first `n` steps, a catalog at a time, as one app would send them."""
    steps = (case for task in bfcl.mixed(["multi_turn_base"], split, seed) for case in of_task(task))
    return sorted(islice(steps, n), key=lambda case: [tool["function"]["name"] for tool in case["tools"]])
