"""`ask --mcp` and `chat`. The model is a stand-in that calls the tool which the user names, then repeats its result."""

import json
import os
import pty
import select
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest
from conftest import BINARY, PATIENCE

HTTP_SERVER = """
import sys
from mcp.server import MCPServer
server = MCPServer("web")
server.tool(name="greet")(lambda: "greetings over HTTP")
server.run(transport="streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
"""


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        last = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]
        call = {"id": "1", "function": {"name": last["content"], "arguments": "{}"}}
        message = {"tool_calls": [call]} if last["role"] == "user" else {"content": f"Result: {last['content']}"}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": message}]}).encode())


@pytest.fixture
def flags(tmp_path, monkeypatch):
    def stdio(name):
        return {"command": sys.executable, "args": [str(Path(__file__).parent / "mcp_server.py"), name]}

    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        tier = f'[[tier]]\nname = "stand-in"\napi = "openai"\nmodel = "m"\nwindow = 4096\nurl = "http://127.0.0.1:{model.server_port}"'
        servers = {
            "first": stdio("first") | {"timeout": 3, "env": {"GIVEN": "${OUR_KEY}"}},
            "second": stdio("second"),
            "gone": {"command": "no-such-program"},
        }
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("OUR_KEY", "secret")
        Path("tiers.toml").write_text(tier)
        Path("mcp.json").write_text("\ufeff" + json.dumps({"mcpServers": servers}, indent=1), newline="\r\n")
        yield ["--config", "tiers.toml", "--mcp", "mcp.json"]
        model.shutdown()


def ask(request, flags, **options):
    command = [BINARY, "ask", request, *flags]
    return subprocess.run(command, input="", capture_output=True, text=True, timeout=PATIENCE, **options)


def test_clashing_names_are_told_apart_a_broken_server_is_named_and_no_key_is_inherited(flags):
    done = ask("first_peek", flags)
    assert "first has" in done.stdout and "GIVEN" in done.stdout and "OUR_KEY" not in done.stdout
    assert "second has" in ask("second_peek", flags).stdout
    assert all(words in done.stderr for words in ("→ first_peek {}", "is called second_peek", "gone is left out"))


def test_with_no_terminal_only_an_allowed_tool_may_change_anything(flags):
    refused = ask("touch", flags)
    assert refused.returncode == 1 and "--allow touch" in refused.stderr and not Path("touched").exists()
    assert ask("touch", [*flags, "--allow", "touch"]).returncode == 0 and Path("touched").exists()


@pytest.mark.parametrize(
    ("tool", "words"), [("hang", "no result in 3s"), ("die", "has stopped"), ("huge", "bytes are left out")]
)
def test_a_tool_that_misbehaves_still_ends_in_an_answer(flags, tool, words):
    done = ask(tool, flags)
    assert done.returncode == 0 and words in done.stdout and len(done.stdout) < 5000
    assert tool != "huge" or "1000000 bytes" in done.stderr


def test_a_mistake_in_the_settings_names_its_line(flags):
    Path("mcp.json").write_text('{"mcpServers": {"a": {\n"args": "one"}}}')
    assert all(words in ask("peek", flags).stderr for words in ("mcp.json", "mcpServers.a.args", "line 2"))


def test_an_editors_file_works_as_it_does_there(flags, tmp_path):
    for name in (".vscode", "home"):
        Path(name).mkdir()
    shutil.copy(Path(__file__).parent / "mcp_server.py", "home")
    Path(".env").write_text("FROM_FILE=1\n")
    Path(".vscode/mcp.json").write_text(f"""{{
      // The servers of this project.
      "servers": {{
        "first": {{
          "command": "{sys.executable}", "args": ["~/mcp_server.py", "${{workspaceFolder}}//a",], /* why */
          "env": {{"PORT": 3000, "HOME": null}}, "envFile": "${{workspaceFolder}}/.env", "cwd": "~",
          "disabledTools": ["touch"], "excludeTools": ["die"],
        }},
        "off": {{"command": "no-such-program", "enabled": false, "env": null}},
      }},
    }}""")
    flags = ["--config", tmp_path / "tiers.toml", "--mcp", tmp_path / ".vscode/mcp.json"]
    options = {"cwd": "home", "env": os.environ | {"HOME": str(tmp_path / "home")}}
    done = ask("peek", flags, **options)
    assert all(words in done.stdout for words in (f"{tmp_path}//a has", "'PORT'", "'FROM_FILE'")), done.stderr
    assert "'HOME'" not in done.stdout and "left out" not in done.stderr
    assert all("not on offer" in ask(tool, flags, **options).stderr for tool in ("touch", "die"))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_a_call_ends_the_servers_and_their_children(flags, stop):
    wrapped = f"{sys.executable} {Path(__file__).parent / 'mcp_server.py'} first; true"
    Path("mcp.json").write_text(json.dumps({"mcpServers": {"first": {"command": "sh", "args": ["-c", wrapped]}}}))
    with subprocess.Popen([BINARY, "ask", "hang", "--no-stdin", *flags], stderr=subprocess.PIPE, text=True) as asking:
        assert any("→ hang" in line for line in asking.stderr or [])
        servers = psutil.Process(asking.pid).children(recursive=True)
        asking.send_signal(stop)
    assert asking.returncode == -stop and len(servers) == 2
    assert all(server.status() == psutil.STATUS_ZOMBIE for server in psutil.wait_procs(servers, timeout=1)[1])


def test_a_server_on_streamable_http(flags):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    Path("mcp.json").write_text(
        json.dumps({"mcpServers": {"web": {"url": f"http://127.0.0.1:{port}/mcp", "autoApprove": ["greet"]}}})
    )
    with subprocess.Popen([sys.executable, "-c", HTTP_SERVER, str(port)], stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any("running on" in line for line in server.stderr or [])
            assert "greetings over HTTP" in ask("greet", flags).stdout
        finally:
            server.kill()


def test_chat_asks_before_a_change_and_names_each_turns_tier(flags):
    ours, theirs = pty.openpty()
    chat = subprocess.Popen(
        [BINARY, "chat", *flags], stdin=theirs, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    )

    def answer(prompt, typed):
        shown, deadline = b"", time.monotonic() + 30
        while prompt.encode() not in shown:
            assert time.monotonic() < deadline, shown
            shown += os.read(ours, 4096) if select.select([ours], [], [], 0.1)[0] else b""
        os.write(ours, typed.encode())
        return shown.decode()

    try:
        answer("> ", "touch\r")
        answer("Run it?", "n\r")
        # The up arrow brings the last line back.
        assert "was not run" in answer("> ", "\x1b[A\r") and not Path("touched").exists()
        answer("Run it?", "y\r")
        assert "[stand-in, " in answer("> ", "\x04") and Path("touched").exists()
        assert chat.wait(30) == 0
    finally:
        chat.kill()
