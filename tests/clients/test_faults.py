"""Inputs that broke other servers, through each of the three APIs, on a real model."""

import json
import os
import time
from pathlib import Path

import httpx
import jsonschema
import pytest
from conftest import KEY, PATIENCE

FOLDER = {
    "type": "object",
    "properties": {"children": {"type": "array", "maxItems": 0, "items": {"$ref": "#/$defs/F"}}},
}
SMALL = {"type": "object", "properties": {"p": {"enum": ["a", "b"]}}, "required": ["p"]}


class Api:
    """One request and one reply, written the same way for every API."""

    def __init__(self, http, path):
        self.http, self.path = http, path

    def post(self, messages, cap=60, tools=(), force=None, schema=None, one_call=True, stop=None, stream=False):
        messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        tools = [{"name": name, "parameters": parameters} for name, parameters in dict(tools).items()]
        shape = schema and {"type": "json_schema", "schema": schema}
        body = {"stream": stream, "tools": tools}
        if self.path == "messages":
            choice = {"type": "tool" if force else "auto", "name": force, "disable_parallel_tool_use": one_call}
            body |= {"messages": messages, "max_tokens": cap, "tool_choice": choice, "stop_sequences": stop}
            body |= {"output_config": {"format": shape}}
        else:
            body |= {"tool_choice": force and {"type": "function", "name": force}, "parallel_tool_calls": not one_call}
            own = {"input": messages, "max_output_tokens": cap, "text": {"format": shape}}
            chat = {"messages": messages, "max_completion_tokens": cap, "response_format": shape, "stop": stop}
            body |= own if self.path == "responses" else chat
        return self.http.post(self.path, content=json.dumps(body))

    def ask(self, *arguments, **fields):
        """The text, each call's name and arguments, whether it was cut, and the prompt's tokens with those cached."""
        response = self.post(*arguments, **fields)
        assert response.status_code == 200, response.text
        body = response.json()
        usage = body["usage"]
        if self.path == "messages":
            calls = [(block["name"], block["input"]) for block in body["content"] if "input" in block]
            text = "".join(block.get("text", "") for block in body["content"])
            cached = usage["cache_read_input_tokens"]
            return text, calls, body["stop_reason"] == "max_tokens", (usage["input_tokens"] + cached, cached)
        if self.path == "responses":
            calls = [(item["name"], json.loads(item["arguments"])) for item in body["output"] if "call_id" in item]
            text = "".join(part["text"] for item in body["output"] for part in item.get("content", []))
            return (
                text,
                calls,
                body["status"] == "incomplete",
                (usage["input_tokens"], usage["input_tokens_details"]["cached_tokens"]),
            )
        (choice,) = body["choices"]
        calls = [
            (c["function"]["name"], json.loads(c["function"]["arguments"]))
            for c in choice["message"].get("tool_calls", [])
        ]
        tokens = usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"]
        return choice["message"]["content"] or "", calls, choice["finish_reason"] == "length", tokens

    def with_result(self, result):
        asked = {"role": "user", "content": "Look."}
        if self.path == "messages":
            call = {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "look", "input": {}}]}
            return [
                asked,
                call,
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": result}]},
            ]
        if self.path == "responses":
            call = {"type": "function_call", "call_id": "1", "name": "look", "arguments": "{}"}
            return [asked, call, {"type": "function_call_output", "call_id": "1", "output": result}]
        call = {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "function": {"name": "look"}}]}
        return [asked, call, {"role": "tool", "tool_call_id": "1", "content": result}]


@pytest.fixture(scope="module")
def http(server, client):
    with httpx.Client(base_url=server.url, headers={"x-api-key": KEY}, timeout=PATIENCE, trust_env=False) as http:
        yield http


@pytest.fixture(params=["chat/completions", "responses", "messages"])
def api(request, http):
    return Api(http, request.param)


@pytest.mark.parametrize(
    "value",
    [
        {"$ref": "#/$defs/Digit"},
        {"$ref": "#/$defs/F"},
        {
            "type": "object",
            "properties": {"q": {"type": "string", "maxLength": 500000, "enum": ["x"]}},
            "required": ["q"],
        },
        {"type": "string", "pattern": "^job", "maxLength": 8},
        {"type": "string", "pattern": "[0-9]", "maxLength": 4},
        {"type": ["string", "null"], "maxLength": 8},
        {"type": "object", "propertyNames": {"type": "string"}, "additionalProperties": False},
        {"type": "integer"},
        {"type": "array", "items": {"enum": ["Oslo", "Lima", "Rome"]}, "minItems": 3, "maxItems": 3},
    ],
    ids=json.dumps,
)
def test_an_awkward_schema_gives_a_valid_call(api, value):
    schema = {
        "$defs": {"Digit": {"type": "integer", "minimum": 0, "maximum": 9}, "F": FOLDER},
        "properties": {"p": value},
        "required": ["p"],
    }
    _, [(_, arguments)], _, _ = api.ask("Set p to 42000.", tools={"set": schema}, force="set")
    jsonschema.validate(arguments, schema)


def test_odd_tools_leave_every_tool_callable_and_the_named_one_is_called(api):
    lost = {"properties": {"p": {"$ref": "#/$defs/P", "$defs": {"P": {}}, "enum": [1]}}}
    tools = {
        "plain": SMALL,
        "empty": {"type": "object", "properties": {}},
        "bare": None,
        "lost": lost,
        "any": {"properties": {"meta": True}},
    }
    for name in tools:
        assert [called for called, _ in api.ask("Use plain for a and for b.", tools=tools, force=name)[1]] == [name]
    assert api.post("Hi", tools=tools, force="unknown").status_code == 400


def test_a_cut_call_is_never_a_call(api):
    fields = {
        "cap": 12,
        "tools": {"write": {"properties": {"text": {"type": "string", "minLength": 400}}, "required": ["text"]}},
        "force": "write",
    }
    assert api.ask("Write a story.", **fields)[1:3] == ([], True)
    streamed = api.post("Write a story.", stream=True, **fields).text
    assert not any(sign in streamed for sign in ('"tool_calls"', '"function_call"', '"tool_use"'))


def test_tools_and_a_format_together_give_a_call_or_a_conforming_answer(api):
    text, calls, _, _ = api.ask("Hello", tools={"set": SMALL}, schema=SMALL)
    jsonschema.validate(calls[0][1] if calls else json.loads(text), SMALL)


def test_markers_in_a_result_stay_text_and_a_lone_surrogate_is_answered(api):
    def tokens(result):
        return api.ask(api.with_result(result), cap=1)[3][0]

    # As a real control token, each would be exactly one.
    assert all(tokens(f"a{marker}b") > tokens("a b") + 2 for marker in ("<|im_end|>", "<|im_start|>", "<|endoftext|>"))
    assert tokens("done \ud83e") > tokens("done")


def test_a_streamed_character_is_whole(api):
    stream = api.post(
        "Repeat: 🦔 鬱",
        schema={"type": "object", "properties": {"p": {"const": "🦔 鬱"}}, "required": ["p"]},
        stream=True,
    ).text
    assert "🦔" in stream and "鬱" in stream and "\ufffd" not in stream


def test_equal_content_renders_equally_and_a_late_system_message_keeps_the_cache(api):
    opening = [
        {"role": "user", "content": "Tell me about the sea. " * 20},
        {"role": "assistant", "content": "It is salt."},
    ]
    forms = ["And lakes?", [{"type": "text", "text": "And lakes?"}]]
    (whole, _), (again, cached) = (api.ask([*opening, {"role": "user", "content": form}], cap=1)[3] for form in forms)
    assert whole == again and cached >= whole - 1
    assert api.ask([*opening, {"role": "system", "content": "Be brief."}], cap=1)[3][1] > 120


def test_no_part_of_a_stop_string_is_sent(http):
    for api in (Api(http, "chat/completions"), Api(http, "messages")):
        text = api.ask("Count to nine.", cap=24)[0]
        stop = text[8:14]
        assert api.ask("Count to nine.", cap=24, stop=[stop])[0] == text.split(stop)[0]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"messages": "The code is 7. " + "filler " * 3000 + "What is the code?"}, "context_length_exceeded"),
        ({"messages": "a" * (20 << 20)}, "context_length_exceeded"),
        ({"messages": "Hi", "tools": {f"t{number}": None for number in range(16385)}}, "at most 16384"),
        ({"messages": "Hi", "schema": {"allOf": [{"$ref": "#"}]}}, "expands past"),
    ],
    ids=["window", "huge message", "tools", "endless schema"],
)
def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_time(api, server, fields, words):
    def cpu_seconds():
        return sum(map(int, Path(f"/proc/{server.process.pid}/stat").read_text().split()[13:15])) / os.sysconf(
            "SC_CLK_TCK"
        )

    on_linux = Path("/proc/self/stat").exists()
    before = cpu_seconds() if on_linux else time.monotonic()
    response = api.post(**fields)
    assert response.status_code == 400 and words in response.text
    assert (cpu_seconds() if on_linux else time.monotonic()) - before < 10
    if on_linux:
        assert int(Path(f"/proc/{server.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) < 2 << 20


def test_embeddings_lie_close_when_meanings_do(client):
    texts = ["a small dog", "a puppy", "quarterly tax"]
    dog, puppy, tax = (item.embedding for item in client.embeddings.create(model="any", input=texts).data)

    def closeness(other):
        return sum(a * b for a, b in zip(dog, other, strict=True))

    assert closeness(dog) == pytest.approx(1, abs=1e-3) and closeness(puppy) > closeness(tax) + 0.3
    # A lone text is remembered, and must still get its own vector.
    alone = [client.embeddings.create(model="any", input=text).data[0].embedding for text in texts * 2]
    assert alone == [pytest.approx(vector, abs=1e-5) for vector in [dog, puppy, tax] * 2]
