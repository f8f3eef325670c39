"""The multi-turn driver, against a scripted server on loopback."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

import bfcl
import multi_turn
from common import Json, groundfloor, read_lines
from mutations import Calls, message

UNLOCK = "multi_turn_base_50"
DOORS = ["driver", "passenger", "rear_left", "rear_right"]
RIGHT: Calls = [["lockDoors", {"unlock": True, "door": DOORS}], ["setHeadlights", {"mode": "on"}]]


class Server(HTTPServer):
    """Gives the replies of `script` in order, and then calls nothing."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.script: list[Calls | tuple[int, str]] = []
        self.requests: list[Json] = []

    def drive(self, out: Path, ids: str, *flags: str) -> subprocess.CompletedProcess[str]:
        url = f"http://127.0.0.1:{self.server_port}/v1"
        command = [sys.executable, multi_turn.__file__, "--url", url, "--out", str(out), "--ids", ids, *flags]
        return subprocess.run(command, capture_output=True, text=True, check=False)


class Handler(BaseHTTPRequestHandler):
    server: Server

    def do_POST(self) -> None:
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        step = self.server.script.pop(0) if self.server.script else []
        status, body = step if isinstance(step, tuple) else (200, json.dumps({"choices": [{"message": message(step)}]}))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())


@pytest.fixture
def server() -> Iterator[Server]:
    with Server() as running:
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield running
        running.shutdown()


def test_right_calls_pass_and_the_gate_reports_them(server: Server, tmp_path: Path) -> None:
    server.script = [RIGHT]
    assert server.drive(tmp_path / "run", UNLOCK, "--pid", str(os.getpid())).stdout == "1 of 1 tasks passed\n"
    assert [m["role"] for m in server.requests[1]["messages"]] == ["user", "assistant", "tool", "tool"]

    report = subprocess.check_output([groundfloor(), "gate", "report", tmp_path / "run", "--json", "-"])
    suite = json.loads(report)["runs"][0]["suites"][0]
    assert (suite["name"], suite["score"]["passed"], suite["cost"]["turns"]) == ("multi_turn", 1, 2)
    assert suite["cost"]["peak_bytes"] > 0


def test_wrong_calls_are_kept_beside_the_state_that_they_left(server: Server, tmp_path: Path) -> None:
    server.script = [[["lockDoors", {"unlock": False, "door": "all"}]]]
    server.drive(tmp_path / "run", UNLOCK)
    row = read_lines(tmp_path / "run")[1]
    assert row["failure"]["kind"] == "wrong_state"
    assert "lockDoors(unlock=False, door='all')" in row["actual"]


def test_a_task_stops_at_its_first_failed_turn(server: Server, tmp_path: Path) -> None:
    task = next(task for task in bfcl.load("multi_turn_base", "dev") if len(task["question"]) > 2)
    server.drive(tmp_path / "run", task["id"])
    assert len(server.requests) == 1
    assert read_lines(tmp_path / "run")[1]["failure"] == {"kind": "no_call", "detail": "turn 1: nothing is called"}


def test_checking_turn_by_turn_passes_every_gold_task() -> None:
    for task in bfcl.load("multi_turn_base", "dev"):
        world = bfcl.World(task)
        for calls in task["ground_truth"]:
            world.turns.append([calls])
            assert world.check()["valid"], task["id"]


def test_a_model_cannot_call_python_itself(server: Server, tmp_path: Path) -> None:
    server.script = [[["open", {"file": str(tmp_path / "made"), "mode": "w"}]]]
    server.drive(tmp_path / "run", UNLOCK)
    assert not (tmp_path / "made").exists()
    assert "not defined" in server.requests[1]["messages"][-1]["content"]


def test_an_overflow_fails_the_task_but_a_refused_key_stops_the_run(server: Server, tmp_path: Path) -> None:
    server.script = [(400, '{"error": {"code": "context_length_exceeded"}}'), (401, "bad key")]
    result = server.drive(tmp_path / "run", f"{UNLOCK},multi_turn_base_56")
    assert result.returncode == 1 and "401" in result.stderr
    assert [row["failure"]["kind"] for row in read_lines(tmp_path / "run")[1:]] == ["overflow"]


def test_resumes_after_a_torn_line_and_only_with_the_same_settings(server: Server, tmp_path: Path) -> None:
    out = tmp_path / "run"
    server.drive(out, UNLOCK)
    out.write_bytes(out.read_bytes() + b'{"suite": "mul')
    assert "cannot resume" in server.drive(out, UNLOCK, "--model", "other").stderr
    server.drive(out, f"{UNLOCK},multi_turn_base_56")
    assert [row["id"] for row in read_lines(out)[1:]] == [UNLOCK, "multi_turn_base_56"]
    assert len(server.requests) == 2


def test_another_file_is_left_alone(server: Server, tmp_path: Path) -> None:
    (tmp_path / "notes").write_text("mine")
    assert "not a run file" in server.drive(tmp_path / "notes", UNLOCK).stderr
    assert (tmp_path / "notes").read_text() == "mine"
