"""What it costs to land many changes at the same time."""

import json
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from measure import Row, ratio, sh

WAIT = "sleep 2"
ROUNDS = 3


def seconds(folder: Path, commands: list[list[str]], codes: list[int]) -> float:
    """From the start of the first command to the end of the last. They have to exit with these codes, in any order."""
    start = time.monotonic()
    running = [subprocess.Popen(line, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for line in commands]
    found = sorted(command.wait() for command in running)
    if found != codes:
        raise subprocess.SubprocessError(f"the commands in {folder} exited with {found}")
    return time.monotonic() - start


def commits(folder: Path, count: int, check: str, reds: int) -> float:
    sh(folder.parent, f"mkdir {folder}; cd {folder}; echo base >base; git init -q; git add -A; git commit -qm base")
    commands = []
    for n in range(count):
        proposal = folder.parent / f"queue-{n}.json"
        proposal.write_text(json.dumps({"edits": [{"op": "write_file", "path": f"f{n}", "content": "x"}]}))
        commands.append(["sandbox", "apply", "--commit", "--check", check, "--proposal", str(proposal)])
    took = seconds(folder, commands, [0] * (count - reds) + [1] * reds)
    sh(folder, f"test $(ls f* | wc -l) = {count - reds}")
    return took


def queue(top: Path) -> Iterator[Row]:
    alone = [seconds(top, [["bash", "-c", WAIT]], [0]) for _ in range(2)]
    for work, count, check, reds, target in (
        ("16 simultaneous commits", 16, WAIT, 0, 3.0),
        ("64 simultaneous commits", 64, WAIT, 0, 4.0),
        ("16 simultaneous commits, of which two fail together", 16, f"{WAIT}; test ! -e f5 -o ! -e f11", 1, 10.0),
    ):
        ours = [commits(top / f"queue-{count}-{reds}-{turn}", count, check, reds) for turn in range(ROUNDS)]
        yield ratio(work, "one check, which waits 2 s", ours, alone, target)


GROUPS = {"queue": queue}
