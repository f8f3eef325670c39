"""What the scripts share: JSON Lines, and where the groundfloor binary is."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Json = dict[str, Any]

ROOT = Path(__file__).resolve().parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))


def read_lines(path: Path) -> list[Json]:
    with path.open(encoding="utf-8-sig") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def write_lines(path: Path, rows: Iterable[Json]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


def groundfloor(profiles: tuple[str, ...] = ("release", "debug")) -> str:
    """The binary that GROUNDFLOOR_BIN names, or else the newest build among `profiles`."""
    if named := os.environ.get("GROUNDFLOOR_BIN"):
        return named
    built = [path for profile in profiles if (path := TARGET / profile / "groundfloor").exists()]
    if not built:
        raise SystemExit("groundfloor is not built: run `cargo build --release`, or set GROUNDFLOOR_BIN")
    return str(max(built, key=lambda path: path.stat().st_mtime))
