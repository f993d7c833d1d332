//! Per-test verdicts, read from real runners.

use serde_json::json;

use crate::support::*;

/// Each project has the tests `one` to `four`, which each want a word in `source`. On the base `one` and `two` pass.
/// The change mends `three` and breaks `two`, and puts a test `five` in the place of `one`.
struct Suite<'a> {
    run: &'a str,
    /// More keys of the check.
    keys: &'a str,
    /// The file of the tests: its name, its start, each test with `%` for its word, and its end.
    tests: [&'a str; 4],
    /// What the runner calls a test.
    name: &'a str,
    files: &'a [(&'a str, &'a str)],
}

impl Suite<'_> {
    fn world(&self) -> World {
        let [file, start, test, end] = self.tests;
        let tests = ["one", "two", "three", "four"].map(|word| test.replace('%', word)).concat();
        let config = format!(
            "ignore = ['target', 'build', '*.xml', '!pom.xml', '__pycache__', '.pytest_cache', 'Cargo.lock']\n\
             [[check]]\nname = 'it'\nrun = '''{}'''\n{}",
            self.run, self.keys
        );
        let tests = format!("{start}{tests}{end}");
        World::new(
            &[self.files, &[("sandbox.toml", &config), ("source", "one two\n"), (file, &tests)]].concat(),
        )
    }

    #[track_caller]
    fn compares(&self, world: &World) {
        let name = |word: &str| self.name.replace('%', word);
        let edit =
            format!("echo three five >source; sed -i 's/\\(\\b\\|_\\)one\\b/\\1five/g' {}", self.tests[0]);
        let ran =
            world.sh(&format!("sandbox apply --json --guard enforce -- sh -c {}", quote(&edit))).exits(1);
        let lists = [
            ("fixed", "three"),
            ("broken", "two"),
            ("still_failing", "four"),
            ("added", "five"),
            ("removed", "one"),
        ];
        let ran = lists
            .iter()
            .fold(ran, |ran, (list, word)| ran.has(&format!("/checks/0/tests/{list}"), json!([name(word)])));
        let gap = ran.json()["checks"][0]["gap"].as_str().unwrap().to_owned();
        assert!(gap.starts_with(&format!("broken: {}\n", name("two"))) && !gap.contains("\\x1b"), "{gap}");
    }

    #[track_caller]
    fn allows_known_failures(&self, world: &World) {
        world
            .sh("sandbox apply --allow-known-failures -- sh -c 'echo three >>source'")
            .exits(0)
            .says(&format!("which fail on the base too: {}", self.name.replace('%', "four")))
            .says("green, with 1 known failure");
    }

    #[track_caller]
    fn works(&self) {
        let world = self.world();
        self.compares(&world);
        self.allows_known_failures(&world);
    }
}

const RUST: Suite<'_> = Suite {
    run: "cargo test --lib --no-fail-fast --color always -- --color always",
    keys: "",
    tests: [
        "src/lib.rs",
        "",
        "#[test] fn %() { assert!(include_str!(\"../source\").contains(\"%\")) }\n",
        "",
    ],
    name: "%",
    files: &[
        ("Cargo.toml", "[package]\nname = 'app'\nedition = '2021'\n"),
        (".config/nextest.toml", "[profile.default.junit]\npath = 'junit.xml'\n"),
    ],
};

const PYTEST: Suite<'_> = Suite {
    run: "python3 -m pytest -q --color=yes",
    keys: "",
    tests: ["test_it.py", "", "def test_%(): assert '%' in open('source').read()\n", ""],
    name: "test_it.py::test_%",
    files: &[],
};

const TAP: Suite<'_> = Suite {
    run: "sh tests/run.sh",
    keys: "",
    tests: [
        "tests/run.sh",
        "echo 1..4\n",
        "n=$((n + 1)); if grep -q % source; then echo ok $n - %; else echo not ok $n - %; bad=1; fi\n",
        "exit ${bad:-0}\n",
    ],
    name: "%",
    files: &[],
};

#[test]
fn cargo_test() {
    RUST.works();
}

#[test]
#[ignore = "needs scripts/install-tools"]
fn nextest() {
    let (run, keys) = ("cargo nextest run --no-fail-fast", "report = 'target/nextest/default/junit.xml'");
    let suite = Suite { run, keys, name: "app::%", ..RUST };
    suite.compares(&suite.world());
}

#[test]
#[ignore = "needs scripts/install-tools"]
fn pytest() {
    PYTEST.works();
}

#[test]
fn unittest() {
    let start =
        "import sys, unittest\nprint('ERROR: log (noise)', file=sys.stderr)\nclass It(unittest.TestCase):\n";
    let test = "    def test_%(self): self.assertIn('%', open('source').read())\n";
    let (run, name) = ("python3 -W ignore -m unittest -v", "test_it.It.test_%");
    Suite { run, tests: ["test_it.py", start, test, ""], name, ..PYTEST }.works();
}

#[test]
#[ignore = "needs scripts/install-tools"]
fn go_test() {
    let start = "package app\nimport (\"os\"; \"strings\"; \"testing\")\n";
    let test = "func Test_%(t *testing.T) { s, _ := os.ReadFile(\"source\"); if !strings.Contains(string(s), \"%\") { t.Fail() } }\n";
    let files = &[("go.mod", "module app\ngo 1.18\n")];
    let tests = ["app_test.go", start, test, ""];
    let suite = Suite { run: "go test -vet=off ./...", keys: "", tests, name: "Test_%", files };
    suite.works();

    // A run that names only its failures has lost no test when they are mended.
    let quiet = Suite { run: "GOFLAGS= go test -vet=off ./...", ..suite }.world();
    quiet
        .sh("sandbox apply --json --guard enforce -- sh -c 'echo three four >>source'")
        .exits(0)
        .has("/checks/0/tests/fixed", json!(["Test_four", "Test_three"]))
        .has("/checks/0/tests/removed", json!([]));
}

#[test]
fn plain_tap_is_compared_and_cannot_be_told_to_leave_known_failures_out() {
    let world = TAP.world();
    TAP.compares(&world);
    world.sh("sandbox apply --allow-known-failures -- touch other").exits(1);
}

#[test]
#[ignore = "needs scripts/install-tools"]
fn node_and_bats() {
    let start =
        "const test = require('node:test'), assert = require('node:assert'), fs = require('node:fs');\n";
    let test = "test('%', () => { assert.ok(fs.readFileSync('source').includes('%')); });\n";
    Suite { run: "node --test", tests: ["it.test.js", start, test, ""], ..TAP }.works();
    let bats =
        Suite { run: "bats it.bats", tests: ["it.bats", "", "@test % {\n grep % source\n}\n", ""], ..TAP };
    bats.compares(&bats.world());
}

#[test]
#[ignore = "needs scripts/install-tools"]
fn ctest() {
    let start = "cmake_minimum_required(VERSION 3.16)\nproject(app NONE)\nenable_testing()\n";
    let tests = ["CMakeLists.txt", start, "add_test(NAME % COMMAND grep % ${CMAKE_SOURCE_DIR}/source)\n", ""];
    let run = "cmake -B build && ctest --quiet --test-dir build --output-junit junit.xml";
    Suite { run, keys: "report = 'build/junit.xml'", tests, ..TAP }.works();
}

#[test]
#[ignore = "needs scripts/install-tools"]
fn maven() {
    let plugins = ["resources", "compiler", "surefire"].map(|name| {
        let versions = format!("/usr/share/maven-repo/org/apache/maven/plugins/maven-{name}-plugin");
        let version = World::new(&[]).ok(&format!("ls {versions} | sort -V | tail -1"));
        format!(
            "<plugin><artifactId>maven-{name}-plugin</artifactId><version>{}</version></plugin>",
            version.trim()
        )
    });
    let pom = format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>app</groupId><artifactId>app</artifactId><version>1</version>\
         <properties><maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target></properties>\
         <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>\
         <build><plugins>{}</plugins></build></project>",
        plugins.concat()
    );
    let start = "import java.nio.file.*; import org.junit.Test; public class AppTest {\n";
    let test = "@Test public void %() throws Exception { assert Files.readString(Path.of(\"source\")).contains(\"%\"); }\n";
    let suite = Suite {
        run: "MAVEN_OPTS=-XX:TieredStopAtLevel=1 mvn -q -o -Dmaven.repo.local=$HOME/.m2/repository test",
        keys: "report = 'target/surefire-reports/TEST-*.xml'",
        tests: ["src/test/java/AppTest.java", start, test, "}\n"],
        name: "AppTest::%",
        files: &[("pom.xml", &pom)],
    };
    let world = suite.world();
    world.ok("mkdir ~/.m2; cp -r --symbolic-link /usr/share/maven-repo ~/.m2/repository");
    suite.compares(&world);
}

#[test]
fn every_report_leads_with_what_broke() {
    let world = TAP.world();
    let ran = world
        .sh("sandbox apply --guard enforce --github --junit ../junit.xml -- sed -i s/two// source")
        .exits(1)
        .says("VERIFY-it: fail\nbroken: two\nstill failing: four, three\n");
    assert!(ran.out.lines().last().unwrap().contains("title=it::two broke"), "{}", ran.out);
    assert!(world.read("../junit.xml").contains("<failure message=\"two broke"));
}

#[test]
fn only_failures_that_the_base_has_are_known_and_only_if_the_rest_pass_by_themselves() {
    let start = "import atexit, os, unittest\nSOURCE = open('source').read()\nif 'late' in SOURCE: atexit.register(os._exit, 1)\nclass T(unittest.TestCase):\n";
    let tests = ["test_it.py", start, "  def test_%(self): self.assertIn('%', SOURCE)\n", ""];
    let world =
        Suite { run: "python3 -m unittest -v", keys: "allow_known_failures = true", tests, ..TAP }.world();
    let apply = |edit: &str| world.sh(&format!("sandbox apply --json -- sh -c {}", quote(edit)));
    apply("touch other").exits(0).has("/checks/0/known_failures", 2);
    apply("echo one three four >source").exits(1).says("1 test did not fail on the base");
    apply("echo late >>source").exits(1);
    world.sh("sandbox apply --allow-known-failures --check false -- touch other").exits(1);
}

#[test]
#[ignore = "needs scripts/install-tools"]
fn a_runner_that_stops_at_a_known_failure_is_red() {
    let world = Suite { run: "python3 -m pytest -x", ..PYTEST }.world();
    world.sh("sandbox apply --allow-known-failures -- touch other").exits(1).says("the runner stopped early");
}

#[test]
fn a_report_that_is_missing_stale_or_no_junit_is_never_green() {
    let good = "<testsuite><testcase name=\"a\"/></testsuite>";
    let world = World::new(&[
        (
            "sandbox.toml",
            "guard = 'enforce'\nignore = ['r.xml']\n[[check]]\nrun = '! test -e given || cp given r.xml'\nreport = 'r.xml'",
        ),
        ("given", good),
        ("r.xml", good),
    ]);
    let apply = |edit: &str| world.sh(&format!("sandbox apply -- sh -c {}", quote(edit)));
    apply("sed -i '1s/^/\\xef\\xbb\\xbf/' given").exits(0);
    apply("iconv -t UTF-16 r.xml >given").exits(0);
    apply("rm given").exits(1).says("the check did not write it");
    apply("echo '<html/>' >given").exits(1).says("JUnit starts with <testsuites>");
    apply("sed -i 's#/>#><failure/></testcase>#' given")
        .exits(1)
        .says("reports 1 failure, though it exited with 0");
}
