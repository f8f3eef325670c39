"""Running it for real: sharing a model, unloading it, crashes and full disks, the doctor, and the status page."""

import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import httpx
import openai
import pytest
from conftest import BINARY, KEY, PATIENCE, ROOT, Server

HELLO = {"model": "auto", "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 2}


def run(arguments, **options):
    return subprocess.run(arguments, input="", capture_output=True, text=True, timeout=PATIENCE, **options)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def disk_is_full_at(size):
    """Makes a child's writes fail past this size, as they do on a full disk."""

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return limit


@pytest.fixture
def home(tmp_path, model_file, monkeypatch):
    """A store of its own, with the models already in it."""
    (tmp_path / "models").symlink_to(model_file.parent)
    monkeypatch.setenv("GROUNDFLOOR_HOME", str(tmp_path))
    return tmp_path


def test_ask_uses_a_running_servers_model_and_its_own_once_that_has_gone(
    command, start_server, tmp_path_factory, model_file, monkeypatch
):
    # A socket's path must be short.
    home = tmp_path_factory.mktemp("h")
    (home / "models").symlink_to(model_file.parent)
    monkeypatch.setenv("GROUNDFLOOR_HOME", str(home))
    server = start_server()
    server.connect().chat.completions.create(**HELLO)

    def cached_tokens():
        reply = json.loads(run(command("ask", "Hello", "--max-tokens", 2, "--json")).stdout)
        return reply["usage"]["prompt_tokens_details"]["cached_tokens"]

    assert cached_tokens() > 0
    server.process.kill()
    server.process.wait()
    assert cached_tokens() == 0


def test_an_idle_model_is_unloaded_and_comes_back(start_server, tmp_path):
    (tmp_path / "idle.toml").write_text("unload_after = 1")
    server = start_server("--config", tmp_path / "idle.toml")
    client = server.connect()
    eventually(lambda: "unloaded" in server.log.read_text())
    assert client.chat.completions.create(**HELLO).choices[0].message.content


def health(server):
    return httpx.get(server.url.replace("v1", "health"), trust_env=False, timeout=5)


def overwrite_weights(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(b"\xff" * 4096)


def test_missing_or_damaged_weights_show_in_health_the_log_and_the_doctor(
    command, start_server, model_file, tmp_path, monkeypatch
):
    (tmp_path / "models").mkdir()
    for file in [*model_file.parent.glob("smollm2-135m.*"), *model_file.parent.glob("minilm-l6.*")]:
        shutil.copy(file, tmp_path / "models")
    monkeypatch.setenv("GROUNDFLOOR_HOME", str(tmp_path))
    (tmp_path / "idle.toml").write_text("unload_after = 1")
    server, weights = start_server("--config", tmp_path / "idle.toml"), tmp_path / "models" / model_file.name
    client = server.connect()
    eventually(lambda: "unloaded" in server.log.read_text())
    assert health(server).status_code == 200

    weights.unlink()
    assert health(server).status_code == 503 and "missing" in health(server).text
    overwrite_weights(Path(shutil.copy(model_file, weights)))
    with pytest.raises(openai.InternalServerError, match="damaged"):
        client.chat.completions.create(**HELLO)
    assert "damaged" in health(server).text and str(tmp_path) not in health(server).text
    assert "cannot load its model" in server.log.read_text()
    doctor = run(command("doctor"))
    assert doctor.returncode == 1 and "damaged" in doctor.stdout

    shutil.copy(model_file, weights)
    assert client.chat.completions.create(**HELLO).choices and health(server).status_code == 200


def test_damage_to_a_file_that_has_no_checksum_shows_when_it_is_loaded(command, model_file, tmp_path):
    overwrite_weights(Path(shutil.copy(model_file, tmp_path / "mine.gguf")))
    for subcommand in (["doctor"], ["ask", "Hi"]):
        done = run(command(*subcommand, model=tmp_path / "mine.gguf"))
        assert done.returncode == 1 and "probably damaged" in done.stdout + done.stderr


def test_idle_connections_past_the_descriptor_limit_hold_up_nobody(command, tmp_path):
    server = Server(["sh", "-c", 'ulimit -n 128 && exec "$@"', "sh", *command("serve")], tmp_path / "log")
    idle = []
    try:
        client, address = server.connect(), httpx.URL(server.url)
        for number in range(200):
            idle.append(socket.create_connection((address.host, address.port)))
            idle[-1].sendall(b"GET /health HTTP/1.1\r\nHo" if number % 2 else b"")
        assert health(server).status_code == 200 and client.chat.completions.create(**HELLO).choices
        assert "too many connections" in server.log.read_text()
    finally:
        server.process.kill()
        server.process.wait()
        for connection in idle:
            connection.close()


def test_a_full_disk_or_a_kill_while_a_cache_is_written_costs_nothing(command, home):
    tool = {"name": "light", "description": "Lights a room. " * 280, "parameters": {"properties": {}}}
    (home / "tools.json").write_text(json.dumps([tool]))
    ask = command("ask", "Light it", "--tools", home / "tools.json", "--call", "light", "--json")

    def cached_tokens(**options):
        return json.loads(run(ask, **options).stdout)["usage"]["prompt_tokens_details"]["cached_tokens"]

    assert cached_tokens(preexec_fn=disk_is_full_at(1 << 20)) < 100 and not list(home.glob("cache/*"))
    with subprocess.Popen(ask, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as killed:
        eventually(lambda: os.listdir(home / "cache"))
        killed.kill()
    cached_tokens()
    assert cached_tokens() > 1000


def test_a_full_disk_or_a_kill_while_calibrating_keeps_the_last_calibration(command, home):
    calibrate = command(
        "calibrate", ROOT / "calibration/parcel.jsonl", "-n", 12, "--out", home / "mine.json", "--precision", "60%"
    )
    journaled = [*calibrate, "--journal", home / "journal"]
    with subprocess.Popen(journaled, stderr=subprocess.DEVNULL) as killed:
        eventually(lambda: (home / "journal").exists() and (home / "journal").stat().st_size > 50_000)
        killed.kill()
    assert run(journaled).returncode == 0
    whole = (home / "mine.json").read_text()
    assert 0 <= json.loads(whole)["threshold"] <= 1
    failed = run(journaled, preexec_fn=disk_is_full_at(50))
    assert failed.returncode == 1 and "mine.json" in failed.stderr and (home / "mine.json").read_text() == whole


def test_a_pull_outlives_a_kill_a_full_disk_and_a_second_process(tmp_path, monkeypatch):
    subprocess.run([BINARY, "pull", "minilm-l6"], check=True)
    whole = Path(run([BINARY, "models", "path", "minilm-l6"]).stdout.strip()).read_bytes()
    monkeypatch.setenv("GROUNDFLOOR_HOME", str(tmp_path))
    pull, path = [BINARY, "pull", "minilm-l6"], [BINARY, "models", "path", "minilm-l6"]
    assert run(pull, preexec_fn=disk_is_full_at(5 << 20)).returncode == 1
    for stage in ("downloading", "importing"):
        with subprocess.Popen(pull, stderr=subprocess.PIPE, text=True) as killed:
            assert any(stage in line for line in killed.stderr or [])
            killed.kill()
        assert run(path).returncode == 1
    failed = run(pull, preexec_fn=disk_is_full_at(5 << 20))
    assert failed.returncode == 1 and "imported.gguf" in failed.stderr and run(path).returncode == 1
    assert [process.wait() for process in [subprocess.Popen(pull), subprocess.Popen(pull)]] == [0, 0]
    assert Path(run(path).stdout.strip()).read_bytes() == whole


@pytest.mark.parametrize("flags", [[], ["--profile", "apple"]], ids=["embedded", "apple profile"])
def test_the_doctor_makes_real_generations(command, flags):
    done = run(command("doctor", "--self-test", *flags))
    assert done.returncode == 0 and "get_" in done.stdout and "untested on hardware" in done.stdout, done.stdout


def test_the_doctor_names_what_to_fix(tmp_path):
    (tmp_path / "tiers.toml").write_text(
        '[[tier]]\nname = "big"\napi = "anthropic"\nmodel = "m"\nurl = "http://127.0.0.1:1"\nkey_env = "UNSET_KEY"'
    )
    done = run([BINARY, "doctor", "--config", tmp_path / "tiers.toml"])
    assert done.returncode == 1 and "FIX  tier big" in done.stdout and "UNSET_KEY" in done.stdout


@pytest.mark.parametrize("strategy", ["grounded", "full", "compact"])
def test_each_strategy_calls_under_the_apple_profile(command, examples, strategy):
    flags = ["--tools", examples / "tools.json", "--call", "set_lights", "--max-tokens", 150, "--json"]
    reply = json.loads(
        run(command("ask", "Turn off the kitchen lights", "--profile", "apple", "--strategy", strategy, *flags)).stdout
    )
    assert reply["choices"][0]["finish_reason"] in ("tool_calls", "length")
    assert reply["usage"]["prompt_tokens_details"]["cached_tokens"] == 0 < reply["groundfloor"]["work"]["generations"]


def test_the_grounded_pipeline_runs_on_a_server_that_keeps_to_schemas(server, client, tmp_path):
    tier = f'[[tier]]\nname = "served"\napi = "openai"\nmodel = "m"\nurl = "{server.url}"\n'
    tier += 'key_env = "KEY"\nstrategy = "grounded"'
    (tmp_path / "tiers.toml").write_text(tier)
    (tmp_path / "tools.json").write_text(
        '[{"name": "light", "parameters": {"properties": {"room": {"enum": ["hall"]}}, "required": ["room"]}}]'
    )
    flags = ["--config", tmp_path / "tiers.toml", "--tools", tmp_path / "tools.json", "--call", "light", "--explain"]
    done = run([BINARY, "ask", "light the hall", *flags], env=os.environ | {"KEY": KEY})
    assert done.stdout == 'light {"room": "hall"}\n' and "from the user's words; kept" in done.stderr, done.stderr


def test_completions_name_the_commands():
    assert all("calibrate" in run([BINARY, "completions", shell]).stdout for shell in ("bash", "zsh", "fish"))


def test_the_status_page_in_a_browser(server, client, tmp_path):
    browser = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("no chromium on the path")
    client.chat.completions.create(**HELLO)
    quiet = [
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]
    quiet += [
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    ]
    address = server.url.removesuffix("v1").replace("//", f"//anyone:{KEY}@")
    page = run([browser, "--headless", *quiet, f"--user-data-dir={tmp_path}", "--dump-dom", address]).stdout
    assert '<dd id="local">100%</dd>' in page and "smollm2-135m" in page
