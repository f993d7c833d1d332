//! The flags that choose a policy. A doc comment on one of these types would become each verb's help.

use serde::{Deserialize, Serialize};

use crate::project::Project;
use crate::project::config::GuardMode;
use crate::support::control::Control;
use crate::tree::{Globs, RelPath, walk};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Checks")]
pub(crate) struct PolicyFlags {
    /// One more command that judges the change; repeats
    #[arg(long = "check", value_name = "CMD")]
    pub checks: Vec<String>,
    /// Judge by the commands of --check alone, in place of the configured and remembered checks
    #[arg(long, requires = "checks")]
    pub replace_checks: bool,
    /// One more exit: tree-changed:SCOPE, artifact-written:PATH, json-valid:PATH or check-passes:NAME
    #[arg(long = "exit", value_name = "TYPE:ARG")]
    pub exits: Vec<String>,
    /// A change to these paths is red
    #[arg(long, value_name = "GLOB")]
    pub protect: Vec<String>,
    /// How often to verify again when other files change during the checks [default: 2]
    #[arg(long, value_name = "N")]
    pub drift_retries: Option<u32>,
    #[command(flatten)]
    pub guard: GuardFlags,
    #[command(flatten)]
    pub once: RunFlags,
}

// These are stored as they are given.
#[derive(Clone, Debug, Default, PartialEq, clap::Args, Serialize, Deserialize)]
#[serde(default)]
#[command(next_help_heading = "Checks")]
pub(crate) struct GuardFlags {
    /// What to do about a change that alters what judges it [default: enforce]
    #[arg(long, value_name = "MODE")]
    pub guard: Option<GuardMode>,
    /// Say yes beforehand to whatever the change does to these files
    #[arg(long, value_name = "GLOB")]
    pub allow_edit: Vec<String>,
    /// Let the change edit any test or file that defines the checks
    #[arg(long)]
    pub allow_test_edits: bool,
    /// Excuse the tests that fail on the base too, if the check passes without them
    #[arg(long)]
    pub allow_known_failures: bool,
    /// A change to the source is red unless a test fails without it
    #[arg(long)]
    pub require_proof: bool,
}

impl GuardFlags {
    /// These flags on top of stored ones, with a line for each one that loosens them.
    pub(super) fn over(self, stored: Self, loosened: &mut Vec<String>) -> Self {
        let more: Vec<_> =
            self.allow_edit.into_iter().filter(|glob| !stored.allow_edit.contains(glob)).collect();
        loosened.extend(more.iter().map(|glob| format!("--allow-edit lets the change edit `{glob}`")));
        if self.allow_test_edits && !stored.allow_test_edits {
            loosened.push("--allow-test-edits lifts the guard".into());
        }
        if self.allow_known_failures && !stored.allow_known_failures {
            loosened.push("--allow-known-failures lets tests fail that fail on the base".into());
        }
        if self.guard.is_some_and(|mode| mode != GuardMode::Enforce) && self.guard != stored.guard {
            loosened.push("--guard lifts the guard".into());
        }
        Self {
            guard: self.guard.or(stored.guard),
            allow_edit: [stored.allow_edit, more].concat(),
            allow_test_edits: self.allow_test_edits || stored.allow_test_edits,
            allow_known_failures: self.allow_known_failures || stored.allow_known_failures,
            require_proof: self.require_proof || stored.require_proof,
        }
    }
}

// These hold for one invocation, and are never stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Checks")]
pub(crate) struct RunFlags {
    /// Forget the policy that the scratch remembers, and judge by the config and these flags alone
    #[arg(long)]
    pub reset_policy: bool,
    /// Run a check with `inputs` even if its earlier green still holds
    #[arg(long)]
    pub no_cache: bool,
}

/// A mistyped `--protect` would otherwise protect nothing in silence.
pub(crate) fn warn_of_idle_globs<'a>(
    project: &Project,
    patterns: impl IntoIterator<Item = &'a str>,
    control: &Control,
) {
    for pattern in patterns.into_iter().filter(|pattern| !matches_any(project, pattern)) {
        control.warn_now(format!("--protect `{pattern}` matches nothing in the project"));
    }
}

pub(crate) fn matches_any(project: &Project, pattern: &str) -> bool {
    let pattern = project.relative(pattern);
    let (Ok(globs), Some(path)) = (Globs::new([pattern]), RelPath::new(pattern.trim_start_matches('/')))
    else {
        // It is refused when the policy is made.
        return true;
    };
    let mut found = project.root.stat(&path).is_ok_and(|stat| stat.is_some());
    let is_plain = |path: &RelPath| !path.bytes().iter().any(|byte| b"*?[{\\".contains(byte));
    if !found && !is_plain(&path) {
        let start = path.folders().take_while(is_plain).last().unwrap_or_default();
        let _ = walk(&project.root, &start, |inner, _| {
            found = found || globs.matches(inner);
            Ok(!found && inner.name() != b".git")
        });
    }
    found
}
