"""What kept outputs and a check's `inputs` save: landings in a row against the same work on the host."""

import json
import shlex
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from measure import Row, ratio, sh

LANDINGS = 20
PARTS = 5


@dataclass
class Sample:
    """A project of several parts. `part` gives the path and the text of one, in one of its versions."""

    name: str
    files: dict[str, str]
    part: Callable[[int, int], tuple[str, str]]
    check: str
    inputs: list[str]
    setup: str = ""
    warm: tuple[str, ...] = ()


def c_part(index: int, version: int) -> tuple[str, str]:
    body = "unsigned s = x; for (unsigned i = 0; i < x; i++) s = s * {0} + (s >> 3) % (i + {0}); return s;"
    functions = "".join(f"unsigned f{index}_{n}(unsigned x) {{ {body.format(n + 3)} }}\n" for n in range(300))
    return f"src/part{index}.c", f"int version{index} = {version};\n{functions}"


def rust_part(index: int, version: int) -> tuple[str, str]:
    shape = "#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)] pub struct S{0}(pub String, pub Vec<u32>);"
    use = 'pub fn f{0}(all: Vec<S{0}>) -> Option<String> {{ all.iter().max().map(|s| format!("{{s:?}}")) }}'
    items = "".join(f"{shape.format(n)}\n{use.format(n)}\n" for n in range(60))
    return f"part{index}/src/lib.rs", f"{items}pub fn version() -> u32 {{ {version} }}\n"


def js_part(index: int, version: int) -> tuple[str, str]:
    functions = "".join(f"exports.f{n} = x => x * {n * 7919 % 10007} + {index};\n" for n in range(7000))
    return f"src/part{index}.js", f"exports.version = {version};\n{functions}"


MAKE = Sample(
    "make",
    {
        "Makefile": "CFLAGS = -O2\ntest: prog\n\t./prog\nprog: $(patsubst %.c,%.o,$(wildcard src/*.c))\n\tcc -o $@ $^\n",
        "src/main.c": "int main(void) { return 0; }\n",
        ".gitignore": "*.o\nprog\n",
    },
    c_part,
    "make",
    ["Makefile", "src"],
)
WARM_MAKE = replace(MAKE, name="make with `warm`", warm=("*.o", "prog"))
CMAKE = Sample(
    "CMake",
    {
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.13)\nproject(p C)\nfile(GLOB all src/*.c)\nadd_executable(prog ${all})\n",
        "src/main.c": MAKE.files["src/main.c"],
        ".gitignore": "build\n",
    },
    c_part,
    "cmake -B build -DCMAKE_BUILD_TYPE=Release && cmake --build build && build/prog",
    ["CMakeLists.txt", "src"],
)
CARGO = Sample(
    "cargo",
    {
        "Cargo.toml": '[package]\nname = "whole"\nedition = "2021"\n[dependencies]\n'
        + "".join(f'part{n} = {{ path = "part{n}" }}\n' for n in range(PARTS)),
        "src/main.rs": "fn main() {}\n#[test]\nfn versions() {\n"
        + "".join(f"    assert!(part{n}::version() < 100);\n" for n in range(PARTS))
        + "}\n",
        ".gitignore": "target\n",
        **{f"part{n}/Cargo.toml": f'[package]\nname = "part{n}"\nedition = "2021"\n' for n in range(PARTS)},
    },
    rust_part,
    "cargo test --offline",
    ["Cargo.*", "src", "part*"],
)
NPM = Sample(
    "npm with `warm`",
    {
        "package.json": json.dumps({"scripts": {"test": "node build.js"}, "dependencies": {"packer": "file:packer.tgz"}}),
        "build.js": """const fs = require("fs"), pack = require("packer");
fs.mkdirSync("dist", {recursive: true});
for (const name of fs.readdirSync("src")) {
  const [from, to] = [`src/${name}`, `dist/${name}.br`];
  if (!fs.existsSync(to) || fs.statSync(to).mtimeMs < fs.statSync(from).mtimeMs) fs.writeFileSync(to, pack(fs.readFileSync(from)));
}
""",
        ".gitignore": "node_modules\ndist\n",
    },
    js_part,
    "npm test",
    ["package*.json", "build.js", "src"],
    "npm ci --offline --no-audit --no-fund",
    ("dist",),
)
# The one dependency comes from a file, so that no registry is needed, and has as many files as a small real tree.
PACK = """mkdir package; echo '{"name": "packer", "version": "1.0.0"}' >package/package.json
echo 'module.exports = require("zlib").brotliCompressSync' >package/index.js
for n in $(seq 1000); do echo "// $n" >package/f$n.js; done; tar czf packer.tgz package; rm -r package
npm install --offline --no-audit --no-fund --silent"""


def seconds(folder: Path, line: str) -> float:
    start = time.perf_counter()
    sh(folder, f"exec 2>&1; {line}")
    return time.perf_counter() - start


def make_project(top: Path, sample: Sample, inputs: bool = False) -> tuple[Path, float]:
    """Gives the folder, which the host has built, and how long that took."""
    folder = Path(tempfile.mkdtemp(prefix="warm-", dir=top))
    config = (
        f'warm = {json.dumps(sample.warm)}\n[[check]]\nrun = "{sample.check}"\ninputs = {json.dumps(sample.inputs if inputs else [])}\n'
    )
    if sample.setup:
        config += f'[[setup]]\nrun = "{sample.setup}"\ninputs = ["package-lock.json"]\n'
    parts = dict(sample.part(index, 0) for index in range(PARTS))
    for name, text in {**sample.files, **parts, "sandbox.toml": config, "README": "0\n"}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    if sample.setup:
        sh(folder, PACK)
    took = seconds(folder, sample.check)
    sh(folder, "git init -q; git add -A; git commit -qm base")
    return folder, took


def land(folder: Path, path: str, text: str) -> float:
    proposal = folder.parent / "warm-proposal.json"
    proposal.write_text(json.dumps({"edits": [{"op": "write_file", "path": path, "content": text}]}))
    took = seconds(folder, f"sandbox apply --proposal {proposal} --commit")
    if (folder / path).read_text() != text:
        raise SystemExit(f"{path} did not land")
    return took


def landings(top: Path, sample: Sample) -> Row:
    """The two sides take turns, so that noise falls on both alike. Each runs the set-up once."""
    (ours, _), (hosts, build) = make_project(top, sample), make_project(top, sample)
    here, there = [], []
    for step in range(LANDINGS):
        path, text = sample.part(step % PARTS, step + 1)
        here.append(land(ours, path, text))
        (hosts / path).write_text(text)
        setup = seconds(hosts, sample.setup) if sample.setup and step == 0 else 0
        there.append(setup + seconds(hosts, sample.check))
    low, _, high = statistics.quantiles([one / other for one, other in zip(here, there, strict=True)], method="inclusive")
    detail = f"{sum(here):.1f} / {sum(there):.1f} s in all; a full build takes {build:.1f} s"
    work = f"{LANDINGS} landings in a row, {sample.name}"
    return Row(work, "the same edits and commands on the host", sum(here) / sum(there), 1.1, detail, (low, high))


def readme_edit(top: Path, sample: Sample) -> Row:
    folder, _ = make_project(top, sample, inputs=True)
    land(folder, *sample.part(0, 1))
    edits = [land(folder, "README", f"{step}\n") for step in range(1, 11)]
    check = [seconds(folder, "sandbox verify --no-cache")]
    return ratio(f"a README edit, {sample.name.split()[0]} check with `inputs`", "the check, with `--no-cache`", edits, check, 0.05)


def in_a_row(top: Path) -> Iterator[Row]:
    return (landings(top, sample) for sample in (MAKE, WARM_MAKE, CMAKE, CARGO, NPM))


def second_round(top: Path) -> Iterator[Row]:
    """The fixer notes when it starts, so a round is the time from one start to the next, with the verdict."""
    (ours, _), (hosts, _), clock = make_project(top, CARGO), make_project(top, CARGO), Path(tempfile.mkdtemp(dir=top))
    fix = 'sed -i "\\$s/{.*}/{ $RANDOM }/" part0/src/lib.rs; cargo build -q --offline'
    hook, here, there = shlex.quote(f"date +%s.%N >>{clock}/starts; {fix}"), list[float](), list[float]()
    for _ in range(7):
        loop = f"sandbox loop --max-attempts 4 --tests false --write {clock} --fix-hook {hook}"
        starts = sh(ours, f": >{clock}/starts; {loop} >/dev/null 2>&1 || cat {clock}/starts").split()
        here.append(float(starts[2]) - float(starts[1]))
        there.append([seconds(hosts, fix) for _ in range(2)][1])
    yield ratio("the second round of a loop whose fixer runs `cargo build`", "the same edit and build on the host", here, there, 1.2)


def inputs(top: Path) -> Iterator[Row]:
    return (readme_edit(top, sample) for sample in (MAKE, CARGO, NPM))


GROUPS = {"landings": in_a_row, "second-round": second_round, "inputs": inputs}
