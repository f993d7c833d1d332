"""Timing with hyperfine, peak memory, and the projects that the rows share."""

import json
import os
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Row:
    work: str
    against: str
    value: float
    target: float | None
    detail: str
    spread: tuple[float, float] | None = None
    unit: str = "×"

    @property
    def met(self) -> bool:
        return self.target is None or self.value <= self.target


def sh(folder: Path, line: str) -> str:
    return subprocess.run(["bash", "-ec", line], cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def times(folder: Path, commands: list[str], runs: int, prepare: str = "", rounds: int = 3) -> list[list[float]]:
    """Times each command `runs` times in each round. Rounds take turns, so that noise falls on all alike."""
    results: list[list[float]] = [[] for _ in commands]
    report = folder.parent / "hyperfine.json"
    flags = ["-N", "-i", "--runs", str(runs), "--warmup", str(runs // 5), "--export-json", str(report)]
    for _ in range(rounds):
        before = ["--prepare", prepare] if prepare else []
        subprocess.run(["hyperfine", *flags, *before, *commands], cwd=folder, check=True, capture_output=True)
        for samples, result in zip(results, json.loads(report.read_text())["results"], strict=True):
            # Some rows time a red. Any other code means that the work was not done.
            expected = 1 if "--scratch failing" in result["command"] else 0
            if set(result["exit_codes"]) != {expected}:
                raise subprocess.SubprocessError(f"{result['command']} exited with {set(result['exit_codes'])}")
            samples += result["times"]
    return results


def ratio(work: str, against: str, ours: list[float], theirs: list[float], target: float | None) -> Row:
    """The ratio of the medians. Its spread is our quartiles over their median."""
    mine, base = statistics.median(ours), statistics.median(theirs)
    low, _, high = statistics.quantiles(ours, method="inclusive")
    return Row(work, against, mine / base, target, f"{mine * 1e3:,.1f} / {base * 1e3:,.1f} ms", (low / base, high / base))


def peak_megabytes(folder: Path, line: str) -> float:
    """The most that the command, or any process of it, held."""
    report = folder.parent / "peak"
    sh(folder, f"/usr/bin/time -f %M -o {report} {line} >/dev/null")
    return int(report.read_text()) * 1024 / 1e6


def name(index: int) -> str:
    return f"d{index // 10_000}/d{index // 100 % 100}/f{index % 100}.txt"


def project(top: Path, files: int, size: int = 4096) -> Path:
    """A committed git project with a hundred files in each folder."""
    folder = top / f"files-{files}"
    if not folder.exists():
        for index in range(files):
            if index % 100 == 0:
                (folder / name(index)).parent.mkdir(parents=True)
            (folder / name(index)).write_text("old\n" + ("x" * 63 + "\n") * (size // 64))
        # Git trusts no file as new as its index, so the index is written again a second later.
        sh(folder, "git init -q; git add -A; git commit -qm base; sleep 1.1; git update-index -q --force-write-index; git status -s")
        os.sync()
    return folder
