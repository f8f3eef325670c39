"""The gate's BFCL verdicts equal the official checker's. `pytest -s` prints the counts.

AGREEMENT_ROUNDS and AGREEMENT_SPLIT make a longer run.
"""

import os
from pathlib import Path

import pytest

import agree
import bfcl
import mutations
import suites
from common import write_lines

ROUNDS = int(os.environ.get("AGREEMENT_ROUNDS", "1"))
SPLIT = os.environ.get("AGREEMENT_SPLIT", "dev")
OTHERS = ["live_parallel", "live_parallel_multiple", "irrelevance", "live_irrelevance", "live_relevance"]


@pytest.mark.parametrize("category", suites.SINGLE + OTHERS)
def test_verdicts_agree_on_gold_answers_and_their_mutations(category: str, tmp_path: Path) -> None:
    entries, log = [], []
    for entry in bfcl.load(category, SPLIT):
        for index, reply in enumerate(mutations.replies(entry, seed=0, rounds=ROUNDS)):
            name = f"{entry['id']}.{index}"
            entries.append(entry | {"id": name})
            log.append({"id": name, "replies": [reply]})
    suites.write_bfcl(tmp_path / "cases.jsonl", entries)
    write_lines(tmp_path / "log.jsonl", log)

    verdicts = agree.compare(tmp_path / "cases.jsonl", tmp_path / "log.jsonl")

    passed = sum(verdict.judge for verdict in verdicts)
    print(f"{category}: {len(verdicts)} replies, {passed} right")
    assert len(verdicts) == len(log)
    assert [(verdict, line) for verdict, line in zip(verdicts, log, strict=True) if verdict.gate != verdict.judge] == []
    assert 0 < passed < len(verdicts)
