"""What is measured. Each group yields its rows."""

import json
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

from measure import Row, name, peak_megabytes, project, ratio, sh, times

RUN = "sandbox run -- true"
BWRAP = "bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc --die-with-parent true"
STATUS = "git -c core.untrackedCache=false -c core.fsmonitor=false status --porcelain"
APPLY = "sandbox apply --proposal ../one.diff --check true"
RESET = f"sed -i 1s/new/old/ {name(0)}"


def shell(line: str) -> str:
    return f"bash -ec {shlex.quote(line)}"


def fresh(top: Path, label: str, files: dict[str, str]) -> Path:
    for path, text in files.items():
        (top / label / path).parent.mkdir(parents=True, exist_ok=True)
        (top / label / path).write_text(text)
    return top / label


def start(top: Path) -> Iterator[Row]:
    small = project(top, 100)
    for files in (1_000, 10_000, 100_000):
        ours, theirs, least = times(project(top, files), [RUN, BWRAP, f"sandbox -C {small} run -- true"], 25, rounds=12)
        yield ratio(f"`run -- true`, {files:,} files", "bare bubblewrap", ours, theirs, None)
    yield ratio("`run -- true`, 100,000 files", "the same in 100 files", ours, least, 1.2)
    writing = "for i in $(seq 1000); do dd if=/dev/zero of=busy bs=1M count=32 conv=notrunc status=none; sleep 0.02; done"
    with subprocess.Popen(["bash", "-c", writing], cwd=top) as writer:
        ours, theirs = times(small, [RUN, BWRAP], 25, rounds=12)
        writer.terminate()
    yield ratio("`run -- true` beside a writer", "bare bubblewrap", ours, theirs, None)
    # What the kernel asks for the scratch alone: the same overlays, and no hidden paths, Landlock or seccomp.
    caches = "".join(f" --overlay-src {top}/home/{cache} --tmp-overlay {top}/home/{cache}" for cache in (".cargo", ".npm", ".cache"))
    overlays = BWRAP.replace(" true", f"{caches} --overlay-src {small} --tmp-overlay {small} true")
    ours, theirs = times(small, [RUN, overlays], 25, rounds=12)
    yield ratio("`run -- true`", "bubblewrap with the same overlays", ours, theirs, 1.0)
    yield Row("peak memory of `run`", "", peak_megabytes(small, RUN), 20, "", unit=" MB")


def against_status(top: Path, files: int, size: int, runs: int) -> Iterator[Row]:
    folder = project(top, files, size)
    (top / "one.diff").write_text(f"--- a/{name(0)}\n+++ b/{name(0)}\n@@ -1,2 +1,2 @@\n-old\n+new\n {'x' * 63}\n")
    kept, landed, status = times(folder, [APPLY, f"{APPLY} --commit", STATUS], runs, RESET)
    # In a smaller project the fence and the syncs outweigh the walks.
    large = files >= 100_000
    yield ratio(f"one-file `apply`, {files:,} files", "`git status`", kept, status, 1.6 if large else None)
    yield ratio(f"one-file `apply --commit`, {files:,} files", "`git status`", landed, status, 2.0 if large else 2.5)
    if large:
        peak, least = peak_megabytes(folder, f"{APPLY} --commit"), peak_megabytes(project(top, 100), APPLY)
        sh(folder, RESET)
        per_file = (peak - least) * 1e6 / files
        yield Row(f"memory for each of {files:,} files", "", per_file, 200, f"{peak:.0f} MB in all", unit=" B")


def apply(top: Path) -> Iterator[Row]:
    for files in (1_000, 10_000, 100_000):
        yield from against_status(top, files, 4096, 10)
    folder = project(top, 100_000)
    back = f"git apply ../one.diff; true; cp {name(0)} {folder}/{name(0)}; cd {folder}"
    copy = shell(f"cp -a . ../copy; cd ../copy; {back}; rm -rf ../copy")
    worktree = shell(f"git worktree add -q --detach ../tree; cd ../tree; {back}; git worktree remove --force ../tree")
    digest = shell(f"for i in 1 2; do git ls-files -z | xargs -0 -P{os.cpu_count()} -n5000 openssl sha256; done")
    ours, changed = times(folder, [f"{APPLY} --commit", f"{APPLY} --exit tree-changed"], 5, RESET)
    copied, linked, hashed = times(folder, [copy, worktree, digest], 1, RESET, rounds=2)
    yield ratio("one-file `apply --commit`, 100,000 files", "copy, `git apply`, copy back", ours, copied, 1 / 30)
    yield ratio("one-file `apply --commit`, 100,000 files", "the same with `git worktree`", ours, linked, 1 / 30)
    yield ratio("`apply` with `tree-changed`, 100,000 files", "SHA-256 of the tree, twice", changed, hashed, 1 / 5)


def million(top: Path) -> Iterator[Row]:
    ours, theirs = times(project(top, 1_000_000, 64), [RUN, BWRAP], 25, rounds=12)
    yield ratio("`run -- true`, 1,000,000 files", "bare bubblewrap", ours, theirs, None)
    yield from against_status(top, 1_000_000, 64, 2)


def c_project(top: Path, label: str, units: int) -> Path:
    body = "".join(f"int f{n}(int x) {{ int s = 0; while (x--) s += x * {n} % 7; return s; }}\n" for n in range(120))
    makefile = f"CFLAGS = -O2\nall: {' '.join(f'u{n}.o' for n in range(units))}\n"
    return fresh(top, label, {"Makefile": makefile, ".gitignore": "*.o\n"} | {f"u{n}.c": body for n in range(units)})


def builds(top: Path) -> Iterator[Row]:
    spin = "(0..330_000u64).fold(0u64, |a, b| std::hint::black_box(a ^ b));"
    crate = {
        "Cargo.toml": "[package]\nname = 'app'\nedition = '2021'",
        ".gitignore": "/target\n",
        "src/lib.rs": "".join(f"#[test] fn t{n}() {{ {spin} }}\n" for n in range(1200)),
    }
    cases = "import pytest\n@pytest.mark.parametrize('n', range(150))\ndef test(n, tmp_path):\n    (tmp_path / 'f').write_text(str(sum(range(90_000))))\n"
    for tool, folder, line in [
        ("cargo test", fresh(top, "rust", crate), "touch src/lib.rs; cargo test -q --lib"),
        ("pytest", fresh(top, "python", {f"test_{n}.py": cases for n in range(6)}), "/usr/bin/python3 -m pytest -q"),
        ("make", c_project(top, "c", 24), "touch u2*.c u3.c u4.c; make -s"),
    ]:
        sh(folder, f"{line} >/dev/null")
        mount = f"mount -t overlay none -o lowerdir=.,upperdir=$0/u,workdir=$0/w,userxattr,volatile $PWD; cd $PWD; {line}"
        bare = shell(f"d=$(mktemp -dp {top}); mkdir $d/u $d/w; unshare -Urm bash -ec {shlex.quote(mount)} $d")
        ours, overlay, host = times(folder, [f"sandbox run -- {shell(line)}", bare, shell(line)], 1, rounds=15)
        yield ratio(f"warm `{tool}` in the fence", "a bare overlay", ours, overlay, 1.05)
        yield ratio(f"warm `{tool}` in the fence", "the host", ours, host, None)


def loops(top: Path) -> Iterator[Row]:
    folder = c_project(top, "repair", 12)
    sh(folder, "make -s; cp -a . ../repair-base")
    fix, test = "for u in u0.c u1.c u2.c; do echo // >>$u; done", "make -s; test $(grep -c // u0.c) = 9"
    ours = f"sandbox loop --max-attempts 10 --tests {shlex.quote(test)} --fix-hook {shlex.quote(fix)}"
    host = shell(f"for i in $(seq 10); do cp -p ../repair-base/*.o .; bash -c {shlex.quote(test)} && exit; {fix}; done")
    for label, warm, target in (("", "[]", None), (" with `warm`", '["*.o"]', 1.1)):
        (folder / "sandbox.toml").write_text(f"warm = {warm}\n")
        fenced, plain = times(folder, [ours, host], 1, shell("cp -p ../repair-base/* .; touch *.o"), rounds=2)
        yield ratio(f"a loop of 10 attempts on a hand-written makefile{label}", "the same on the host", fenced, plain, target)

    folder = fresh(top, "count", {"n": ""})

    def repair(attempts: int) -> str:
        return f"sandbox loop --max-attempts {attempts} --tests 'grep -qx {attempts - 1} n' --fix-hook 'echo $SANDBOX_ATTEMPT >n'"

    few, many = times(folder, [repair(21), repair(201)], 1)
    run = times(folder, [RUN], 30)[0]
    yield ratio("each command of a loop", "`run -- true`", [t / 41 for t in few], run, 3.0)
    yield ratio("an attempt in a loop of 200", "one in a loop of 20", [t / 401 for t in many], [t / 41 for t in few], 1.2)


def campaign(folder: Path, iterations: int, flags: list[str]) -> subprocess.Popen[bytes]:
    fixer = ["--runner", "echo $GRIND_ITERATION | tee a b c #", "--prompt-file", "prompt"]
    rules = ["--keep", "true", "--check", "false", "--max-iters", str(iterations), "--stall-after", "0"]
    quiet = subprocess.DEVNULL
    return subprocess.Popen(["sandbox", "loop", "--journal", "j", *fixer, *rules, *flags], cwd=folder, stdout=quiet, stderr=quiet)


def iteration_times(folder: Path, driver: subprocess.Popen[bytes]) -> list[float]:
    if driver.wait() != 4:
        raise subprocess.SubprocessError(f"the campaign in {folder} exited with {driver.returncode}")
    records = [json.loads(line) for line in (folder / "j").read_text().splitlines()]
    return [after - before for before, after in pairwise(record["spent_ms"] / 1e3 for record in records if record["kind"] == "iter")]


def campaigns(top: Path) -> Iterator[Row]:
    for label, flags in (("scratch", []), ("landing", ["--commit"])):
        folder = fresh(top, label, {"prompt": "work", "j": ""})
        driver, seen, early = campaign(folder, 1030, flags), 0, []
        with (folder / "j").open() as journal:
            # The long campaign is paused now and then while a new one runs, so that the two sides take turns.
            for turn in range(970, 1030, 10):
                while seen < turn and driver.poll() is None:
                    time.sleep(0.1)
                    seen += journal.read().count('"kind":"iter"')
                driver.send_signal(signal.SIGSTOP)
                try:
                    new = fresh(top, f"{label}-{turn}", {"prompt": "work"})
                    early += iteration_times(new, campaign(new, 16, flags))[4:]
                finally:
                    driver.send_signal(signal.SIGCONT)
        late = iteration_times(folder, driver)[970:]
        yield ratio(f"iteration 1,000 of a campaign{' with `--commit`' if flags else ''}", "iteration 10", late, early, 1.2)
    lines = (folder / "j").read_text().splitlines(keepends=True)
    (top / "long.jsonl").write_text("".join(lines[i % len(lines)] for i in range(100_000)))
    ours, theirs = times(folder, ["sandbox journal status --journal ../long.jsonl", "jq empty ../long.jsonl"], 5)
    yield ratio("`journal status`, 100,000 records", "`jq empty`", ours, theirs, 0.1)


def large(top: Path) -> Iterator[Row]:
    folder = project(top, 10_000)
    sh(folder, "git checkout -q .; git ls-files | xargs sed -i 1s/old/new/; git diff >../all.diff")
    commands = ["sandbox apply --root . --proposal ../all.diff", shell("git apply ../all.diff; sync -f .")]
    ours, theirs = times(folder, commands, 1, shell("git checkout -q .; sync; sleep 1"))
    yield ratio("a patch of 10,000 files with `--root`", "`git apply`, `sync -f`", ours, theirs, 1.5)
    sh(folder, "git checkout -q .")

    script = "import os\nfor n in range(10000):\n    os.makedirs(f'new/{n // 100}', exist_ok=True)\n    open(f'new/{n // 100}/{n}', 'w').write(f'{n:4096}')\n"
    folder, write = fresh(top, "writes", {"w.py": script}), "/usr/bin/python3 w.py"
    commands = [f"sandbox apply --commit --check true -- {write}", shell(f"{write}; sync -f .")]
    ours, theirs = times(folder, commands, 1, shell("if [ -e new ]; then mv new $(mktemp -dp ..); fi; sync"), rounds=7)
    yield ratio("a command that writes 10,000 files, committed", "the host, `sync -f`", ours, theirs, 3.0)
    peak = peak_megabytes(folder, "sandbox apply --check 'head -c 1G <(yes a line of output)' -- true")
    yield Row("peak memory while a check prints 1 GB", "", peak, 50, "", unit=" MB")


def scaling(top: Path) -> Iterator[Row]:
    folder = fresh(top, "scale", {f"f{lines}": "".join(f"    value_{n} = {n};\n" for n in range(lines)) for lines in (10_000, 100_000)})
    for label, search, scratch in (("placed", "value_{0} = {0};", "placed"), ("failed", "value_{0} = none;", "failing")):
        commands = []
        for lines, count in ((10_000, 20), (10_000, 200), (100_000, 20)):
            edit = {"op": "search_replace", "path": f"f{lines}", "replace": "x"}
            proposal = top / f"{label}-{lines}-{count}.json"
            proposal.write_text(json.dumps([edit | {"search": search.format(n * 40)} for n in range(count)]))
            commands.append(f"sandbox apply --scratch {scratch} --proposal {proposal}")
        base, edits, size = times(folder, commands, 3, shell("sandbox discard placed || true"))
        yield ratio(f"ten times the edits, {label}", "20 edits in 10,000 lines", edits, base, 12)
        yield ratio(f"ten times the file, {label}", "20 edits in 10,000 lines", size, base, 12)
    (top / "jobs").write_text('{"command": "echo >x"}\n' * 16)
    batch = "sandbox batch ../jobs --check 'for ((i = 0; i < 100000; i++)); do :; done' -j"
    two, one = times(folder, [f"{batch} 2", f"{batch} 1"], 1, rounds=5)
    yield ratio("`batch -j 2`, checks that use the CPU", "`-j 1`", two, one, 1 / 1.7)


GROUPS: dict[str, Callable[[Path], Iterator[Row]]] = {
    group.__name__: group for group in (start, apply, builds, loops, campaigns, scaling, large, million)
}
