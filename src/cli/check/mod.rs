//! `check`: the doctor. It builds each kind of fence for real, around an empty folder, and with `--project` tries the
//! checks in it.

mod project;

use std::fs;
use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

use super::console::Tone;
use super::invocation::Invocation;
use super::{Status, render};
use crate::fence::{self, Backend, Isolation, Tier};
use crate::ops::{self, ProjectDiagnosis, SCHEMA};
use crate::project::config::Config;
use crate::project::{Options, Project};
use crate::support::digest::Digest;
use crate::support::error::{Context as _, ErrorCode, ErrorKind, Result};
use crate::support::host::Host;
use crate::support::text;

#[derive(clap::Args)]
pub(super) struct CheckArgs {
    /// Also run the project's checks on the untouched tree, and on a red say what the fence kept from them
    #[arg(long)]
    project: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Adequacy {
    Ok,
    Refuse,
    UnsafeHostOverride,
}

#[derive(Serialize, JsonSchema)]
struct Probe {
    name: &'static str,
    ok: bool,
    detail: String,
}

/// What `sandbox check --json` prints.
#[derive(Serialize, JsonSchema)]
pub(super) struct Diagnosis {
    schema: u32,
    tier: Tier,
    via: Option<String>,
    adequate_for_untrusted: bool,
    allow_unsafe_host: bool,
    verdict: Adequacy,
    reason: String,
    probes: Vec<Probe>,
    /// What would improve the fence.
    fixes: Vec<String>,
    isolation: Option<Isolation>,
    /// Only with `--project`.
    #[serde(skip_serializing_if = "Option::is_none")]
    project: Option<ProjectDiagnosis>,
}

pub(super) fn run(
    context: &Invocation,
    CheckArgs { project: with_project, options }: CheckArgs,
) -> Result<Status> {
    let host = &context.host;
    // It works from any folder, but the news of a recovery must not be lost.
    if let Some(error) = context.project().err().filter(|error| error.kind == ErrorKind::Conflict) {
        return Err(error);
    }
    let folder = tempfile::tempdir().context("make a temporary folder")?;
    let project = Project::find(host.clone(), Some(folder.path()), &context.control)?;
    let probe = |options: Options| {
        let runner = ops::open_runner_with(project.clone(), Config::default(), options, &context.control)?;
        runner.probe()
    };
    // What the host can do, then what these flags make of it.
    let own = probe(Options { allow_unsafe_host: true, ..Options::default() })?;
    let chosen = match probe(options.clone()) {
        Err(error) if !matches!(error.code, ErrorCode::NoIsolation | ErrorCode::TierTooLow) => {
            return Err(error);
        }
        other => other,
    };
    let tier = chosen.as_ref().map_or(own.tier, |isolation| isolation.tier);
    let (verdict, reason) = match (&chosen, tier) {
        (Err(refusal), _) => (Adequacy::Refuse, refusal.message.clone()),
        (_, Tier::None) => (
            Adequacy::UnsafeHostOverride,
            "no adequate isolation, and --allow-unsafe-host permits going without".into(),
        ),
        (_, Tier::Namespaces) => (Adequacy::Ok, "commands run in private namespaces".into()),
        (_, Tier::Landlock) => (Adequacy::Ok, "commands run in a copy, under Landlock and seccomp".into()),
        _ => (Adequacy::Ok, "commands are handed to the wrapper, in a copy".into()),
    };
    let mut diagnosis = Diagnosis {
        schema: SCHEMA,
        tier,
        via: options.via.clone(),
        adequate_for_untrusted: tier != Tier::None,
        allow_unsafe_host: options.allow_unsafe_host,
        verdict,
        reason,
        probes: probes(host, &own),
        fixes: fixes(host, &own),
        isolation: chosen.ok(),
        project: None,
    };
    let console = context.console;
    if !with_project || verdict == Adequacy::Refuse {
        console.show(&diagnosis, || describe(context, &diagnosis));
        return Ok(if verdict == Adequacy::Refuse { Status::Held } else { Status::Green });
    }
    let runner = context.runner(context.project()?, options)?;
    context.stop_on_signals()?;
    if !console.json {
        console.print(&describe(context, &diagnosis));
    }
    let found = ops::diagnose_project(&runner);
    let exit = Status::of_report(&found.report);
    if console.json {
        diagnosis.project = Some(found);
        console.print_json(&diagnosis);
    } else {
        render::show(console, &found.report);
        if found.report.steps.iter().chain(&found.report.checks).any(|run| !run.is_green()) {
            console.print(&project::advice(&found));
        }
    }
    Ok(exit)
}

fn probes(host: &Host, own: &Isolation) -> Vec<Probe> {
    let why = own.reason.clone().unwrap_or_default();
    let probe =
        |name, ok, good: String, bad: &str| Probe { name, ok, detail: if ok { good } else { bad.into() } };
    let cgroup = fence::delegated_cgroup(host);
    vec![
        probe("namespaces", own.tier == Tier::Namespaces, own.namespaces.join(", "), &why),
        probe(
            "overlay",
            own.backend == Backend::Overlay,
            "a scratch costs the same in any size of project".into(),
            &format!("a copy is used: {why}"),
        ),
        probe(
            "landlock",
            own.landlock_abi > 0,
            format!("ABI {} in force, of {}", own.landlock_abi, fence::landlock_abi()),
            "not in force",
        ),
        probe("seccomp", own.seccomp, "in force".into(), "not in force"),
        probe(
            "cgroup",
            cgroup.is_some(),
            cgroup.unwrap_or_default().display().to_string(),
            "none is delegated; rlimits and a watchdog hold the limits",
        ),
    ]
}

fn fixes(host: &Host, own: &Isolation) -> Vec<String> {
    let setting = |name: &str, value: &str| {
        fs::read_to_string(format!("/proc/sys/{name}")).is_ok_and(|text| text.trim() == value)
    };
    let binary = fs::canonicalize(&host.helper).unwrap_or_default();
    let mut fixes = Vec::new();
    if own.tier != Tier::Namespaces {
        let apparmor = format!(
            "where AppArmor restricts user namespaces, as on Ubuntu 24.04, run: {}",
            apparmor_command(&binary)
        );
        let container = "in Docker: start the container with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined \
            --security-opt systempaths=unconfined`, and keep SANDBOX_STATE_DIR on a volume";
        if setting("kernel/apparmor_restrict_unprivileged_userns", "1") {
            fixes.push(apparmor);
        } else if setting("user/max_user_namespaces", "0") {
            fixes.push("run `sysctl -w user.max_user_namespaces=15000`".into());
        } else if setting("kernel/unprivileged_userns_clone", "0") {
            fixes.push("run `sysctl -w kernel.unprivileged_userns_clone=1`".into());
        } else {
            fixes.extend([container.into(), apparmor]);
        }
    } else if own.backend == Backend::Copy {
        fixes.push("set SANDBOX_STATE_DIR to a folder on ext4, XFS or Btrfs".into());
    }
    if fence::landlock_abi() == 0 {
        fixes.push("use Linux 5.13 or later, with `landlock` in the kernel's `lsm=` list".into());
    }
    fixes
}

/// Each copy of this program gets a profile of its own.
fn apparmor_command(binary: &Path) -> String {
    let name = format!("sandbox-{}", Digest::of(binary.as_os_str().as_encoded_bytes()).short());
    let escape = |c: char| if "\\\"*?[]{}^@".contains(c) { format!("\\{c}") } else { c.into() };
    let path: String = binary.to_string_lossy().chars().map(escape).collect();
    let profile = format!("abi <abi/4.0>, profile {name} \"{path}\" flags=(unconfined) {{ userns, }}");
    format!(
        "printf '%s\\n' {} | sudo tee /etc/apparmor.d/{name} | sudo apparmor_parser --replace",
        text::quote(&profile)
    )
}

fn describe(context: &Invocation, diagnosis: &Diagnosis) -> String {
    let paint = |ok, text: &str| context.console.out.paint(if ok { Tone::Good } else { Tone::Caution }, text);
    let row = |probe: &Probe| {
        format!(
            "{:11}{} {}\n",
            probe.name,
            paint(probe.ok, if probe.ok { "yes" } else { "no " }),
            probe.detail
        )
    };
    let notes = diagnosis
        .isolation
        .iter()
        .flat_map(|isolation| &isolation.notes)
        .map(|note| format!("note: {note}\n"));
    let lines: String = diagnosis
        .probes
        .iter()
        .map(row)
        .chain(notes)
        .chain(diagnosis.fixes.iter().map(|fix| format!("fix: {fix}\n")))
        .collect();
    let verdict = paint(diagnosis.verdict == Adequacy::Ok, &crate::support::text::word(&diagnosis.verdict));
    format!("{lines}{verdict}: tier {}; {}\n", diagnosis.tier, diagnosis.reason)
}
