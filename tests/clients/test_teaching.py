"""Teaching and the planner, on a real model."""

import json
import subprocess

import jsonschema
import openai
import pytest
from conftest import PATIENCE, ROOT

ACTIONS = ROOT / "examples/actions.json"
SCREEN = ["[0] button|10,10|Save|", "[1] button|60,10|Cancel|"]


def run(arguments, piped=b""):
    return subprocess.run(arguments, input=piped, capture_output=True, timeout=PATIENCE)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("teaching")


@pytest.fixture(scope="module")
def calibrate(command, folder):
    cases = ROOT / "calibration/parcel.jsonl"
    return lambda *flags: run(command("calibrate", cases, "--journal", folder / "journal", "--split", "dev", *flags))


@pytest.fixture(scope="module")
def taught(calibrate, folder):
    done = calibrate("--out", folder / "taught.json")
    assert done.returncode == 0, done.stderr
    assert b"Cross-validated in 5 folds of whole cases" in done.stderr and b"taught" in done.stdout
    return folder / "taught.json"


def test_a_torn_journal_gives_the_same_calibration(calibrate, taught, folder):
    whole = (folder / "journal").read_bytes()
    (folder / "journal").write_bytes(whole + b'0123 {"val')
    assert calibrate("--out", folder / "again.json").returncode == 0
    assert (folder / "again.json").read_bytes() == taught.read_bytes()
    assert (folder / "journal").read_bytes() == whole


def test_a_calibration_changes_the_confidence(command, taught):
    def confidence(*flags):
        ask = command("ask", "Where is parcel 12345?", "--tools", ROOT / "calibration/parcel.json", "--json", *flags)
        return json.loads(run([*ask, "--max-tokens", "60"]).stdout)["groundfloor"]["confidence"]

    assert confidence("--calibration", taught) != confidence()


def test_a_calibration_of_other_weights_is_refused(command, taught, model_file, tmp_path):
    other = tmp_path / "other.gguf"
    other.write_bytes(model_file.read_bytes() + bytes(32))
    done = run(command("ask", "Hi", "--calibration", taught, model=other))
    assert done.returncode == 1 and b"was fitted on smollm2-135m" in done.stderr


@pytest.mark.parametrize("flag", ["--out", "--journal"])
def test_no_other_file_is_overwritten(command, tmp_path, flag):
    notes = tmp_path / "notes.txt"
    notes.write_text("mine")
    files = {"--out": tmp_path / "new.json", "--journal": tmp_path / "journal", flag: notes}
    done = run(command("calibrate", ROOT / "calibration/parcel.jsonl", *(word for f in files.items() for word in f)))
    assert (done.returncode, notes.read_text()) == (1, "mine")


def check_plan(plan):
    assert list(plan) == ["spokenText", "intent", "payload"] and plan["spokenText"]
    if plan["intent"] == "action":
        [action] = [action for action in json.loads(ACTIONS.read_text()) if action["name"] == plan["payload"]["name"]]
        jsonschema.validate(plan["payload"]["args"], action["parameters"])


def test_stdio_survives_bad_lines_and_binds_targets(command, taught, tmp_path):
    heads = {name: {"bias": 20, "signals": {}, "states": {}} for name in ("plan_action", "given", "right")}
    always_act = json.loads(taught.read_text()) | {"heads": heads}
    (tmp_path / "act.json").write_text(json.dumps(always_act))
    (tmp_path / "tap.json").write_text(json.dumps(json.loads(ACTIONS.read_text())[:1]))
    good = json.dumps({"user": "\n".join(["on-screen elements:", *SCREEN, "", "user said: press the purple one"])})
    lines = [b"{", b"\xff", b'{"system": "x"}', b"x" * (2 << 20), b"", good.encode()]
    stdio = command("stdio", "--actions", tmp_path / "tap.json", "--calibration", tmp_path / "act.json")
    *errors, last = map(json.loads, run(stdio, b"\r\n".join(lines)).stdout.splitlines())
    assert [list(error) for error in errors] == [["error"]] * 4
    plan = json.loads(last["text"])
    check_plan(plan)
    assert plan["payload"]["args"]["element"] in ("Save", "Cancel")


def test_a_plan_over_http(client):
    body = {"actions": json.loads(ACTIONS.read_text()), "elements": SCREEN}
    reply = client.post("/plan", cast_to=object, body=body | {"utterance": "save it"})
    check_plan(reply["plan"])
    assert 0 < reply["groundfloor"]["confidence"] <= 1
    with pytest.raises(openai.BadRequestError, match="utterance"):
        client.post("/plan", cast_to=object, body=body)
