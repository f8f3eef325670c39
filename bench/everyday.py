#!/usr/bin/env python3
"""Ten everyday requests through `groundfloor ask --mcp`, on the real filesystem and git servers.

Each runs in a scratch repository, and is judged by what it leaves behind, or by what its answer says.
The requests are model-written.
"""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from common import groundfloor
from servers import serve, started

ALLOWED = "write_file,edit_file,create_directory,move_file,git_add,git_commit,git_create_branch,git_checkout"
FILES = {
    "README.md": "# Harbour\n\nA tide table for small boats.\n",
    "config.ini": "[server]\nport = 8412\n",
    "notes/todo.txt": "paint the hull\nmend the sail\n",
    "draft.txt": "High water is at noon.\n",
}


def git(repository: Path, *words: str) -> str:
    return subprocess.run(["git", "-C", repository, *words], capture_output=True, text=True, check=True).stdout


def holds(path: Path, text: str) -> bool:
    return path.is_file() and text in path.read_text().lower()


REQUESTS: list[tuple[str, Callable[[Path, str], bool]]] = [
    ("Which port does config.ini set?", lambda _, said: "8412" in said),
    ("What files are in the notes folder?", lambda _, said: "todo.txt" in said),
    ("What was the last commit's message?", lambda _, said: "add the tide table" in said.lower()),
    ("Do I have any uncommitted changes?", lambda _, said: "README" in said),
    ("Make a folder called charts", lambda at, _: (at / "charts").is_dir()),
    (
        "Create a file shopping.txt that says: rope and varnish",
        lambda at, _: holds(at / "shopping.txt", "rope and varnish"),
    ),
    (
        "Rename draft.txt to tides.txt",
        lambda at, _: holds(at / "tides.txt", "noon") and not (at / "draft.txt").exists(),
    ),
    (
        "Change the port in config.ini from 8412 to 9000",
        lambda at, _: holds(at / "config.ini", "[server]\nport = 9000"),
    ),
    ("Create a branch named winter and switch to it", lambda at, _: git(at, "branch", "--show-current") == "winter\n"),
    (
        "Stage README.md and commit it with the message 'Mention the moon'",
        lambda at, _: (
            git(at, "log", "-1", "--format=%s", "--name-only").split("\n")[::2] == ["Mention the moon", "README.md"]
        ),
    ),
]


def prepare(repository: Path) -> None:
    subprocess.run(["rm", "-rf", repository], check=True)
    for name, text in FILES.items():
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        (repository / name).write_text(text)
    git(repository, "init", "-b", "main")
    for key, value in (("user.name", "scratch"), ("user.email", "scratch@example.com")):
        git(repository, "config", key, value)
    git(repository, "add", ".")
    git(repository, "commit", "-m", "Add the tide table")
    (repository / "README.md").write_text(FILES["README.md"] + "It follows the moon.\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filesystem", help="the program of npm's @modelcontextprotocol/server-filesystem")
    parser.add_argument("git", help="the program of PyPI's mcp-server-git")
    args = parser.parse_args()
    right = 0
    with tempfile.TemporaryDirectory() as scratch, started(serve(), "everyday"):
        repository, settings = Path(scratch, "harbour"), Path(scratch, "mcp.json")
        files = {"command": args.filesystem, "args": [str(repository)]}
        settings.write_text(
            json.dumps({"mcpServers": {"files": files, "git": {"command": args.git, "args": ["-r", str(repository)]}}})
        )
        for request, is_right in REQUESTS:
            prepare(repository)
            command = [groundfloor(), "ask", request, "--mcp", str(settings), "--allow", ALLOWED]
            ran = subprocess.run(command, cwd=repository, stdin=subprocess.DEVNULL, capture_output=True, text=True)
            passed = ran.returncode == 0 and is_right(repository, ran.stdout)
            right += passed
            print(f"{'right' if passed else 'WRONG'}: {request}\n{ran.stderr}{ran.stdout}", flush=True)
    print(f"{right} of {len(REQUESTS)} end right")


if __name__ == "__main__":
    main()
