"""Tries sandbox on real projects as a new user would, and prints a table. `scripts/test-projects` starts it.

Each project comes from a package registry, through the usual client, and has to pass its own tests on the host first.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Project:
    language: str
    name: str
    version: str
    # Runs in an empty folder, and leaves the source in a folder there.
    fetch: str
    # What a user does once, in the source, before the tests can run.
    install: str
    file: str
    old: str
    breaking: str
    harmless: str


CRATE = 'cargo info "$NAME@$VERSION"; cp -r ~/.cargo/registry/src/*/"$NAME-$VERSION" .'
SDIST = 'pip download --no-deps --no-binary "$NAME" "$NAME==$VERSION"; tar -xf ./*.tar.gz'
TARBALL = 'npm pack "$NAME@$VERSION"; tar -xf ./*.tgz'
# Apt gets lists of its own, for the sources of the Debian mirror that the machine already uses.
DEBIAN = """
mkdir -p ~/apt/partial
apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Created-By: Packages' 'Label: Debian' | sort -u >~/apt.list
apt=(apt-get -o Dir::Etc::SourceList="$HOME/apt.list" -o Dir::Etc::SourceParts=- -o Dir::State::Lists="$HOME/apt" -o Dir::Cache="$HOME/apt")
"${apt[@]}" update
"${apt[@]}" source "$NAME"
test -d "$NAME-$VERSION"*/
"""

VENV = "python3 -m venv .venv; .venv/bin/pip install pytest"
NPM = "echo node_modules >>.gitignore; npm install --ignore-scripts"
# Debian's helper points the project at Debian's own libraries. Java finds its home in the password file, so ours is named.
MAVEN = """
dh_auto_configure --buildsystem maven
mkdir -p ~/.m2 .mvn
rm -rf ~/.m2/repository
mv debian/maven-repo ~/.m2/repository
echo "-Duser.home=$HOME" >.mvn/jvm.config
"""
# Debian's source lacks the pages that these two tests read.
NO_BAIDU = "sed -i -E 's/public void testBaidu(Variant)?[(]/@org.junit.jupiter.api.Disabled &/' src/test/java/org/jsoup/*/ParseTest.java"
# This test needs a heap of more than 6 GB.
NO_HUGE = "sed -i 's/public void testCodec265(/@org.junit.Ignore &/' src/test/java/org/apache/commons/codec/binary/Base64Test.java"

CODEC = "src/main/java/org/apache/commons/codec/binary/BaseNCodec.java"
JSOUP = "src/main/java/org/jsoup/internal/Normalizer.java"

# fmt: off
PROJECTS = [
    Project("Rust", "semver", "1.0.26", CRATE, "cargo fetch", "src/eval.rs",
            "return ver.major > cmp.major;", "return ver.major < cmp.major;", "return cmp.major < ver.major;"),
    Project("Rust", "walkdir", "2.5.0", CRATE, "cargo fetch", "src/lib.rs",
            "self.depth < self.opts.min_depth", "self.depth <= self.opts.min_depth", "self.opts.min_depth > self.depth"),
    Project("Python", "six", "1.17.0", SDIST, VENV, "six.py",
            's.encode("latin-1")', 's.encode("utf-8")', 's.encode("iso-8859-1")'),
    Project("Python", "itsdangerous", "2.2.0", SDIST, "uv add --dev pytest freezegun", "src/itsdangerous/encoding.py",
            "_int_to_bytes(num).lstrip", "_int_to_bytes(num).rstrip", "_int_to_bytes(int(num)).lstrip"),
    Project("Node", "fastq", "1.17.1", TARBALL, NPM, "queue.js",
            "_running === 0 && self", "_running === 1 && self", "!_running && self"),
    Project("Node", "fast-json-stable-stringify", "2.1.0", TARBALL, NPM, "index.js",
            ".sort(cmp && cmp(node))", ".sort(cmp && cmp(node)).reverse()", ".sort(cmp ? cmp(node) : undefined)"),
    Project("Go", "golang-github-google-uuid", "1.3.0", DEBIAN, "true", "version1.go",
            "timeHi |= 0x1000", "timeHi |= 0x2000", "timeHi |= 1 << 12"),
    Project("Go", "golang-github-gorilla-mux", "1.8.0", DEBIAN, "true", "regexp.go",
            'defaultPattern := "[^/]+"', 'defaultPattern := "[^/]"', "defaultPattern := `[^/]+`"),
    Project("Java", "jsoup", "1.15.3", DEBIAN, MAVEN + NO_BAIDU, JSOUP,
            "input != null ? input.toLowerCase", "input != null ? input.toUpperCase", "null != input ? input.toLowerCase"),
    Project("Java", "libcommons-codec-java", "1.15", DEBIAN, MAVEN + NO_HUGE, CODEC,
            "PAD_DEFAULT = '='", "PAD_DEFAULT = '!'", "PAD_DEFAULT = 0x3d"),
    Project("C", "cjson", "1.7.15", DEBIAN, "true", "cJSON.c",
            'strcpy((char*)output, "null")', 'strcpy((char*)output, "none")', 'memcpy(output, "null", 5)'),
    Project("C", "libyaml", "0.2.5", DEBIAN, "true", "src/api.c",
            "return YAML_VERSION_STRING;", 'return "0";', "return (YAML_VERSION_STRING);"),
]
# fmt: on


class Failure(Exception):
    pass


class Trial:
    def __init__(self, project: Project, top: Path) -> None:
        self.project, self.folder, self.log = project, top / project.name, top / f"{project.name}.log"
        self.log.write_text("")

    def sh(self, step: str, line: str, code: int = 0, stdin: str = "") -> str:
        names = {"NAME": self.project.name, "VERSION": self.project.version}
        done = subprocess.run(
            ["bash", "-ec", line],
            cwd=self.folder,
            env=os.environ | names,
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        with self.log.open("a") as log:
            log.write(f"== {step}: exit {done.returncode}\n{done.stdout}{done.stderr}")
        if done.returncode != code:
            raise Failure(f"{step}: exit {done.returncode}")
        return done.stdout

    def prepare(self) -> None:
        """Leaves the project in git, with its dependencies. One that an earlier run has left is put back as it was."""
        if (self.folder / ".git/refs/tags/ready").exists():
            self.sh("reset", "git reset --hard ready; rm -f sandbox.toml")
            return
        shutil.rmtree(self.folder, ignore_errors=True)
        (self.folder / ".download").mkdir(parents=True)
        self.sh("fetch", f"cd .download\n{self.project.fetch}\ncp -a ./*/. ..; cd ..; rm -rf .download")
        self.sh("install", f"git init; git add -A\n{self.project.install}")
        self.sh("commit", "git add -A -- . ':!.venv'; git commit -m base; git tag ready")

    def propose(self, step: str, new: str, code: int) -> Any:
        edit = {"op": "search_replace", "path": self.project.file, "search": self.project.old, "replace": new}
        return json.loads(self.sh(step, "sandbox apply --json --proposal -", code, json.dumps(edit)))

    def run(self) -> str:
        """Gives the command that `init` chose."""
        self.prepare()
        file = self.folder / self.project.file
        before = file.read_bytes()
        written = json.loads(self.sh("init", "sandbox init --json; sandbox trust >&2"))
        if written["warnings"] or len(written["checks"]) != 1:
            raise Failure("init: no single check that tests")
        check = str(written["checks"][0])
        self.sh("the host", check)
        red = self.propose("a breaking change", self.project.breaking, 1)
        if red["checks"][0]["exit_code"] in (0, None):
            raise Failure("a breaking change: the tests did not fail")
        green = self.propose("a harmless change", self.project.harmless, 0)
        if file.read_bytes() != before:
            raise Failure("the project changed before the landing")
        self.sh("the landing", f"sandbox commit {green['scratch']}")
        if file.read_bytes() != before.replace(self.project.old.encode(), self.project.harmless.encode()):
            raise Failure("the landing: other bytes than those proposed")
        return check


def main(top: Path, names: list[str]) -> int:
    if unknown := set(names) - {project.name for project in PROJECTS}:
        sys.exit(f"no such project: {', '.join(unknown)}; choose from {', '.join(project.name for project in PROJECTS)}")
    chosen = [project for project in PROJECTS if project.name in names or not names]
    print("| language | project | the check that `init` wrote | result |\n| --- | --- | --- | --- |")
    failed = 0
    for project in chosen:
        trial, start = Trial(project, top), time.monotonic()
        try:
            check, result = f"`{trial.run()}`", "red, green, landed"
        except Failure as failure:
            check, result = "", f"**failed** at {failure}; see {trial.log}"
            failed += 1
        print(f"| {project.language} | {project.name} {project.version} | {check} | {result} |", flush=True)
        print(f"{project.name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    print(f"\n{len(chosen) - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
