//! Turns a verdict into the answer to a stop hook. It writes only a count of the reds that it has sent back.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ops::{Outcome, Report, open_runner_with, verify_revision};
use crate::project::config::FILE;
use crate::project::policy::{Accepted, Terms};
use crate::project::stored::{self, Stored};
use crate::project::{Options, Project};
use crate::support::control::Control;
use crate::support::digest::{Digest, Hasher};
use crate::support::error::{Error, ErrorCode, Result};
use crate::support::{document, text};

/// How often in a row an agent is sent back. Claude Code gives up on a hook by itself after eight.
const MOST_REFUSALS: u32 = 5;

/// What the agent writes to the hook's standard input, as far as it matters here.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct StopEvent {
    session_id: String,
    /// The agent works on because a hook has sent it back.
    stop_hook_active: bool,
    /// Gemini's flag above is false again once it has called a tool, but this stays what the user typed.
    prompt: String,
    pub cwd: Option<PathBuf>,
}

/// What a verdict means to an agent.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Mark {
    /// The user has something to say before it is judged.
    Commented,
    Green,
    /// With a name for the findings that wait for the user's yes.
    Held(Digest),
    /// The agent can mend this.
    Red,
    Unjudged,
}

/// How the work stands, with the words for it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Assessment {
    pub mark: Mark,
    pub words: String,
}

/// What `sandbox hook` prints.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum HookAnswer {
    /// Sends the agent back to work.
    Refusal {
        /// Always `block`.
        decision: &'static str,
        reason: String,
    },
    /// Lets it stop, and tells its user how things stand.
    Release {
        #[serde(rename = "systemMessage")]
        message: String,
    },
}

#[derive(Default, Serialize, Deserialize)]
struct Refusals {
    count: u32,
    /// The last event's `stop_hook_active`.
    was_active: bool,
    /// Names the last event's `prompt`.
    #[serde(default)]
    prompt: Option<Digest>,
    /// The hold that the agent was last told of.
    #[serde(default)]
    told: Option<Digest>,
}

impl Stored for Refusals {}

impl Mark {
    pub fn of(report: &Report) -> Self {
        let has_markers = report.error.as_ref().is_some_and(|error| error.code == ErrorCode::Unresolved);
        match report.verdict {
            Outcome::Held => Self::Held(
                Hasher::default().value(&Vec::from_iter(report.holds().map(|finding| finding.id))).finish(),
            ),
            _ if report.passed => Self::Green,
            Outcome::Red | Outcome::Unchanged => Self::Red,
            _ if has_markers => Self::Red,
            _ => Self::Unjudged,
        }
    }
}

impl HookAnswer {
    fn unjudged(why: &str) -> Self {
        Self::Release { message: format!("sandbox: the work was NOT verified.\n{}", why.trim_end()) }
    }

    pub fn of_error(error: &Error) -> Self {
        Self::unjudged(&format!("error: {}\nhint: {}", error.message, error.hint))
    }
}

impl StopEvent {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        const NAME: &str = "the hook's input";
        let source = text::decode_input(bytes);
        if source.trim_ascii().is_empty() {
            return Ok(Self::default());
        }
        document::json(NAME, &String::from_utf8_lossy(&source))
    }

    /// The count is kept in `folder`. It starts anew after a green, and with the user's next prompt.
    pub fn answer(&self, assessment: Assessment, folder: &Path) -> Result<HookAnswer> {
        let file = folder.join(format!("stop-{}", Digest::of(self.session_id.as_bytes()).short()));
        let mut earlier = stored::load::<Refusals>(&file).ok().flatten().unwrap_or_default();
        let prompt = Some(Digest::of(self.prompt.as_bytes()));
        let is_new_turn = !self.stop_hook_active
            && (earlier.was_active && self.prompt.is_empty() || earlier.prompt != prompt);
        earlier.count *= u32::from(!is_new_turn);
        (earlier.was_active, earlier.prompt) =
            (self.stop_hook_active, if self.stop_hook_active { earlier.prompt } else { prompt });
        let gap = match assessment.mark {
            Mark::Held(hold) if earlier.told == Some(hold) || earlier.count >= MOST_REFUSALS => {
                let message = format!(
                    "sandbox: the checks pass, and the work is held for your yes.\n{}",
                    text::head(&assessment.words, 2000)
                );
                return Ok(HookAnswer::Release { message });
            }
            Mark::Held(hold) => {
                stored::save(&file, &Refusals { count: earlier.count + 1, told: Some(hold), ..earlier })?;
                let reason = format!(
                    "The checks pass, but the work is held until the user says yes to what follows. Take back whatever of it you did not \
mean. For the rest, say why it is needed, and then stop.\n\n{}",
                    text::head(&assessment.words, 30_000)
                );
                return Ok(HookAnswer::Refusal { decision: "block", reason });
            }
            Mark::Commented => {
                stored::save(&file, &Refusals { count: 0, ..earlier })?;
                return Ok(HookAnswer::Refusal { decision: "block", reason: assessment.words });
            }
            Mark::Red => assessment.words,
            Mark::Unjudged => return Ok(HookAnswer::unjudged(&assessment.words)),
            Mark::Green => {
                let _ = std::fs::remove_file(file);
                return Ok(HookAnswer::Release { message: "sandbox: green, the checks pass.".into() });
            }
        };
        let count = earlier.count.saturating_add(1);
        stored::save(&file, &Refusals { count, ..earlier })?;
        if count > MOST_REFUSALS {
            let message =
                format!("sandbox: still red after {MOST_REFUSALS} tries.\n{}", text::head(&gap, 2000));
            return Ok(HookAnswer::Release { message });
        }
        let reason = format!(
            "The project's checks are red, so the work is not done (try {count} of {MOST_REFUSALS}). Mend the cause, \
             and do not weaken the tests. `sandbox verify` runs the checks.\n\n{}",
            text::head(&gap, 30_000)
        );
        Ok(HookAnswer::Refusal { decision: "block", reason })
    }
}

/// For an agent on the host. The config comes from `HEAD`, so the agent cannot choose its checks by an edit.
pub(crate) fn verify_against_head(
    project: &Project,
    terms: Terms,
    options: Options,
    control: &Control,
) -> Report {
    let open = |config| open_runner_with(project.clone(), config, options, control);

    let mut report = verify_revision(project, "HEAD", (&terms, Accepted::These(Default::default())), open)
        .unwrap_or_else(Report::from);
    for error in report
        .error
        .iter_mut()
        .filter(|error| matches!(error.code, ErrorCode::NoCheck | ErrorCode::BadRevision))
    {
        error.hint = format!("the hook takes its checks from HEAD, so commit a {FILE} that has one to git");
    }
    report
}
