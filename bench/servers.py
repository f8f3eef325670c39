"""Servers that a measurement starts for itself, on loopback."""

import json
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

import client
from common import TARGET, Json, groundfloor

STARTUP_SECONDS = 600
LOGS = TARGET / "bench"


@contextmanager
def serving(command: list[str], port: int, log: Path) -> Iterator[int]:
    """Runs a server until the block ends, and gives its process id once it answers."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            raise SystemExit(f"port {port} is in use; pick another with --port") from None
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            deadline = time.monotonic() + STARTUP_SECONDS
            while not is_ready(f"http://127.0.0.1:{port}/health"):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"the server did not start; see {log}")
                time.sleep(0.05)
            yield server.pid
        finally:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.wait(10)
            server.kill()


def is_ready(url: str) -> bool:
    with suppress(OSError), client.opener(url).open(url, timeout=5):
        return True
    return False


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def run(*command: object) -> str:
    """What the command prints. If it fails, it has said why itself."""
    result = subprocess.run([str(word) for word in command], stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode:
        raise SystemExit(result.returncode)
    return result.stdout


@dataclass
class Timed:
    body: Json
    seconds: float
    cpu_seconds: float


@dataclass
class Running:
    port: int
    process: psutil.Process

    def open(self, body: Json, path: str = "chat/completions", timeout: float = 1800) -> Any:
        url, data = f"http://127.0.0.1:{self.port}/v1/{path}", json.dumps(body).encode()
        request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
        return client.opener(url).open(request, timeout=timeout)

    def post(self, body: Json, path: str = "chat/completions") -> Timed:
        cpu, start = self.cpu_seconds(), time.perf_counter()
        defaults = {"temperature": 0, "max_tokens": 400} if path == "chat/completions" else {}
        with self.open(defaults | body, path) as response:
            return Timed(json.load(response), time.perf_counter() - start, self.cpu_seconds() - cpu)

    def cpu_seconds(self) -> float:
        return float(sum(self.process.cpu_times()[:2]))

    def peak_bytes(self) -> int:
        """The most that it has held, as Linux counts it."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024


@contextmanager
def started(command: list[str], name: str) -> Iterator[Running]:
    """`command` with a free port for its last flag."""
    port = free_port()
    with serving([*command, "--port", str(port)], port, LOGS / f"{name}.log") as pid:
        yield Running(port, psutil.Process(pid))


def serve(*flags: object) -> list[str]:
    return [groundfloor(("release",)), "serve", *map(str, flags)]


def saying(text: str, **fields: object) -> Json:
    return {"messages": [{"role": "user", "content": text}], **fields}
