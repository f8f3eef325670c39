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

    def start():
        servers.append(Server(command("serve"), tmp_path_factory.mktemp("server") / "log"))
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
