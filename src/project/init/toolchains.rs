//! How each toolchain is recognised, and the command that runs its tests and names them.

use std::path::Path;

use super::packages::{self, Manager};
use super::survey::ProjectSurvey;

#[derive(Default)]
pub(super) struct Toolchain {
    pub name: &'static str,
    pub check: String,
    /// Without tests, the check only builds.
    pub has_tests: bool,
    /// Its outputs, in case the project does not ignore them.
    pub ignore: Vec<String>,
    pub manager: Option<&'static Manager>,
}

impl Toolchain {
    fn new(name: &'static str, check: impl Into<String>, has_tests: bool, ignore: &[&str]) -> Self {
        let ignore = ignore.iter().map(ToString::to_string).collect();
        Self { name, check: check.into(), has_tests, ignore, ..Self::default() }
    }
}

pub(super) fn detect(survey: &ProjectSurvey<'_>) -> Vec<Toolchain> {
    let languages = [cargo, node, python, go, java].iter().filter_map(|detect| detect(survey));
    let mut found: Vec<_> = languages.collect();
    // Beside a language's own tests, these mostly wrap them.
    if !found.iter().any(|toolchain| toolchain.has_tests) {
        let builders = [cmake(survey), make(survey)].into_iter().flatten();
        let best = builders.min_by_key(|builder| !builder.has_tests);
        found.extend(best.filter(|builder| builder.has_tests || found.is_empty()));
    }
    found
}

fn cargo(survey: &ProjectSurvey<'_>) -> Option<Toolchain> {
    let manifest: toml::Table = survey.read("Cargo.toml")?.parse().unwrap_or_default();
    // Left to itself, cargo tests only the package at the top of a workspace.
    let has_members = manifest.get("workspace").is_some_and(|own| own.get("default-members").is_none());
    let all = if has_members && manifest.contains_key("package") { " --workspace" } else { "" };
    Some(Toolchain {
        manager: Some(&packages::CARGO),
        ..Toolchain::new(
            "cargo",
            format!("cargo test{all} --no-fail-fast"),
            survey.mentions(".rs", &["test]", "```"]),
            &["/target/"],
        )
    })
}

fn node(survey: &ProjectSurvey<'_>) -> Option<Toolchain> {
    let manifest: serde_json::Value = serde_json::from_str(&survey.read("package.json")?).ok()?;
    let uses = |name: &str, lockfile| {
        survey.has(lockfile) || manifest["packageManager"].as_str().is_some_and(|own| own.starts_with(name))
    };
    let (runner, manager) = if uses("pnpm", "pnpm-lock.yaml") {
        ("pnpm", Some(&packages::PNPM))
    } else if uses("yarn", "yarn.lock") {
        ("yarn", None)
    } else {
        ("npm", Some(&packages::NPM))
    };
    // `npm init` writes a script that only fails.
    let script = manifest["scripts"]["test"].as_str().filter(|script| !script.contains("no test specified"));
    let check = match script {
        // Arguments reach the script's last command.
        Some(script) => {
            let pass = if runner == "npm" { " --" } else { "" };
            match script.rsplit(['&', ';', '|']).next().and_then(|last| last.split_whitespace().next()) {
                Some("jest") => format!("{runner} test{pass} --verbose"),
                Some("vitest") => format!("{runner} test{pass} --reporter=verbose"),
                _ => format!("{runner} test"),
            }
        }
        None => manifest["scripts"]["build"].as_str().map(|_| format!("{runner} run build"))?,
    };
    Some(Toolchain {
        manager,
        ..Toolchain::new(runner, check, script.is_some(), &["node_modules/", ".nyc_output/", "/coverage/"])
    })
}

fn python(survey: &ProjectSurvey<'_>) -> Option<Toolchain> {
    let is_test = |file: &&std::path::PathBuf| {
        let name = file.file_stem().unwrap_or_default().to_string_lossy();
        name.starts_with("test") || name.ends_with("_test")
    };
    let tests: Vec<_> = survey.files_ending(".py").filter(is_test).collect();
    let usual =
        |file: &Path| ["", "tests", "test"].iter().any(|folder| file.parent() == Some(Path::new(folder)));
    let is_package =
        ["pyproject.toml", "setup.py", "pytest.ini", "tox.ini"].iter().any(|name| survey.has(name));
    if !is_package && !tests.iter().any(|file| usual(file)) {
        return None;
    }
    let environment =
        [".venv", "venv"].into_iter().find(|folder| survey.has(&format!("{folder}/bin/python")));
    let python = match environment {
        _ if survey.has("uv.lock") => "uv run --frozen --offline python".into(),
        Some(folder) => format!("{folder}/bin/python"),
        None => "python3".into(),
    };
    let has_pytest = match environment {
        Some(folder) => survey.has(&format!("{folder}/bin/pytest")),
        None if survey.has("uv.lock") => {
            survey.read("uv.lock").is_some_and(|lock| lock.contains("name = \"pytest\""))
        }
        None => survey.host.which("pytest").is_some(),
    };
    let is_unittest = |file: &&std::path::PathBuf| {
        survey.read(file).is_some_and(|text| text.contains("unittest") && !text.contains("pytest"))
    };
    let runner = match tests.first().and_then(|file| file.parent()) {
        Some(folder) if !has_pytest && tests.iter().all(is_unittest) => {
            // Discovery enters only packages.
            match ["tests", "test"]
                .iter()
                .find(|name| folder == Path::new(name) && !survey.has(&format!("{name}/__init__.py")))
            {
                Some(folder) => format!("unittest discover -v -s {folder}"),
                None => "unittest -v".into(),
            }
        }
        _ => "pytest -v".into(),
    };
    let manager = survey.has("uv.lock").then_some(&packages::UV);
    // Pytest fails where it finds no test, so its green never stands for a mere build.
    let ignore = ["/.venv/", "/venv/", "*.egg-info/", ".coverage", "/.hypothesis/"];
    Some(Toolchain { manager, ..Toolchain::new("python", format!("{python} -m {runner}"), true, &ignore) })
}

fn go(survey: &ProjectSurvey<'_>) -> Option<Toolchain> {
    let has_tests = || survey.mentions("_test.go", &["func "]);
    survey.has("go.mod").then(|| Toolchain {
        manager: Some(&packages::GO),
        ..Toolchain::new("go", "go test -v ./...", has_tests(), &[])
    })
}

fn java(survey: &ProjectSurvey<'_>) -> Option<Toolchain> {
    let has_tests = || {
        [".java", ".kt", ".groovy", ".scala"]
            .iter()
            .any(|end| survey.mentions(end, &["@test", "junit", "testng", "spock", "scalatest"]))
    };
    let own = |wrapper: &str, program: &str| {
        if survey.has(wrapper) { format!("./{wrapper}") } else { program.into() }
    };
    if survey.has("pom.xml") {
        let maven = own("mvnw", "mvn");
        return Some(Toolchain::new(
            "maven",
            format!("{maven} --offline --batch-mode test"),
            has_tests(),
            &["target/"],
        ));
    }
    let builds = ["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"];
    builds.iter().any(|name| survey.has(name)).then(|| {
        let check = format!("{} --offline --no-daemon --continue test", own("gradlew", "gradle"));
        Toolchain::new("gradle", check, has_tests(), &["/build/", "/*/build/", ".gradle/"])
    })
}

fn cmake(survey: &ProjectSurvey<'_>) -> Option<Toolchain> {
    survey.read("CMakeLists.txt")?;
    let words = ["add_test", "discover_tests", "enable_testing"];
    let has_tests = survey.mentions("CMakeLists.txt", &words) || survey.mentions(".cmake", &words);
    // Some projects keep source in a folder of the usual name.
    let is_source =
        survey.files_ending("").any(|file| file.starts_with("build")) && !survey.has("build/CMakeCache.txt");
    let folder = if is_source { "build-sandbox" } else { "build" };
    let mut check = format!("cmake -S . -B {folder} && cmake --build {folder} --parallel $(nproc)");
    if has_tests {
        check += &format!(" && cd {folder} && ctest --output-on-failure --no-tests=error");
    }
    Some(Toolchain::new("cmake", check, has_tests, &[&format!("/{folder}/")]))
}

fn make(survey: &ProjectSurvey<'_>) -> Option<Toolchain> {
    let makefile = ["GNUmakefile", "makefile", "Makefile"].into_iter().find_map(|name| survey.read(name))?;
    let rules = makefile
        .lines()
        .filter(|line| !line.starts_with(['\t', '#']))
        .filter_map(|line| line.split_once(':'));
    let targets: Vec<_> = rules
        .filter(|(_, rest)| !rest.starts_with('='))
        .flat_map(|(names, _)| names.split_whitespace())
        .collect();
    let target = ["test", "check", "tests"].into_iter().find(|target| targets.contains(target));
    let check = match target {
        Some(program) if only_links(&makefile, program) => {
            let ignore = ["*.o", &format!("/{program}")];
            return Some(Toolchain::new("make", format!("make {program} && ./{program}"), true, &ignore));
        }
        Some(target) => format!("make {target}"),
        None => "make".into(),
    };
    Some(Toolchain::new("make", check, target.is_some(), &["*.o"]))
}

/// Whether a target is a program that `make` builds and does not run.
fn only_links(makefile: &str, target: &str) -> bool {
    let mut lines = makefile.lines().skip_while(|line| line.split(':').next().map(str::trim) != Some(target));
    let is_compiled =
        lines.next().is_some_and(|rule| [".o", ".c"].iter().any(|end| rule.trim_end().ends_with(end)));
    let links = |line: &str| {
        !line.contains([';', '&'])
            && ["$@", target].iter().any(|name| format!("{line} ").contains(&format!("-o {name} ")))
    };
    lines.take_while(|line| line.starts_with('\t')).last().map_or(is_compiled, links)
}
