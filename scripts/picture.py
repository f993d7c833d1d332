#!/usr/bin/env python3
"""Draws docs/review.svg from what the real review shows in a terminal of 80 by 24: scripts/picture.py BINARY"""

import html
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]
WORK = """git init -q; git add -A; git -c user.name=example -c user.email=example@example.invalid commit -qm Start
sandbox agent --scratch mean -- sh -c 'git apply fix.diff; echo "make --silent test" >.envrc' || [ $? = 3 ]"""
KEYS = ["N", "Space", "c", "Leave my shell alone.", "Enter", "N", "j", "j", "j", "j", "j"]
# By the number that sets each in a terminal.
STYLES = {
    "1": "font-weight:bold",
    "2": "opacity:.6",
    "31": "fill:#f47067",
    "32": "fill:#57ab5a",
    "33": "fill:#daaa3f",
    "36": "fill:#39c5cf",
}


def screen(binary: Path, top: Path) -> str:
    project = shutil.copytree(SOURCE / "examples/calculator", top / "calculator")
    environment = {"PATH": f"{binary.parent}:{os.environ['PATH']}", "HOME": str(top), "LANG": "C.UTF-8"}

    def run(*words: str) -> str:
        return subprocess.run(words, cwd=project, env=environment, check=True, text=True, capture_output=True).stdout

    tmux = ["tmux", "-S", str(top / "socket")]
    run("sh", "-ec", WORK)
    run(*tmux, "new", "-d", "-x", "80", "-y", "24", "sandbox review")
    try:
        time.sleep(2)
        run(*tmux, "send-keys", *KEYS)
        time.sleep(1)
        return run(*tmux, "capture-pane", "-ep")
    finally:
        run(*tmux, "kill-server")


def drawn(text: str) -> str:
    rows, active = [], list[str]()
    for index, line in enumerate(text.splitlines()):
        parts = re.split(r"\x1b\[([\d;]*)m", line)
        spans = ""
        for codes, words in zip([None, *parts[1::2]], parts[::2], strict=True):
            for code in [] if codes is None else codes.split(";"):
                active = [old for old in active if code not in ("", "0") and not (code[0] == old[0] == "3")] + [code]
            style = ";".join(STYLES[code] for code in active if code in STYLES)
            spans += f'<tspan style="{style}">{html.escape(words)}</tspan>' if words else ""
        rows.append(f'<text x="14" y="{26 + 18 * index}" xml:space="preserve">{spans}</text>\n')
    frame = (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 704 456" width="704" font-family="monospace" font-size="14" fill="#cdd9e5">'
    )
    return f'{frame}\n<rect width="704" height="456" rx="6" fill="#1c2128"/>\n{"".join(rows)}</svg>\n'


with tempfile.TemporaryDirectory() as folder:
    (SOURCE / "docs/review.svg").write_text(drawn(screen(Path(sys.argv[1]).resolve(), Path(folder))))
