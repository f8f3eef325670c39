"""The Berkeley Function Calling Leaderboard's data, simulators and checkers (bfcl-eval, Apache-2.0)."""

import importlib
import inspect
import json
import random
import sys
import types
import uuid
from collections import defaultdict
from pathlib import Path
from typing import Any

from common import Json, read_lines

# The checker imports every vendor's SDK only to learn whether dots in names were replaced. They are, here.
_models = types.ModuleType("bfcl_eval.constants.model_config")
vars(_models)["MODEL_CONFIG_MAPPING"] = defaultdict(lambda: types.SimpleNamespace(underscore_to_dot=True))
sys.modules[_models.__name__] = _models

# Imported by name, because the stand-in above must be in place first.
_enums = importlib.import_module("bfcl_eval.constants.enums")
_backends = importlib.import_module("bfcl_eval.constants.executable_backend_config")
_single = importlib.import_module("bfcl_eval.eval_checker.ast_eval.ast_checker")
_multi = importlib.import_module("bfcl_eval.eval_checker.multi_turn_eval.multi_turn_checker")
_simulators = importlib.import_module("bfcl_eval.eval_checker.multi_turn_eval.multi_turn_utils")

DATA = Path(str(_enums.__file__)).parent.parent / "data"
SPLITS = ["dev", "test", "all"]
JSON_TYPE = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}

# A call's name and arguments. The arguments are None when they are no JSON object.
Call = tuple[str, Json | None]


def category_of(entry: Json) -> str:
    return str(entry["id"]).rsplit("_", 1)[0]


def with_answers(path: Path) -> list[Json]:
    """A file's entries, each with its `ground_truth`, which is None where no call is due."""
    answers = path.parent / "possible_answer" / path.name
    truth = {answer["id"]: answer["ground_truth"] for answer in read_lines(answers)} if answers.exists() else {}
    return [entry | {"ground_truth": truth.get(entry.get("id"))} for entry in read_lines(path)]


def load(category: str, split: str) -> list[Json]:
    """Even positions are `dev`, odd ones `test`."""
    entries = with_answers(DATA / f"BFCL_v4_{category}.json")
    return entries if split == "all" else entries[split == "test" :: 2]


def mixed(categories: list[str], split: str, seed: int) -> list[Json]:
    """The categories shuffled and taken in turn, so that any prefix is balanced."""
    pools = [load(category, split) for category in categories]
    for pool in pools:
        random.Random(seed).shuffle(pool)
    return [entry for row in zip(*pools, strict=False) for entry in row]


def parse_call(name: str, arguments: str | None) -> Call:
    try:
        parsed = json.loads(arguments or "{}")
    except ValueError:
        parsed = None
    return name, parsed if isinstance(parsed, dict) else None


def calls_of(message: Json) -> list[Call]:
    functions = [call["function"] for call in message.get("tool_calls") or []]
    return [parse_call(function["name"], function["arguments"]) for function in functions]


def official_verdict(entry: Json, calls: list[Call]) -> bool:
    """Whether BFCL's checker passes `calls` on a single-turn entry."""
    category = category_of(entry)
    if category.endswith("irrelevance"):
        return not calls
    if not calls or any(arguments is None for _, arguments in calls):
        return False
    if category.endswith("relevance"):
        return True
    output = [{name: arguments} for name, arguments in calls]
    # For a `simple` entry the checker reads the first function, which in the crowd suite is another's.
    due = {name for call in entry["ground_truth"] for name in call}
    functions = [function for function in entry["function"] if function["name"] in due]
    try:
        result = _single.ast_checker(functions, output, entry["ground_truth"], _enums.Language.PYTHON, category, "m")
    except (AttributeError, TypeError):  # It trips on some wrong shapes, such as a string in a list of dicts.
        return False
    return bool(result["valid"])


def task_tools(task: Json) -> list[Json]:
    """A multi-turn task's functions as OpenAI tools."""
    folder, files = DATA / "multi_turn_func_doc", _backends.MULTI_TURN_FUNC_DOC_FILE_MAPPING
    functions = [function for api in task["involved_classes"] for function in read_lines(folder / files[api])]
    return as_tools([function for function in functions if function["name"] not in task.get("excluded_function", [])])


def as_tools(functions: list[Json]) -> list[Json]:
    """The OpenAI API allows no dots in a tool's name."""
    cards = [f | {"name": f["name"].replace(".", "_"), "parameters": _schema(f["parameters"])} for f in functions]
    keys = ("name", "description", "parameters")
    return [{"type": "function", "function": {key: card[key] for key in keys}} for card in cards]


def _schema(node: Json) -> Json:
    out = dict(node)
    if isinstance(out.get("type"), str):
        out["type"] = JSON_TYPE.get(out["type"], out["type"])
    if isinstance(out.get("properties"), dict):
        out["properties"] = {name: _schema(value) for name, value in out["properties"].items()}
    if isinstance(out.get("items"), dict):
        out["items"] = _schema(out["items"])
    return out


def _fresh_name() -> str:
    """BFCL keeps simulators in globals, keyed by a model's name."""
    return f"w{uuid.uuid4().hex}"


class World:
    """One task's simulators, and every call made on them, by turn and step."""

    def __init__(self, task: Json) -> None:
        self.task = task
        self.name = _fresh_name()
        self.turns: list[list[list[str]]] = []
        apis = self._execute([])[1].values()
        methods = [method for api in apis for method in inspect.getmembers(api, inspect.ismethod)]
        self.signatures = {name: inspect.signature(method) for name, method in methods if name[0] != "_"}

    def begin_turn(self) -> None:
        self.turns.append([])

    def step(self, calls: list[Call]) -> list[str]:
        """Makes the calls and gives their results."""
        sources = [self._source(*call) for call in calls]
        self.turns[-1].append(sources)
        return [
            result if name in self.signatures else f"Error during execution: name {name!r} is not defined"
            for (name, _), result in zip(calls, self._execute(sources)[0], strict=True)
        ]

    def check(self) -> Json:
        """The checker's result for the turns so far. It stops at the first bad turn, so a failure is final."""
        due = self.task["ground_truth"][: len(self.turns)]
        return dict(_multi.multi_turn_checker(self.turns, due, self.task, category_of(self.task), _fresh_name()))

    def _source(self, name: str, arguments: Json | None) -> str:
        """The simulators `eval` this, so only their own methods may be named, with literal arguments."""
        if name not in self.signatures or arguments is None or not all(key.isidentifier() for key in arguments):
            return "None"
        return f"{name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"

    def _execute(self, sources: list[str]) -> Any:
        task = self.task
        return _simulators.execute_multi_turn_func_call(
            sources, task["initial_config"], task["involved_classes"], self.name, task["id"]
        )
