"""Replies near BFCL's gold answers, some right and some wrong, for testing a checker."""

import copy
import json
import random
from collections.abc import Callable
from typing import Any

from common import Json

# A call as [name, arguments], so that a mutation can change either in place.
Calls = list[list[Any]]
Mutation = Callable[[Calls, Json, random.Random], None]


def gold(entry: Json, rng: random.Random) -> Calls:
    """One of the replies that the answer describes. For an entry with no answer, a bare call or none."""
    if not entry["ground_truth"]:
        return [[function["name"].replace(".", "_"), {}] for function in entry["function"][: rng.randrange(2)]]
    calls = [call for due in entry["ground_truth"] for call in due.items()]
    return [[name.replace(".", "_"), _pick(answers, rng)] for name, answers in calls]


def _pick(answer: Any, rng: random.Random) -> Any:
    if isinstance(answer, dict) and all(isinstance(values, list) for values in answer.values()):
        picked = {key: rng.choice(values or [""]) for key, values in answer.items()}
        return {key: _pick(value, rng) for key, value in picked.items() if value != ""}
    return [_pick(item, rng) for item in answer] if isinstance(answer, list) else copy.deepcopy(answer)


def _slots(node: Any) -> list[tuple[Any, Any]]:
    """Every (container, key) at any depth."""
    keys = list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else []
    return [slot for key in keys for slot in [(node, key), *_slots(node[key])]]


def _values(kinds: type | tuple[type, ...], change: Callable[[Any, random.Random], Any]) -> Mutation:
    """Changes one value of the given kinds, at any depth."""

    def mutate(calls: Calls, _: Json, rng: random.Random) -> None:
        slots = [(node, key) for call in calls for node, key in _slots(call[1]) if isinstance(node[key], kinds)]
        if slots:
            node, key = rng.choice(slots)
            node[key] = change(node[key], rng)

    return mutate


def _retype(value: Any, rng: random.Random) -> Any:
    return rng.choice([json.dumps(value), [value], {"value": value}, None, "", [], {}, True, 0, 1.0])


def _renumber(value: float, rng: random.Random) -> Any:
    return rng.choice([float(value), int(value), bool(value), value + 1, -value, str(value)])


def _respell(text: str, rng: random.Random) -> str:
    at = rng.randrange(len(text) + 1)
    marked = text[:at] + rng.choice(" ,./-_*^'\"!:\té") + text[at:]
    return rng.choice([text.upper(), text.title(), text.replace(" ", ""), text.replace("'", '"'), marked, marked])


def _relist(items: list[Any], rng: random.Random) -> list[Any]:
    return rng.choice([items[::-1], items[1:], items + items[:1], [*items, "extra"], []])


def _rekey(fields: Json, rng: random.Random) -> Json:
    pairs = list(fields.items())
    return dict(rng.choice([pairs[::-1], pairs[1:], [*pairs, ("extra", 1)], []]))


def _drop_argument(calls: Calls, _: Json, rng: random.Random) -> None:
    if calls and (arguments := rng.choice(calls)[1]):
        del arguments[rng.choice(list(arguments))]


def _add_argument(calls: Calls, entry: Json, rng: random.Random) -> None:
    if calls:
        name, arguments = rng.choice(calls)
        named = [function for function in entry["function"] if function["name"].replace(".", "_") == name]
        properties = named[0]["parameters"]["properties"] if named else {}
        key = rng.choice([key for key in properties if key not in arguments] or ["extra"])
        arguments[key] = rng.choice([properties.get(key, {}).get("default"), "", [], 0, False, "other"])


def _recall(calls: Calls, _: Json, rng: random.Random) -> None:
    calls[:] = copy.deepcopy(rng.choice([calls[1:], calls + calls[:1], calls[:1] * len(calls)]))


def _rename(calls: Calls, entry: Json, rng: random.Random) -> None:
    if calls:
        name = rng.choice(entry["function"])["name"]
        rng.choice(calls)[0] = rng.choice([name, name.replace(".", "_"), name.upper()])


MUTATIONS: dict[str, Mutation] = {
    "gold": lambda *_: None,
    "type": _values(object, _retype),
    "number": _values((int, float), _renumber),
    "spelling": _values(str, _respell),
    "list": _values(list, _relist),
    "dict": _values(dict, _rekey),
    "missing argument": _drop_argument,
    "extra argument": _add_argument,
    "order of calls": lambda calls, _, rng: rng.shuffle(calls),
    "number of calls": _recall,
    "name": _rename,
}


def replies(entry: Json, seed: int, rounds: int) -> list[Json]:
    """Distinct assistant messages: `rounds` tries of each mutation."""
    rng = random.Random(f"{seed} {entry['id']}")
    distinct: dict[str, Calls] = {}
    for mutate in list(MUTATIONS.values()) * rounds:
        calls = gold(entry, rng)
        mutate(calls, entry, rng)
        distinct[json.dumps(calls)] = calls
    return [message(calls) for calls in distinct.values()]


def message(calls: Calls) -> Json:
    tool_calls = [
        {"id": f"call_{index}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for index, (name, arguments) in enumerate(calls)
    ]
    return {"role": "assistant", "content": None if calls else "Done.", "tool_calls": tool_calls}
