"""Each real client finishes a tool loop and a structured output, whole and streamed, with only its base URL changed."""

import asyncio
import json
import subprocess
from pathlib import Path
from typing import Literal

import agents
import anthropic
import openai
import pydantic
import pydantic_ai
import pytest
from conftest import KEY, PATIENCE
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

QUESTION = "What is the weather in Oslo?"
STATEMENT = "It is raining in Oslo."
MESSAGES = [{"role": "user", "content": QUESTION}]

pytestmark = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])


class Forecast(pydantic.BaseModel):
    city: Literal["Oslo", "Lima"]
    raining: bool


@pytest.fixture
def url(eager_server):
    return eager_server.url


@pytest.fixture
def get_weather():
    """The tool, which must have been called once by the end of the test."""
    cities = []

    def get_weather(city: Literal["Oslo", "Lima"]) -> str:
        """Gets the weather in a city."""
        cities.append(city)
        return "It is raining."

    yield get_weather
    assert len(cities) == 1


def test_openai_responses(url, get_weather, streamed):
    client = openai.OpenAI(base_url=url, api_key=KEY, max_retries=0)

    def respond(**fields):
        if not streamed:
            return client.responses.parse(model="auto", **fields)
        with client.responses.stream(model="auto", **fields) as stream:
            text = "".join(event.delta for event in stream if event.type == "response.output_text.delta")
            assert text == stream.get_final_response().output_text
            return stream.get_final_response()

    city = {"type": "object", "properties": {"city": {"enum": ["Oslo", "Lima"]}}, "required": ["city"]}
    tools = [{"type": "function", "name": "get_weather", "parameters": city, "strict": False}]
    first = respond(input=QUESTION, tools=tools)
    (call,) = first.output
    result = {
        "type": "function_call_output",
        "call_id": call.call_id,
        "output": get_weather(**json.loads(call.arguments)),
    }
    second = respond(input=[result], tools=tools, previous_response_id=first.id)
    assert second.output_text and second.usage.input_tokens > first.usage.input_tokens
    assert isinstance(respond(input=STATEMENT, text_format=Forecast).output_parsed, Forecast)


def test_anthropic_and_its_tool_runner(url, get_weather, streamed):
    client = anthropic.Anthropic(base_url=url.removesuffix("/v1"), api_key=KEY, max_retries=0)
    common = {"model": "auto", "max_tokens": 200}
    runner = client.beta.messages.tool_runner(
        tools=[anthropic.beta_tool(get_weather)], messages=MESSAGES, stream=streamed, **common
    )
    assert runner.until_done().content[0].text
    fields = {"messages": [{"role": "user", "content": STATEMENT}], "output_format": Forecast, **common}
    if streamed:
        with client.messages.stream(**fields) as stream:
            message = stream.get_final_message()
    else:
        message = client.messages.parse(**fields)
    assert isinstance(message.parsed_output, Forecast)
    assert client.messages.count_tokens(model="auto", messages=MESSAGES).input_tokens > 7


def test_langchain(url, get_weather, streamed):
    model = ChatOpenAI(model="auto", base_url=url, api_key=KEY, max_retries=0, streaming=streamed)
    weather, history = tool(get_weather), [HumanMessage(QUESTION)]
    calling = model.bind_tools([weather]).invoke(history)
    assert model.bind_tools([weather]).invoke([*history, calling, weather.invoke(calling.tool_calls[0])]).content
    assert isinstance(model.with_structured_output(Forecast).invoke(STATEMENT), Forecast)


def test_pydantic_ai(url, get_weather, streamed):
    async def run(text, **options):
        agent = pydantic_ai.Agent(
            OpenAIResponsesModel("auto", provider=OpenAIProvider(base_url=url, api_key=KEY)), **options
        )
        if not streamed:
            return (await agent.run(text)).output
        async with agent.run_stream(text) as result:
            return await result.get_output()

    assert asyncio.run(run(QUESTION, tools=[get_weather]))
    assert isinstance(asyncio.run(run(STATEMENT, output_type=Forecast)), Forecast)


def test_openai_agents(url, get_weather, streamed):
    async def run(text, **options):
        agents.set_default_openai_client(openai.AsyncOpenAI(base_url=url, api_key=KEY), use_for_tracing=False)
        agent, config = agents.Agent(name="helper", **options), agents.RunConfig(tracing_disabled=True)
        if not streamed:
            return (await agents.Runner.run(agent, text, run_config=config)).final_output
        result = agents.Runner.run_streamed(agent, text, run_config=config)
        assert [event async for event in result.stream_events()]
        return result.final_output

    assert asyncio.run(run(QUESTION, tools=[agents.function_tool(get_weather)]))
    assert isinstance(asyncio.run(run(STATEMENT, output_type=Forecast)), Forecast)


def test_the_ai_sdk(url, streamed):
    script = Path(__file__).parent / "node/client.js"
    done = subprocess.run(["node", script, url, KEY, str(streamed)], capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert len(seen["cities"]) == 1 and seen["text"] and seen["followUp"]
    Forecast.model_validate(seen["forecast"])
