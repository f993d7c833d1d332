"""What a lasting scratch costs."""

from collections.abc import Iterator
from pathlib import Path

from measure import Row, name, project, ratio, sh, times
from rows import STATUS, c_project, shell

ENTER = "sandbox run --scratch {} -- true"


def scratches(top: Path) -> Iterator[Row]:
    folder = project(top, 100_000)
    # What an earlier try made is moved aside, since the disk is slow for a while after so many deletions.
    aside = f"for made in ../own-state ../tree; do [ ! -e $made ] || mv $made $(mktemp -dp {top}); done; git worktree prune; sync"
    first = f"env SANDBOX_STATE_DIR={top}/own-state {ENTER.format('first')}"
    ours, theirs = times(folder, [first, "git worktree add -q --detach ../tree"], 1, shell(aside))
    yield ratio("the first named scratch, 100,000 files", "`git worktree add`", ours, theirs, 1.5)

    sh(folder, f"{aside}; sandbox run --scratch again -- sed -i 1s/old/new/ {name(1)}")
    commands = [ENTER.format("further"), ENTER.format("again"), STATUS]
    further, again, status = times(folder, commands, 5, shell("sandbox discard further || true"))
    yield ratio("a further scratch, 100,000 files", "`git status`", further, status, 1.5)
    yield ratio("entering a scratch again, 100,000 files", "`git status`", again, status, 1.5)

    def used() -> int:
        return int(sh(top, "du -sB1 state").split()[0])

    before = used()
    sh(folder, f"sandbox run --scratch edited -- sed -i 1s/old/new/ {name(2)}")
    yield Row("disk for a further scratch with one edit, 100,000 files", "", (used() - before) / 1e6, 1, "", unit=" MB")

    differing = " ".join(name(index) for index in range(0, 100_000, 1_000))
    sh(folder, f"git switch -qc other; sed -i 1s/old/other/ {differing}; git commit -qam other; git switch -q -; sleep 1.1; git status -s")
    opened, status = times(folder, [ENTER.format("from --from other"), STATUS], 5, shell("sandbox discard from || true"))
    yield ratio("a scratch `--from` a branch that differs in 100 of 100,000 files", "`git status`", opened, status, 2.0)

    sh(folder, "sandbox discard --all")
    for index in range(20):
        sh(folder, f"sandbox apply --scratch s{index} --check true -- sed -i 1s/old/new/ {name(index)}")
    listed, status = times(folder, ["sandbox list", STATUS], 5)
    yield ratio("`list` with 20 judged scratches, 100,000 files", "`git status`", listed, status, 1.5)
    sh(folder, "sandbox discard --all")

    folder, edit = project(top, 1_000), "sh -c 'git ls-files | xargs sed -i 1s/old/new/'"
    sh(folder, f"git checkout -q .; sandbox apply --scratch shown --check true -- {edit}; cp -a . ../shown; cd ../shown; {edit}")
    shown, stat = times(folder, ["sandbox show shown", "git -C ../shown diff --stat"], 10)
    yield ratio("`show`, 1,000 changed files", "`git diff --stat`", shown, stat, 2.0)
    sh(folder, "sandbox discard shown")

    folder = c_project(top, "second-build", 12)
    build = shell("for i in $(seq 200); do make -s; done")
    sh(folder, "sandbox run --scratch built -- make -s; make -s")
    inside, entry, host = times(folder, [f"sandbox run --scratch built -- {build}", ENTER.format("built"), build], 2)
    yield ratio("a second build in a scratch, less the entry", "the host", [time - min(entry) for time in inside], host, 1.1)


GROUPS = {"scratches": scratches}
