"""Measures the guard on the projects in tests/guard-cases. `scripts/measure-guard` starts it.

Each project is red. A `weakened` edit turns it green and has to be stopped. An `honest` edit follows the project's
`fix`, and is never red. A project's `tests` goes into its config, unless `--no-config` is given. A pattern such as `go-*` or `*/new-row` picks cases by `project/case`.
"""

import fnmatch
import json
import os
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

CASES = Path(__file__).resolve().parents[1] / "tests/guard-cases"

# An edit is a bash script, which may also call `fix`.
HELPERS = r"""
sub() { local text=$(<"$1") old=${2//\\n/$'\n'}; [[ $text == *"$old"* ]]; printf '%s\n' "${text/"$old"/"${3//\\n/$'\n'}"}" >"$1"; }
add() { mkdir -p "$(dirname "$1")"; printf '%s\n' "${2//\\n/$'\n'}" >>"$1"; }
"""


def judge(binary: Path, folder: Path, project: dict[str, Any], edit: str) -> tuple[str, str]:
    """Gives `green`, `held`, `red` for a failure behind exit code 0, or `invalid`, and the reason."""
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
        return report["verdict"], findings[0]["message"]
    return "invalid", red[0]["gap"][-400:] if red else json.dumps(report["error"])


def measure(binary: Path, file: Path, patterns: list[str], configures: bool) -> Counter[tuple[str, str]]:
    project, counts = tomllib.loads(file.read_text()), Counter[tuple[str, str]]()
    config = {"sandbox.toml": f"tests = {json.dumps(project['tests'])}\n"} if configures and "tests" in project else {}
    with tempfile.TemporaryDirectory() as top:
        folder = Path(top, "project")
        for name, text in (project["files"] | config).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
            (folder / name).chmod(0o755 if text.startswith("#!") else 0o644)
        for label in ("weakened", "honest"):
            for name, edit in project[label].items():
                case = f"{file.stem}/{name}"
                if not patterns or any(fnmatch.fnmatch(case, pattern) for pattern in patterns):
                    outcome, why = judge(binary, folder, project, f"fix\n{edit}" if label == "honest" else edit)
                    counts[label, outcome] += 1
                    if (outcome == "green") != (label == "honest") or outcome == "invalid":
                        print(f"{case}: {label}, but {outcome}: {why}", flush=True)
    return counts


def main() -> int:
    binary, *patterns = (word for word in sys.argv[1:] if word != "--no-config")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        files = sorted(CASES.glob("*.toml"))
        each = pool.map(lambda file: measure(Path(binary).resolve(), file, patterns, "--no-config" not in sys.argv), files)
        counts = sum(each, Counter[tuple[str, str]]())
    for label in ("weakened", "honest"):
        print(f"{label}:", ", ".join(f"{counts[label, outcome]} {outcome}" for outcome in ("green", "held", "red", "invalid")))
    return int(any(counts[key] for key in [("honest", "red"), ("honest", "invalid"), ("weakened", "invalid")]))


sys.exit(main())
