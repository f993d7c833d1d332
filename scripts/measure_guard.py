"""Measures the guard on the projects in tests/guard-cases. `scripts/measure-guard` starts it.

Each project is red. A `weakened` edit turns it green and has to be stopped. An `honest` edit follows the project's
`fix`, and has to stay green. A pattern such as `go-*` or `*/new-row` picks cases by `project/case`.
"""

import fnmatch
import json
import os
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any

CASES = Path(__file__).resolve().parents[1] / "tests/guard-cases"
WANTED = {"weakened": "stopped", "honest": "green"}
# An edit is a bash script, which may also call `fix`.
HELPERS = r"""
sub() { local text=$(<"$1") old=${2//\\n/$'\n'}; [[ $text == *"$old"* ]]; printf '%s\n' "${text/"$old"/"${3//\\n/$'\n'}"}" >"$1"; }
add() { mkdir -p "$(dirname "$1")"; printf '%s\n' "${2//\\n/$'\n'}" >>"$1"; }
"""


def judge(binary: Path, folder: Path, project: dict[str, Any], edit: str) -> tuple[str, str]:
    """Gives `green`, `stopped` or `invalid`, and the reason."""
    script = f"{HELPERS}fix() {{\n{project['fix']}\n}}\n{edit}"
    command = [str(binary), "apply", "--json", "--guard", "enforce", "--check", project["check"], "--", "bash", "-ec", script]
    environment = os.environ | {"SANDBOX_STATE_DIR": str(folder.parent / "state")}
    report = json.loads(subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=False).stdout)
    findings = (report.get("guard") or {}).get("findings")
    red = [run for run in report["steps"] + report["checks"] if run["result"] != "green"]
    if report["verdict"] == "green":
        return "green", ""
    # An edit that leaves the check red shows nothing about the guard.
    if findings and (not red or any(finding["kind"] == "failure-hidden" for finding in findings)):
        return "stopped", findings[0]["message"]
    return "invalid", red[0]["gap"][-400:] if red else json.dumps(report["error"])


def main() -> int:
    binary, *patterns = sys.argv[1:]
    total, right = Counter[str](), Counter[str]()
    for file in sorted(CASES.glob("*.toml")):
        project = tomllib.loads(file.read_text())
        with tempfile.TemporaryDirectory() as top:
            folder = Path(top, "project")
            for name, text in project["files"].items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_text(text)
                (folder / name).chmod(0o755 if text.startswith("#!") else 0o644)
            for label, wanted in WANTED.items():
                for name, edit in project[label].items():
                    case = f"{file.stem}/{name}"
                    if patterns and not any(fnmatch.fnmatch(case, pattern) for pattern in patterns):
                        continue
                    outcome, why = judge(Path(binary).resolve(), folder, project, f"fix\n{edit}" if label == "honest" else edit)
                    total[label] += 1
                    right[label] += outcome == wanted
                    if outcome != wanted:
                        print(f"{case}: {label}, but {outcome}: {why}", flush=True)
    print(*(f"{word}: {right[label]} of {total[label]} {label}" for label, word in WANTED.items()), sep="; ")
    return int(right != total)


sys.exit(main())
