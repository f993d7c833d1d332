"""What the guard costs: how many more runs of the check, and how much time beside them."""

from collections.abc import Iterator
from pathlib import Path

from measure import Row, ratio, sh, times
from rows import fresh, shell

MODULES = 200
SOURCE = "echo 'LIMIT = 2' >>app/m0.py"
TESTS = f"{SOURCE}; printf '\\n    def test_more(self):\\n        self.assertEqual(m0.LIMIT, 2)\\n' >>tests/test_m0.py"


def guard(top: Path) -> Iterator[Row]:
    folder, tally = top / "guard", top / "guard-runs"
    sh(top, "mkdir -p guard/app guard/tests guard-runs; touch guard/app/__init__.py guard/tests/__init__.py")
    for index in range(MODULES):
        (folder / f"app/m{index}.py").write_text(f"def add(n):\n    return n + {index}\n")
        (folder / f"tests/test_m{index}.py").write_text(
            f"import unittest\n\nfrom app import m{index}\n\n\nclass Add(unittest.TestCase):\n"
            f"    def test_one(self):\n        self.assertEqual(m{index}.add(1), {index + 1})\n"
        )
    check = f"echo >>{tally}/runs; python3 -m unittest -v"
    (folder / "sandbox.toml").write_text(f"ignore = ['__pycache__']\n[[check]]\nrun = '{check}'\n")
    sh(folder, "python3 -m compileall -q .; sleep 1.1")

    def apply(mode: str, script: str) -> str:
        return f"sandbox apply --write {tally} --guard {mode} -- sh {tally}/{script}"

    for script, edit, work, most in [("source", SOURCE, "touches no test", 1), ("tests", TESTS, "adds a test", 3)]:
        (tally / script).write_text(edit)
        # The first guarded run has the base remembered.
        sh(folder, f"{apply('enforce', script)} >/dev/null")
        runs = int(sh(folder, f": >{tally}/runs; {apply('enforce', script)} >/dev/null; wc -l <{tally}/runs"))
        yield Row(f"runs of the check under the guard, for a change that {work}", "`--guard off`", runs, most, f"{runs} / 1")
        guarded, plain = times(folder, [apply("enforce", script), apply("off", script)], runs=5)
        yield ratio(f"time under the guard, for a change that {work}", "`--guard off`", guarded, plain, None)


def first_verdict(top: Path) -> Iterator[Row]:
    spin = "python3 -c 'for _ in range(40_000_000): pass'"
    suites = [("waits", "sleep 3", 1.3), ("uses both cores", f"{spin} & {spin}; wait", None)]
    for index, (kind, load, target) in enumerate(suites):
        test = "import unittest\n\nimport app\n\n\nclass Limit(unittest.TestCase):\n    def test_one(self):\n        self.assertTrue(app.LIMIT)\n"
        config = f'ignore = ["__pycache__"]\n[[check]]\nrun = "{load}; python3 -m unittest -v"\n'
        folder = fresh(top, f"first-{index}", {"app.py": "LIMIT = 1\n", "test_app.py": test, "sandbox.toml": config})
        fix = "echo 'LIMIT = 2' >app.py; printf '\\n    def test_two(self):\\n        self.assertEqual(app.LIMIT, 2)\\n' >>test_app.py"
        # Each verdict is on a base that has not been run.
        new_base = shell("date +%N >>README")
        ours, theirs = times(folder, [f"sandbox apply -- {shell(fix)}", shell(f"{load}; python3 -m unittest")], 1, new_base, rounds=5)
        yield ratio(f"the first verdict on a fix with a new test, in a suite that {kind}", "one run of the suite", ours, theirs, target)


GROUPS = {"guard": guard, "first-verdict": first_verdict}
