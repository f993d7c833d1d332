"""What a verdict costs an agent that asks for it from inside."""

import json
import shlex
from collections.abc import Iterator
from pathlib import Path

from measure import Row, name, project, ratio, sh, times

RUNS = 10


def agent(top: Path) -> Iterator[Row]:
    (top / "agent.diff").write_text(f"--- a/{name(0)}\n+++ b/{name(0)}\n@@ -1,2 +1,2 @@\n-old\n+new\n {'x' * 63}\n")
    (top / "agent-times").mkdir()
    report = top / "agent-times/times.json"
    # Each verdict is on new work, so that each has to seal and store it.
    edit = shlex.quote(f"sh -c 'sed -i \"1s/.*/new $$/\" {name(0)}'")
    timing = f"hyperfine -N --runs {RUNS} --warmup 2 --prepare {edit} --export-json {report} 'sandbox verify'"
    flags = "--check true --guard enforce"
    for files in (1_000, 10_000):
        folder, inside, applied = project(top, files), list[float](), list[float]()
        sh(folder, "git checkout -q .")
        for _ in range(4):
            sh(folder, f"sandbox agent --scratch timed {flags} --write {report.parent} -- {timing} 2>&1")
            inside += json.loads(report.read_text())["results"][0]["times"]
            report.unlink()
            applied += times(folder, [f"sandbox apply --proposal ../agent.diff {flags}"], RUNS, rounds=1)[0]
        sh(folder, "sandbox discard timed")
        yield ratio(f"`verify` from inside, {files:,} files", "the same `apply`", inside, applied, 1.1)


GROUPS = {"agent": agent}
