// The AI SDK against a server: a tool loop, a second turn that refers to stored items, and a structured output.
// Its telemetry is off unless a call asks for it.
import { createOpenAI } from "@ai-sdk/openai";
import { Output, generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [baseURL, apiKey, streamed] = process.argv.slice(2);
const model = createOpenAI({ baseURL, apiKey })("auto");
const run = async (options) => (streamed === "True" ? streamText : generateText)({ model, maxRetries: 0, ...options });
const city = z.enum(["Oslo", "Lima"]);

const cities = [];
const getWeather = tool({
  description: "Gets the weather in a city.",
  inputSchema: z.object({ city }),
  execute: (input) => (cities.push(input.city), "It is raining."),
});
const messages = [{ role: "user", content: "What is the weather in Oslo?" }];
const loop = await run({ messages, tools: { getWeather }, stopWhen: stepCountIs(3) });
const text = await loop.text;

messages.push(...(await loop.response).messages, { role: "user", content: "Thank you." });
const followUp = await (await run({ messages, maxOutputTokens: 16 })).text;

const output = Output.object({ schema: z.object({ city, raining: z.boolean() }) });
const forecast = await (await run({ prompt: "It is raining in Oslo.", output })).output;
console.log(JSON.stringify({ cities, text, followUp, forecast }));
