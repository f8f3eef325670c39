"""The official client, unchanged but for its base URL."""

import json
import signal
from typing import Literal

import jsonschema
import openai
import pydantic
import pytest

STORY = "Tell me a long story about a lighthouse."


def user(text):
    return [{"role": "user", "content": text}]


def named(name):
    return {"type": "function", "function": {"name": name}}


@pytest.fixture(params=["whole", "streamed"])
def complete(request, client):
    """Takes one turn either way, and returns the completion that the client puts together."""

    def whole(messages, **fields):
        return client.chat.completions.create(model="auto", messages=messages, **fields)

    def streamed(messages, **fields):
        usage = {"include_usage": True}
        with client.chat.completions.stream(model="auto", messages=messages, stream_options=usage, **fields) as stream:
            chunks = [event.chunk for event in stream if event.type == "chunk"]
            completion = stream.current_completion_snapshot
        completion.groundfloor = chunks[-1].groundfloor
        return completion

    return {"whole": whole, "streamed": streamed}[request.param]


def text(completion):
    return completion.choices[0].message.content


def valid_calls(completion, schemas):
    calls = completion.choices[0].message.tool_calls or []
    for call in calls:
        jsonschema.validate(json.loads(call.function.arguments), schemas[call.function.name])
    assert (completion.choices[0].finish_reason == "tool_calls") == bool(calls)
    assert len({call.id for call in calls}) == len(calls)
    return calls


def test_a_tool_loop(complete, tools, schemas):
    messages = user("What is the weather in Oslo?")
    first = complete(messages, tools=tools, tool_choice=named("get_weather"), parallel_tool_calls=False)
    [call] = valid_calls(first, schemas)
    assert call.function.name == "get_weather"
    assert first.groundfloor["decision"] == "call"
    assert "get_weather" in first.groundfloor["considered"]
    assert first.groundfloor["timings"]["total_ms"] > 0

    messages += [first.choices[0].message, {"role": "tool", "tool_call_id": call.id, "content": "4 C, light rain"}]
    free = complete(messages, tools=tools, max_tokens=48)
    assert valid_calls(free, schemas) or text(free) or free.choices[0].finish_reason == "length"

    last = complete(messages, tools=tools, tool_choice="none", max_tokens=24)
    assert text(last) and not valid_calls(last, schemas)


def test_a_named_tool_is_called_whatever_was_asked(complete, tools, schemas):
    reply = complete(user("What is the weather in Oslo?"), tools=tools, tool_choice=named("lock_door"))
    assert {call.function.name for call in valid_calls(reply, schemas)} == {"lock_door"}


def test_a_required_call_comes_from_the_allowed_tools(client, tools, schemas):
    allowed = {"mode": "required", "tools": [named("lock_door"), named("set_thermostat")]}
    for choice, names in [
        ("required", set(schemas)),
        ({"type": "allowed_tools", "allowed_tools": allowed}, {"lock_door", "set_thermostat"}),
    ]:
        reply = client.chat.completions.create(
            model="auto", messages=user("Lock the front door."), tools=tools, tool_choice=choice
        )
        calls = valid_calls(reply, schemas)
        assert calls and {call.function.name for call in calls} <= names


def test_a_cut_call_is_not_returned(complete, tools):
    request = user("Tell Ann that I will be late because the bridge is closed.")
    choice = complete(request, tools=tools, tool_choice=named("send_message"), max_tokens=3).choices[0]
    assert choice.finish_reason == "length" and not choice.message.tool_calls


def test_an_answer_fits_its_schema(complete, review_schema):
    shape = {"type": "json_schema", "json_schema": {"name": "review", "schema": review_schema, "strict": True}}
    reply = complete(user("The kettle leaks. I want my money back."), response_format=shape)
    jsonschema.validate(json.loads(text(reply)), review_schema)


def test_json_mode_gives_an_object(client):
    request = user('Repeat this JSON: {"city": "Oslo"}')
    shape = {"type": "json_object"}
    reply = client.chat.completions.create(model="auto", messages=request, response_format=shape, max_tokens=200)
    assert isinstance(json.loads(text(reply)), dict)


def test_typed_output_with_references(client):
    class Day(pydantic.BaseModel):
        sky: Literal["sunny", "cloudy", "rain"]
        high: int = pydantic.Field(ge=-90, le=60)

    class Forecast(pydantic.BaseModel):
        days: list[Day] = pydantic.Field(min_length=1, max_length=2)

    reply = client.chat.completions.parse(model="auto", messages=user("Forecast for Oslo."), response_format=Forecast)
    assert isinstance(reply.choices[0].message.parsed, Forecast)


def test_the_token_cap_and_usage(complete):
    reply = complete(user(STORY), max_completion_tokens=5)
    assert reply.choices[0].finish_reason == "length"
    assert reply.usage.completion_tokens == 5
    assert reply.usage.total_tokens == reply.usage.prompt_tokens + 5


def test_no_part_of_a_stop_string_is_sent(complete):
    whole = text(complete(user(STORY), max_tokens=20))
    stop = whole[12:24]
    reply = complete(user(STORY), max_tokens=20, stop=[stop])
    assert reply.choices[0].finish_reason == "stop"
    assert text(reply).rstrip() == whole[: whole.index(stop)].rstrip()


def test_a_seed_repeats_an_answer(complete):
    def answers():
        return [text(complete(user(STORY), temperature=1.2, seed=seed, max_tokens=4)) for seed in range(8)]

    first = answers()
    # Rounding may tip a near tie.
    assert len(set(first)) > 4 and sum(one == again for one, again in zip(first, answers(), strict=True)) >= 6


def test_a_second_turn_reads_only_what_is_new(complete):
    messages = [{"role": "system", "content": "You keep a ship's log. " * 20}, *user("Good morning.")]
    first = complete(messages, max_tokens=8)
    second = complete([*messages, first.choices[0].message, *user("Where are we?")], max_tokens=8)
    assert first.usage.prompt_tokens - 8 <= second.usage.prompt_tokens_details.cached_tokens
    assert second.usage.prompt_tokens_details.cached_tokens < second.usage.prompt_tokens


def test_any_model_name_means_the_default(client):
    raw = client.chat.completions.with_raw_response.create(model="gpt-9", messages=user("Hi"), max_tokens=1)
    reply = raw.parse()
    assert reply.model == client.models.list().data[0].id
    assert raw.headers["x-groundfloor-tier"] == reply.groundfloor["tier"] != ""


def test_a_malformed_body_is_refused_and_the_server_lives(client):
    with pytest.raises(openai.BadRequestError, match="not valid JSON"):
        client.post("/chat/completions", cast_to=object, content=b'{"messages": [')
    with pytest.raises(openai.BadRequestError, match=r"messages\[0\]\.role"):
        client.chat.completions.create(model="auto", messages=[{"role": "robot", "content": "Hi"}])
    assert text(client.chat.completions.create(model="auto", messages=user("Hi"), max_tokens=2))


def test_an_unknown_tool_choice_is_refused_and_the_server_lives(complete, tools):
    with pytest.raises(openai.BadRequestError, match="launch_rocket") as refusal:
        complete(user("Hi"), tools=tools, tool_choice=named("launch_rocket"))
    assert refusal.value.param == "tool_choice"
    assert text(complete(user("Hi"), max_tokens=2))


def test_a_conversation_past_the_window_is_refused_and_the_server_lives(complete, server):
    with pytest.raises(openai.BadRequestError, match=rf"context_length_exceeded.* \d+ .* {server.window}") as refusal:
        complete(user("The code is 7. " + "And so on. " * server.window + "What is the code?"))
    assert refusal.value.code == "context_length_exceeded"
    assert text(complete(user("Hi"), max_tokens=2))


def test_even_the_fullest_log_holds_no_content_or_key(client, server):
    parameters = {"type": "object", "properties": {"PRIVATE": {"type": "boolean", "PRIVATE": 1, "format": "PRIVATE"}}}
    tool = {"type": "function", "function": {"name": "PRIVATE", "description": "PRIVATE", "parameters": parameters}}
    client.chat.completions.create(model="auto", messages=user("PRIVATE"), tools=[tool], tool_choice="required")
    log = server.log.read_text(errors="replace")
    assert "replied" in log and "PRIVATE" not in log


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_the_running_turn_finish(start_server, stop):
    server = start_server()
    stream = server.connect().chat.completions.create(model="auto", messages=user(STORY), max_tokens=40, stream=True)
    next(stream)
    server.process.send_signal(stop)
    assert list(stream)[-1].choices[0].finish_reason in ("stop", "length")
    assert server.process.wait(timeout=60) == 0
