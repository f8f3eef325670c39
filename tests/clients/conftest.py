"""The real binary on a real model, small enough for CI and too weak to be wise: tests assert structure."""

import json
import os
import re
import subprocess
import time
from pathlib import Path

import openai
import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = os.environ.get("GROUNDFLOOR_BIN", str(ROOT / "target/release/groundfloor"))
MODEL = "smollm2-135m"
KEY = "PRIVATE-key"
PATIENCE = 300

# No client may trace or report anywhere, and no proxy may get loopback traffic.
os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")
os.environ.update(OTEL_SDK_DISABLED="true", NO_PROXY="127.0.0.1", no_proxy="127.0.0.1")


class Server:
    window = 2048

    def __init__(self, command, log):
        self.log = log
        flags = ["--port", "0", "--window", str(self.window)]
        with log.open("w") as stderr:
            env = {**os.environ, "GROUNDFLOOR_API_KEY": KEY, "GROUNDFLOOR_LOG": "trace"}
            self.process = subprocess.Popen([*command, *flags], stderr=stderr, env=env)

    def connect(self):
        deadline = time.monotonic() + PATIENCE
        while not (ready := re.search(r"serving .* at (http://\S+)", self.log.read_text(errors="replace"))):
            assert self.process.poll() is None and time.monotonic() < deadline, self.log.read_text(errors="replace")
            time.sleep(0.05)
        # A proxy named in the environment must not get loopback traffic.
        self.url = ready[1]
        direct = openai.DefaultHttpxClient(trust_env=False)
        return openai.OpenAI(base_url=ready[1], api_key=KEY, max_retries=0, timeout=PATIENCE, http_client=direct)


@pytest.fixture(scope="session")
def model_file():
    subprocess.run([BINARY, "pull", MODEL], check=True)
    return Path(subprocess.check_output([BINARY, "models", "path", MODEL], text=True).strip())


@pytest.fixture(scope="session")
def command(model_file):
    """Builds the command line of a subcommand that runs a model."""
    return lambda name, *flags, model=MODEL: [BINARY, name, "--model", str(model), "--threads", "1", *map(str, flags)]


@pytest.fixture(scope="session")
def start_server(command, tmp_path_factory):
    servers = []

    def start(*flags):
        servers.append(Server(command("serve", *flags), tmp_path_factory.mktemp("server") / "log"))
        return servers[-1]

    yield start
    for server in servers:
        server.process.kill()
        server.process.wait()


@pytest.fixture(scope="session")
def server(start_server):
    return start_server()


@pytest.fixture(scope="session")
def client(server):
    return server.connect()


@pytest.fixture(scope="session")
def eager_server(start_server, command, tmp_path_factory):
    """A server whose heads call once and then answer. They settle only whether; the model still writes everything."""
    path = tmp_path_factory.mktemp("eager") / "calibration.json"
    biases = {"call_due": 9, "fits": 9, "given": 9, "right": 9, "more_due": -9, "another": -9, "wanted": -9}
    heads = {name: {"bias": bias, "signals": {}, "states": {}} for name, bias in biases.items()}
    file = {"groundfloor_calibration": 1, "model": MODEL, "weights": "unknown", "heads": heads}
    path.write_text(json.dumps(file))
    refusal = subprocess.run(
        command("ask", "Hi", "--calibration", path), capture_output=True, text=True, input=""
    ).stderr
    path.write_text(json.dumps(file | {"weights": re.findall(r"not on \S+ \((\w+)\)", refusal)[0]}))
    server = start_server("--calibration", path)
    server.connect()
    return server


@pytest.fixture(scope="session")
def examples():
    return ROOT / "examples"


@pytest.fixture(scope="session")
def tools(examples):
    return json.loads((examples / "tools.json").read_text())


@pytest.fixture(scope="session")
def schemas(tools):
    return {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}


@pytest.fixture(scope="session")
def review_schema(examples):
    return json.loads((examples / "review.schema.json").read_text())
