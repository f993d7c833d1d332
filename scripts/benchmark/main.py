"""Runs the benchmark: main.py BINARY [--write] [GROUP...]. With --write, it puts their rows in docs/."""

import html
import importlib
import math
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from measure import Row, sh

DOCS = Path(__file__).resolve().parents[2] / "docs"
# Each file named rows*.py offers its groups in GROUPS.
GROUPS: dict[str, Callable[[Path], Iterator[Row]]] = {
    name: group
    for file in sorted(Path(__file__).parent.glob("rows*.py"))
    for name, group in importlib.import_module(file.stem).GROUPS.items()
}
HEADER = "| work | against | result | spread | medians | target |\n| --- | --- | --- | --- | --- | --- |"


def line(row: Row) -> str:
    spread = f"{row.spread[0]:.3g}–{row.spread[1]:.3g}" if row.spread else ""
    target = f"≤ {row.target:.3g}{'' if row.met else ', **missed**'}" if row.target else ""
    return f"| {row.work} | {row.against} | {row.value:.3g}{row.unit} | {spread} | {row.detail} | {target} |"


def merged(table: str, rows: list[Row]) -> list[str]:
    """The table's lines, with these rows in place of their earlier results."""
    lines = [text for text in table.splitlines() if text.startswith("|")][2:] + [line(row) for row in rows]
    return list({tuple(text.split(" | ")[:2]): text for text in lines}.values())


def chart(lines: list[str]) -> str:
    """Each ratio that has a target, as a dot on a logarithmic scale, with the target as a tick."""

    def x(value: float) -> float:
        return round(560 + 90 * (math.log10(value) + 2.5), 1)

    pattern = r"\| (.*) \| (.*) \| ([\d.]+)× \|.*≤ ([\d.]+)(.*)\|"
    rows = [found.groups() for text in lines if (found := re.fullmatch(pattern, text))]
    height = 20 * len(rows) + 50
    parts = [f'<rect width="930" height="{height}" fill="white"/>']
    for mark in (0.01, 0.1, 1, 10):
        parts.append(f'<path d="M{x(mark)} 10V{height - 25}" stroke="#ccc"/>')
        parts.append(f'<text x="{x(mark)}" y="{height - 10}" text-anchor="middle">{mark}×</text>')
    for y, (work, against, value, target, missed) in zip(range(25, height, 20), rows, strict=False):
        label = html.escape(f"{work} / {against}".replace("`", ""))
        parts.append(f'<text x="550" y="{y + 4}" text-anchor="end">{label}</text>')
        parts.append(f'<path d="M{x(float(target))} {y - 7}v14" stroke="black" stroke-width="2"/>')
        parts.append(f'<circle cx="{x(float(value))}" cy="{y}" r="4" fill="{"#d55e00" if missed.strip() else "#0072b2"}"/>')
    body = "\n".join(parts)
    return f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 930 {height}" font-family="sans-serif" font-size="12">\n{body}\n</svg>\n'


def machine(top: Path) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    peers = ", ".join(sh(top, "bwrap --version; git --version; jq --version").splitlines())
    disk = sh(top, "findmnt -no FSTYPE -T .").strip()
    kernel = platform.release().split("-")[0]
    return f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, Linux {kernel}, {disk}; {peers}."


def main() -> None:
    binary, *words = sys.argv[1:]
    groups = [word for word in words if word != "--write"] or list(GROUPS)
    if unknown := set(groups) - set(GROUPS):
        raise SystemExit(f"no such group: {', '.join(unknown)}; there are {', '.join(GROUPS)}")
    top = Path(tempfile.mkdtemp(prefix="sandbox-bench-"))
    try:
        # A home with the usual caches, so that the fence has them to mount.
        sh(top, f"mkdir -p bin home/.cargo home/.npm home/.cache; cp {binary} bin/sandbox")
        (top / "home/.gitconfig").write_text("[user]\nname = bench\nemail = bench@example.invalid\n[gc]\nauto = 0\n")
        os.environ.setdefault("RUSTUP_HOME", str(Path.home() / ".rustup"))
        os.environ.update(HOME=f"{top}/home", SANDBOX_STATE_DIR=f"{top}/state", PATH=f"{top}/bin:{os.environ['PATH']}")
        about, rows, failed = machine(top), [], []
        print(f"{about}\n\n{HEADER}", flush=True)
        for group in groups:
            try:
                for row in GROUPS[group](top):
                    print(line(row), flush=True)
                    rows.append(row)
            except subprocess.SubprocessError as error:
                failed.append(f"{group}: {error}")
        if "--write" in words:
            page = DOCS / "benchmarks.md"
            before, earlier, after = page.read_text().split("<!-- table -->")
            lines = merged("" if groups == list(GROUPS) else earlier, rows)
            table = "\n".join([HEADER, *lines])
            page.write_text(f"{before}<!-- table -->\n{about}\n\n{table}\n<!-- table -->{after}")
            (DOCS / "benchmarks.svg").write_text(chart(lines))
        if failed:
            raise SystemExit("\n".join(failed))
    finally:
        subprocess.run(["sh", "-c", 'chmod -R u+rwx "$0"; rm -rf "$0"', top], check=False)


main()
