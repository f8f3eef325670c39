"""Deep and wide schemas against a real server: each gets a reply or a clear refusal, within caps on memory and time."""

import json
import random
import subprocess

import httpx
import psutil
import pytest
from conftest import KEY, PATIENCE

MOST_CPU_SECONDS = 15
MOST_BYTES = 2 << 30
TEXT = {"type": "string"}


def holding(properties, required=()):
    return {"type": "object", "properties": properties, "required": list(required)}


def linked(count, link, place="$defs"):
    """`count` types, each made by `link` from its number and a function that refers to any of them."""

    def refer(number):
        return {"$ref": f"#/{place}/T{number}"} if number < count else TEXT

    return holding({"root": refer(0)}) | {place: {f"T{number}": link(number, refer) for number in range(count)}}


def chain(count, _):
    return linked(count, lambda number, refer: holding({"next": refer(number + 1)}))


def nested_chain(count, luck):
    def link(number, refer):
        inner = refer(number + 1)
        for _ in range(8):
            inner = luck.choice([{"type": "array", "items": inner}, holding({"a": inner}), {"anyOf": [inner, TEXT]}])
        return holding({"next": inner})

    return linked(count, link, luck.choice(["$defs", "components"]))


def api_model(count, luck):
    def link(_, refer):
        return holding({"id": TEXT, "name": TEXT} | {key: refer(luck.randrange(count)) for key in "abc"}, ["id"])

    return linked(count, link)


def many_roots(count, luck):
    return api_model(count, luck) | holding({f"p{at}": {"$ref": f"#/$defs/T{at % count}"} for at in range(60)})


def flat(count, luck):
    properties = {f"p{number}": TEXT for number in range(count)}
    return holding(properties, properties if luck.random() < 0.5 else ())


def long_enum(count, _):
    return holding({"value": {"enum": [f"value {number}" for number in range(25 * count)]}}, ["value"])


def counted_arrays(count, luck):
    bound = luck.choice([{"minItems": count}, {"minItems": count**2}, {"maxItems": 500}])
    return holding(
        {f"p{number}": {"type": "array", "items": TEXT} | bound for number in range(luck.choice([1, count]))}
    )


def doubling_anchors(count, _):
    levels = min(count, 60)
    twice = {f"T{at}": {"$anchor": f"a{at}", "allOf": [{"$ref": f"#a{at + 1}"}] * 2} for at in range(levels)}
    return holding({"root": {"$ref": "#a0"}}) | {"$defs": twice | {"last": {"$anchor": f"a{levels}"}}}


SHAPES = [chain, nested_chain, api_model, many_roots, flat, long_enum, counted_arrays, doubling_anchors]


def request(way, schema):
    if way == "plan":
        return "plan", {"utterance": "Set it.", "actions": [{"name": "set", "parameters": schema}]}
    body = {"messages": [{"role": "user", "content": "Fill it in."}], "max_tokens": 6}
    if way == "tool":
        return "chat/completions", body | {"tools": [{"name": "set", "parameters": schema}], "tool_choice": "required"}
    return "chat/completions", body | {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}


@pytest.fixture(scope="module")
def send(start_server):
    server = start_server()
    server.connect()
    process = psutil.Process(server.process.pid)

    def post(way, schema, most_seconds=MOST_CPU_SECONDS):
        path, body = request(way, schema)
        before = sum(process.cpu_times()[:2])
        response = http.post(path, json=body)
        assert sum(process.cpu_times()[:2]) - before < most_seconds and process.memory_info().rss < MOST_BYTES
        return response

    headers = {"Authorization": f"Bearer {KEY}"}
    with httpx.Client(base_url=server.url, headers=headers, timeout=PATIENCE, trust_env=False) as http:
        yield post


@pytest.mark.parametrize("way", ["format", "tool", "plan"])
@pytest.mark.parametrize("shape", SHAPES)
def test_no_schema_ends_the_server(send, shape, way):
    luck = random.Random(f"{shape.__name__} {way}")
    for least, most in [(200, 1000), (1900, 2000), (7000, 19000)]:
        response = send(way, shape(luck.randint(least, most), luck))
        assert response.status_code in (200, 400, 422), response.text


@pytest.mark.parametrize("schema", [chain(220, None), api_model(400, random.Random(1))], ids=["chain", "api model"])
def test_hundreds_of_linked_types_get_a_reply(send, schema):
    assert send("format", schema).json()["choices"][0]["message"]["content"].startswith("{")


def test_a_tool_that_cannot_fit_the_window_is_refused_before_it_is_read(send):
    response = send("tool", holding({"text": TEXT | {"description": "A long story. " * 1000}}), most_seconds=0.5)
    assert response.json()["error"]["code"] == "context_length_exceeded"


def test_the_command_line_is_bound_too(command, tmp_path):
    (tmp_path / "schema.json").write_text(json.dumps(chain(3000, None)))
    done = subprocess.run(command("ask", "Hi", "--schema", tmp_path / "schema.json"), input=b"", capture_output=True)
    assert done.returncode == 1 and b"at most 2000" in done.stderr
