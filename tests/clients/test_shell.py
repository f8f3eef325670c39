"""The command line, on a real model."""

import json
import os
import subprocess
import time

import jsonschema
import pytest

PATIENCE = 300


def run(arguments, **streams):
    streams = {"stdout": subprocess.PIPE, **(streams or {"input": ""})}
    return subprocess.run(arguments, stderr=subprocess.PIPE, text=True, timeout=PATIENCE, **streams)


def output(arguments, **streams):
    done = run(arguments, **streams)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_call_is_one_line(command, examples, schemas):
    ask = command("ask", "Lock the back door.", "--tools", examples / "tools.json", "--call", "lock_door")
    name, arguments = output(ask).splitlines()[0].split(" ", 1)
    assert name == "lock_door"
    jsonschema.validate(json.loads(arguments), schemas[name])


def test_piped_input_under_a_schema(command, examples, review_schema):
    ask = command("ask", "--schema", examples / "review.schema.json")
    jsonschema.validate(json.loads(output(ask, input="\ufeffThe kettle leaks.\r\n")), review_schema)


def test_the_system_text_and_piped_input_both_reach_the_model(command):
    def prompt_tokens(*flags, piped=""):
        reply = json.loads(run(command("ask", "Hi", "--json", "--max-tokens", 1, *flags), input=piped).stdout)
        return reply["usage"]["prompt_tokens"]

    bare = prompt_tokens()
    assert prompt_tokens(piped="word " * 100) >= bare + 100
    assert prompt_tokens("--system", "word " * 100) >= bare + 50


def test_input_that_comes_late_is_waited_for_aloud(command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command("ask", "Hi", "--json", "--max-tokens", 1), text=True, **pipes) as ask:
        assert "--no-stdin" in ask.stderr.readline()
        time.sleep(3)
        reply, _ = ask.communicate("word " * 100, timeout=PATIENCE)
    assert json.loads(reply)["usage"]["prompt_tokens"] > 100


def test_an_idle_stdin_can_be_skipped_and_a_cut_reply_fails(command):
    idle, held = os.pipe()
    with open(idle) as stdin, open(held, "w"):
        done = run(command("ask", "Tell me a long story.", "--max-tokens", 3, "--no-stdin"), stdin=stdin)
    assert done.stdout.strip() and done.returncode == 1 and "cut short" in done.stderr


def test_a_forced_call_never_counts_more_tokens_than_its_cap(command, examples):
    for cap in (2, 12, 16):
        flags = ["--tools", examples / "tools.json", "--call", "lock_door", "--max-tokens", cap, "--json"]
        reply = json.loads(run(command("ask", "Lock the back door and the front door.", *flags)).stdout)
        assert reply["usage"]["completion_tokens"] <= cap


@pytest.mark.parametrize("arguments", [["chat"], ["ask", "--explain"]], ids=["chat", "ask"])
def test_a_closed_stderr_is_no_crash(command, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as closed:
        done = subprocess.run(command(*arguments), input=b"a\nb\n", stdout=closed, stderr=closed, timeout=PATIENCE)
    assert done.returncode == 0


def test_a_closed_pipe_is_success(command):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as stdout:
        done = run(command("ask", "Tell me a long story."), input="", stdout=stdout)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("subcommand", [["serve", "--port", "0"], ["ask", "Hi"]], ids=["serve", "ask"])
@pytest.mark.parametrize("damage", ["garbage", "cut in the header", "cut in the weights"])
def test_a_corrupt_model_is_a_clear_error(command, model_file, tmp_path, subcommand, damage):
    path = tmp_path / "broken.gguf"
    kept = {"garbage": 0, "cut in the header": 1000, "cut in the weights": model_file.stat().st_size // 2}[damage]
    with model_file.open("rb") as model:
        path.write_bytes(model.read(kept) or b"not a model\n" * 1000)
    done = run(command(*subcommand, model=path))
    path.unlink()
    assert done.returncode == 1
    assert "broken.gguf" in done.stderr.partition("error: ")[2]
