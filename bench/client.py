"""An OpenAI-compatible server, asked and measured as `groundfloor gate` does."""

import http.client
import json
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import psutil

from common import Json

OVERFLOW_SIGNS = ("context_length_exceeded", "exceed_context_size", "maximum context length")
# Statuses that a particular request can earn. Any other is about the server or the key, and stops the run.
REQUEST_FAULTS = (400, 413, 422, 500)
SAMPLE_SECONDS = 0.1


class NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def opener(url: str) -> urllib.request.OpenerDirector:
    is_local = urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")
    return urllib.request.build_opener(NoRedirects, urllib.request.ProxyHandler({} if is_local else None))


class Client:
    def __init__(self, url: str, model: str, key: str | None, pid: int | None, timeout: float) -> None:
        self.url = url.rstrip("/")
        self.model = model
        self.key = key
        self.process = psutil.Process(pid) if pid else None
        self.timeout = timeout
        self.cold = True

    def ask(self, messages: list[Json], tools: list[Json]) -> tuple[Json | None, Json]:
        """The assistant's message, or None after an error, and the exchange as a run file keeps it."""
        exchange: Json = {"cold": self.cold}
        try:
            with self._measured(exchange):
                completion = self._post({"messages": messages, "tools": tools, "max_tokens": 400})
        except urllib.error.HTTPError as error:
            text = error.read().decode(errors="replace")
            text = (text.replace(self.key, "[key]") if self.key else text)[:1000]
            is_overflow = any(sign in text for sign in OVERFLOW_SIGNS)
            if not is_overflow and not (error.code in REQUEST_FAULTS and self._is_alive()):
                raise SystemExit(f"{self.url} answered {error.code}: {text!r}") from error
            return None, exchange | {"overflow" if is_overflow else "error": text}
        self.cold = False
        return completion["choices"][0]["message"], exchange | {"reply": reply_of(completion)}

    def _post(self, fields: Json) -> Json:
        body = json.dumps({"model": self.model, "temperature": 0, **fields}).encode()
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {self.key}"} if self.key else {})
        try:
            request = urllib.request.Request(f"{self.url}/chat/completions", body, headers)
            with opener(self.url).open(request, timeout=self.timeout) as response:
                return dict(json.load(response))
        except urllib.error.HTTPError:
            raise
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise SystemExit(f"no reply from {self.url}: {error}") from error

    def _is_alive(self) -> bool:
        with suppress(urllib.error.HTTPError):
            return bool(self._post({"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 1}))
        return False

    @contextmanager
    def _measured(self, exchange: Json) -> Iterator[None]:
        done = threading.Event()
        readings: list[tuple[float, int]] = []

        def read() -> None:
            if self.process:
                with suppress(psutil.Error):
                    times = self.process.cpu_times()
                    readings.append((times.user + times.system, self.process.memory_info().rss))

        def sample() -> None:
            while not done.wait(SAMPLE_SECONDS):
                read()

        read()
        sampler = threading.Thread(target=sample)
        sampler.start()
        start = time.perf_counter()
        try:
            yield
        finally:
            exchange["seconds"] = time.perf_counter() - start
            done.set()
            sampler.join()
            read()
            if readings:
                exchange["cpu_seconds"] = readings[-1][0] - readings[0][0]
                exchange["peak_bytes"] = max(resident for _, resident in readings)


def reply_of(completion: Json) -> Json:
    choice, usage = completion["choices"][0], completion.get("usage") or {}
    calls = [
        {"id": call["id"], "name": call["function"]["name"], "arguments": call["function"]["arguments"] or ""}
        for call in choice["message"].get("tool_calls") or []
    ]
    return {
        "text": choice["message"].get("content") or "",
        "calls": calls,
        "finish": "length" if choice.get("finish_reason") == "length" else "tool_calls" if calls else "stop",
        "usage": {
            "prompt_tokens": usage.get("prompt_tokens") or 0,
            "cached_tokens": (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
            "completion_tokens": usage.get("completion_tokens") or 0,
        },
        "report": completion.get("groundfloor"),
    }
