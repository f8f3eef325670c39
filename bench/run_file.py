"""Writes the gate's run format, which docs/gate.md describes."""

import fcntl
import hashlib
import json
from pathlib import Path

from common import Json

VERSION = 1


def fingerprint(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


class RunFile:
    """Starts a run file, or resumes one with the same label and settings. Any other file is left untouched."""

    def __init__(self, path: Path, label: str, settings: dict[str, str]) -> None:
        header = {"groundfloor_run": VERSION, "label": label, "settings": settings}
        self.file = path.open("a+b")
        try:
            fcntl.flock(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SystemExit(f"{path}: another run is writing to it") from None
        found = path.read_bytes()
        whole = found[: found.rfind(b"\n") + 1]  # An interruption may have torn the last line.
        try:
            lines = [json.loads(line) for line in whole.splitlines() if line.strip()]
        except ValueError:
            lines = []
        if found and not (lines and isinstance(lines[0], dict) and lines[0].get("groundfloor_run") == VERSION):
            raise SystemExit(f"{path}: is not a run file of format {VERSION}")
        self.rows: dict[str, Json] = {row["id"]: row for row in lines[1:]}
        if self.rows and lines[0] != header:
            raise SystemExit(f"{path}: cannot resume: it was made with {lines[0]}; delete the file, or name another")
        self.file.truncate(len(whole) if self.rows else 0)
        if not self.rows:
            self._write(header)

    def append(self, row: Json) -> None:
        self.rows[row["id"]] = row
        self._write(row)

    def _write(self, line: Json) -> None:
        self.file.write(json.dumps(line).encode() + b"\n")
        self.file.flush()
