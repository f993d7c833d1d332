//! Real toolchains. Each project is green with `init`'s config and no flags, and red with a breaking change, on
//! both back ends.

mod databases;
mod init;
mod outside;

use crate::fence::network::Company;
use crate::support::*;

/// `file` holds `1 + 1`, which the project's test needs to be 2. `build` prepares it on the host.
fn matrix(files: &[(&str, &str)], build: &str, file: &str) {
    let world = World::new(files);
    world.ok(build);
    for (backend, old, harmless) in [("overlay", "1 + 1", "3 - 1"), ("copy", "3 - 1", "4 - 2")] {
        let apply = |new: &str| {
            let edit =
                serde_json::json!({"op": "search_replace", "path": file, "search": old, "replace": new});
            world.sh(&format!("cd $(cat $W/place 2>/dev/null || pwd); test -e sandbox.toml || sandbox init; echo '{edit}' | sandbox apply --backend {backend} --commit --proposal -"))
        };
        apply("1 + 2").exits(1).says("VERIFY-test: fail");
        apply(harmless).exits(0).says("VERIFY-test: pass").says("landed 1 file");
    }
}

const CRATE: [(&str, &str); 4] = [
    ("Cargo.toml", "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\ndep = { path = 'dep' }"),
    ("src/lib.rs", "pub const SUM: i32 = 1 + 1;\n#[test]\nfn adds() { assert_eq!(SUM, dep::TWO); }"),
    ("dep/Cargo.toml", "[package]\nname = 'dep'\nedition = '2021'"),
    ("dep/src/lib.rs", "pub const TWO: i32 = 2;"),
];

const MAKE: [(&str, &str); 3] = [
    ("Makefile", "test: app\n\t./app\napp: app.o"),
    ("app.c", "int main(void) { return 1 + 1 != 2; }"),
    (".gitignore", "/app"),
];

const PYTHON: [(&str, &str); 3] = [
    (
        "pyproject.toml",
        "[build-system]\nrequires = ['setuptools']\nbuild-backend = 'setuptools.build_meta'\n[project]\nname = 'calc'\nversion = '1'",
    ),
    ("src/calc/__init__.py", "def two(_=None):\n    return 1 + 1\n"),
    (
        "tests/test_calc.py",
        "import calc, multiprocessing, socket\n\
         def test_workers():\n    with multiprocessing.Pool(2) as pool:\n        assert pool.map(calc.two, [0]) == [2]\n\
         def test_server():\n    server = socket.create_server(('127.0.0.1', 0))\n    socket.create_connection(server.getsockname())\n",
    ),
];

#[test]
fn cargo() {
    matrix(&CRATE, "cargo test", "src/lib.rs");
}

#[test]
fn cargo_builds_a_file_that_the_host_has_put_back_with_an_old_date() {
    let world = World::new(&CRATE);
    world.ok("sandbox init; cargo test; sed -i s/2/3/ dep/src/lib.rs; touch -d 2001-01-01 dep/src/lib.rs; cargo test");
    for backend in BACKENDS {
        world.sh(&format!("sandbox apply --backend {backend} -- touch notes")).exits(1);
    }
    world.sh("sandbox agent -- touch notes").exits(1);
}

#[test]
fn cargo_rebuilds_only_what_the_change_touches() {
    let world = World::new(&CRATE);
    world.ok("cargo test; sandbox init");
    for backend in BACKENDS {
        let log = |change| {
            world
                .sh(&format!(
                    "cat $(sandbox apply --json --backend {backend} -- {change} | jq -r .checks[0].full_log)"
                ))
                .exits(0)
        };
        log("touch notes").never_says("Compiling").says("1 passed");
        log("sed -i s/adds/sums/ src/lib.rs").says("Compiling app").never_says("Compiling dep");
    }
}

#[test]
fn cargo_with_a_path_dependency_beside_the_project() {
    matrix(
        &CRATE,
        "mv dep ..; sed -i \"s#'dep' }#'../dep' }#\" Cargo.toml; cargo test; sandbox init; sandbox trust",
        "src/lib.rs",
    );
}

#[test]
fn make_with_gcc() {
    matrix(&MAKE, "make test", "app.c");
}

#[test]
fn git_in_a_worktree() {
    let build = "sed -i 's#./app#git status \\&\\& git log -1 \\&\\& ./app#' Makefile; git init -q; git add .; git commit -qm 1; git worktree add ../tree; echo $W/tree >../place";
    matrix(&MAKE, build, "app.c");
}

#[test]
fn git_with_a_submodule_and_inside_one() {
    let build = "sed -i 's#./app#git status \\&\\& ./app#' Makefile; git init -q; git add .; git commit -qm 1; git init -q ../outer; cd ../outer; \
        git -c protocol.file.allow=always submodule add ../project lib; git commit -qm 1";
    matrix(&MAKE, &format!("{build}; echo $W/outer/lib >../place"), "app.c");
    matrix(
        &MAKE,
        &format!(
            "{build}; printf 'test:\\n\\tgit submodule status && make -C lib' >Makefile; echo $W/outer >../place"
        ),
        "lib/app.c",
    );
}

#[test]
#[ignore = "needs scripts/install-tools"]
fn slow_pytest_in_a_venv_with_an_editable_install() {
    matrix(
        &PYTHON,
        "python3 -m venv .venv && .venv/bin/pip install --no-index -f $TOOLS/wheels pytest -e . && .venv/bin/pytest",
        "src/calc/__init__.py",
    );
}

#[test]
#[ignore = "needs scripts/install-tools"]
fn pytest_in_a_uv_environment_with_an_editable_install() {
    let build = "uv=$TOOLS/venv/bin/uv; $uv venv --offline && $uv pip install --offline --no-index -f $TOOLS/wheels pytest -e .";
    matrix(&PYTHON, build, "src/calc/__init__.py");
    // Without namespaces the install points at the real project, so it has to fail and not pass on the old code.
    let world = World::new(&PYTHON).denying(&[libc::SYS_unshare]);
    world.ok(&format!("{build}; sandbox init; rm tests/*; echo 'import calc\ndef test(): assert calc.two() == 2' >tests/test_a.py"));
    world
        .sh("deny sandbox apply -- sed -i s/1/5/ src/calc/__init__.py")
        .exits(1)
        .says("No module named 'calc'");
}

#[test]
#[ignore = "needs scripts/install-tools"]
fn npm() {
    let files = [
        (
            "package.json",
            r#"{"name": "app", "scripts": {"test": "node --test"}, "dependencies": {"dep": "file:dep"}}"#,
        ),
        ("dep/package.json", r#"{"name": "dep", "version": "1.0.0"}"#),
        ("dep/index.js", "exports.two = 1 + 1;"),
        (
            "app.test.js",
            "require('node:test')('two', () => require('node:assert').equal(require('dep').two, 2));",
        ),
    ];
    matrix(&files, "npm install --offline --no-audit", "dep/index.js");
}

#[test]
#[ignore = "needs scripts/install-tools"]
fn go() {
    let test = "package app\nimport \"testing\"\nfunc TestTwo(t *testing.T) { if Two != 2 { t.Fatal(Two) } }";
    matrix(
        &[
            ("go.mod", "module app\ngo 1.18"),
            ("app.go", "package app\nconst Two = 1 + 1"),
            ("app_test.go", test),
        ],
        "go test",
        "app.go",
    );
}

#[test]
#[ignore = "needs scripts/install-tools --slow"]
fn slow_maven_offline() {
    let plugin = |name: &str| {
        format!("<plugin><artifactId>maven-{name}-plugin</artifactId><version>@{name}</version></plugin>")
    };
    let pom = format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>app</groupId><artifactId>app</artifactId><version>1</version>\
         <properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target></properties>\
         <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>\
         <build><plugins>{}</plugins></build></project>",
        ["resources", "compiler", "surefire"].map(plugin).concat()
    );
    let files = [
        ("pom.xml", &*pom),
        ("src/main/java/App.java", "class App { static int two() { return 1 + 1; } }"),
        (
            "src/test/java/AppTest.java",
            "public class AppTest { @org.junit.Test public void two() { org.junit.Assert.assertEquals(2, App.two()); } }",
        ),
    ];
    // Java finds its home in the password file, so the test's own is named.
    let build = "mkdir ~/.m2 .mvn; cp -r --symbolic-link /usr/share/maven-repo ~/.m2/repository; echo \"-Dmaven.repo.local=$HOME/.m2/repository\" >.mvn/maven.config; \
        for p in resources compiler surefire; do sed -i s/@$p/$(ls /usr/share/maven-repo/org/apache/maven/plugins/maven-$p-plugin | sort -V | tail -1)/ pom.xml; done";
    matrix(&files, build, "src/main/java/App.java");
}

#[test]
#[ignore = "needs scripts/install-tools"]
fn maven_reaches_an_allowed_repository_through_the_users_proxy() {
    let id = "<groupId>own</groupId><artifactId>parent</artifactId><version>1</version>";
    let pom = |rest: String| format!("<project><modelVersion>4.0.0</modelVersion>{rest}</project>");
    let mirror = "<settings><mirrors><mirror><id>own</id><mirrorOf>*</mirrorOf><url>http://repo.invalid/</url></mirror></mirrors></settings>";
    let world = World::new(&[
        ("pom.xml", &pom(format!("<parent>{id}<relativePath/></parent><artifactId>app</artifactId>"))),
        ("../shared/own/parent/1/parent-1.pom", &pom(format!("{id}<packaging>pom</packaging>"))),
        ("../home/.m2/settings.xml", mirror),
    ]);
    let company = Company::serving(world.path("shared"));
    // Java finds its home in the password file, so the test's own is named.
    let maven = "--env MAVEN_OPTS=\"-Duser.home=$HOME -XX:TieredStopAtLevel=1\" -- mvn --batch-mode validate";
    world.ok(&format!("HTTP_PROXY=127.0.0.1:{} sandbox run --allow-host repo.invalid {maven}", company.port));
    assert!(company.heard().contains("GET http://repo.invalid/own/parent/1/parent-1.pom"));
}

#[test]
#[ignore = "needs scripts/install-tools --slow"]
fn slow_gradle_reaches_an_allowed_repository_through_the_users_proxy() {
    let build = "repositories { maven { url 'http://repo.invalid/' } }\n\
        configurations { own }\ndependencies { own 'own:lib:1@txt' }\n\
        task show { doLast { println configurations.own.singleFile.text } }";
    let pom = "<project><groupId>own</groupId><artifactId>lib</artifactId><version>1</version></project>";
    let world = World::new(&[
        ("build.gradle", build),
        ("../shared/own/lib/1/lib-1.pom", pom),
        ("../shared/own/lib/1/lib-1.txt", "from the company"),
    ]);
    let company = Company::serving(world.path("shared"));
    let run = format!("GRADLE_USER_HOME=~/.gradle HTTPS_PROXY=127.0.0.1:{} sandbox run", company.port);
    world.sh(&format!("{run} --allow-host repo.invalid -- gradle -q show")).exits(0).says("from the company");
    world
        .sh(&format!("{run} --allow-host other.invalid -- gradle -q show"))
        .fails()
        .says("refused repo.invalid");
}

#[test]
#[ignore = "needs scripts/install-tools"]
fn pnpm_uses_the_hosts_store_and_puts_none_into_the_project() {
    let world = World::new(&[
        ("package.json", r#"{"name": "app", "dependencies": {"dep": "file:../shared/dep.tgz"}}"#),
        ("../shared/package/package.json", r#"{"name": "dep", "version": "1.0.0"}"#),
        (".gitignore", "node_modules"),
        ("../home/.npmrc", "offline=true\nupdate-notifier=false"),
    ]);
    let path = "PATH=$PATH:$TOOLS/node/node_modules/.bin";
    world.ok("tar -C $SHARED -czf $SHARED/dep.tgz package");
    let apply = |command: &str| {
        let ran =
            world.sh(&format!("{path} sandbox apply --json --read $SHARED --check true -- pnpm {command}"));
        let files = ran.exits(0).json()["change"]["files"].clone();
        Vec::from_iter(files.as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap().to_owned()))
    };
    assert_eq!(apply("install"), ["pnpm-lock.yaml"]);
    world.ok(&format!("{path} pnpm install"));
    assert_eq!(apply("remove dep"), ["package.json", "pnpm-lock.yaml"]);
}

#[test]
fn tar_unpacks_the_files_of_strangers() {
    let world = World::new(&[("d/a", "1")]).denying(&[libc::SYS_unshare]);
    world.ok("tar --owner 4242 --group 4243 -cf d.tar d; rm -r d");
    for wrapper in ["", "deny"] {
        let owner = world.ok(&format!("{wrapper} sandbox run -- sh -c 'tar -xf d.tar && stat -c %u d/a'"));
        assert_eq!(owner, world.ok("id -u"));
    }
}

#[test]
#[ignore = "needs root"]
fn as_root_tar_cannot_fill_a_read_only_folder_and_the_hint_mends_it() {
    let world = World::new(&[("d/a", "1")]);
    world.ok("chmod 555 d; tar -cf d.tar d; rm -r d");
    world.sh("sandbox run -- tar -xf d.tar").fails().says("drop_root = true");
    world.write("sandbox.toml", "[fence]\ndrop_root = true");
    world.ok("sandbox run -- tar -xf d.tar");
}

#[test]
#[ignore = "needs scripts/install-tools"]
fn cmake() {
    let lists = "cmake_minimum_required(VERSION 3.16)\nproject(app NONE)\nenable_testing()\nadd_test(NAME two COMMAND sh ${CMAKE_SOURCE_DIR}/two.sh)";
    matrix(
        &[("CMakeLists.txt", lists), ("two.sh", "test $((1 + 1)) = 2"), ("Makefile", "all:")],
        "true",
        "two.sh",
    );
}
