//! The server's tools as a client sees them: their names, their arguments and the shapes of their results.

use std::sync::Arc;

use rmcp::model::{Tool, ToolAnnotations};
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};

use crate::cli::json_schema;
use crate::ops::discard::Discarded;
use crate::ops::undo::LandingLog;
use crate::ops::{Diff, History, Listing, Receipt, Report, Rewound, RunReport};
use crate::proposal::Format;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RunCall {
    /// A shell line. It starts at the project's root.
    pub command: String,
    /// Start from the scratch of this name, and keep the writes in it.
    pub scratch: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ApplyCall {
    /// JSON edits, a unified diff, SEARCH/REPLACE blocks, or a `*** Begin Patch` envelope.
    pub proposal: Option<String>,
    /// In place of `proposal`: a shell line whose writes are the change.
    pub command: Option<String>,
    /// Detected, if absent.
    pub format: Option<Format>,
    /// Add to the scratch of this name, or keep the change under it.
    pub scratch: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct DiffCall {
    /// The newest, if absent.
    pub scratch: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ShowCall {
    /// A scratch, or the id of a landing. The newest, if absent.
    pub scratch: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CommitCall {
    pub scratch: String,
    /// The `change.digest` that `apply` gave.
    pub digest: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct DiscardCall {
    pub scratch: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListCall {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct VerifyCall {
    /// If absent, the project is judged as it stands.
    pub scratch: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RebaseCall {
    pub scratch: String,
    /// Where the two overlap, move the scratch all the same, with conflict markers to resolve.
    #[serde(default)]
    pub markers: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct LogCall {
    /// If absent, the landings are listed.
    pub scratch: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RewindCall {
    pub scratch: String,
    /// A checkpoint's `id` from `log`. If absent, the newest that holds other work.
    pub to: Option<String>,
}

/// What `log` gives.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum Logged {
    Checkpoints(History),
    Landings(LandingLog),
}

/// A tool's own result, or its failure, which has the shape of a verdict.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(extend("type" = "object"))]
pub(super) enum ToolOutput<T> {
    Done(T),
    Failed(Box<Report>),
}

fn tool<I: JsonSchema, O: JsonSchema>(
    name: &'static str,
    description: &'static str,
    read_only: bool,
) -> Tool {
    // Strict clients want `properties` even where there are none, and know no format for numbers.
    let object = |mut schema: Schema| {
        RecursiveTransform(|inner: &mut Schema| _ = inner.remove("format")).transform(&mut schema);
        schema.ensure_object().entry("properties").or_insert(serde_json::json!({}));
        Arc::new(std::mem::take(schema.ensure_object()))
    };
    Tool::new(name, description, object(json_schema::input::<I>()))
        .with_raw_output_schema(object(json_schema::output::<O>()))
        .with_annotations(
            ToolAnnotations::new().read_only(read_only).destructive(matches!(name, "commit" | "discard")),
        )
}

pub(super) fn describe() -> Vec<Tool> {
    vec![
        tool::<RunCall, ToolOutput<RunReport>>(
            "run",
            "Run a command in an isolated view of the project. Its writes never reach the project.",
            false,
        ),
        tool::<ApplyCall, Report>(
            "apply",
            "Try a change and run the project's checks on it. It is kept as a scratch; the project is not written.",
            false,
        ),
        tool::<DiffCall, ToolOutput<Diff>>("diff", "Show a scratch as a diff.", true),
        tool::<ShowCall, ToolOutput<Receipt>>(
            "show",
            "Give the receipt of a scratch or a landing: its verdict, holds, checks and files. It runs nothing.",
            true,
        ),
        tool::<CommitCall, Report>(
            "commit",
            "Land a scratch in the project, if it is green and the operator allows commits.",
            false,
        ),
        tool::<DiscardCall, ToolOutput<Discarded>>("discard", "Put a scratch in the bin.", false),
        tool::<ListCall, ToolOutput<Listing>>("list", "List the scratches, newest first.", true),
        tool::<VerifyCall, Report>("verify", "Run the project's checks on a scratch. Nothing lands.", false),
        tool::<RebaseCall, Report>(
            "rebase",
            "Merge a scratch that conflicts onto today's project, and run the checks again. Nothing lands.",
            false,
        ),
        tool::<LogCall, ToolOutput<Logged>>("log", "List a scratch's checkpoints, newest first.", true),
        tool::<RewindCall, ToolOutput<Rewound>>(
            "rewind",
            "Take a scratch back to a checkpoint. The state that it leaves stays a checkpoint too.",
            false,
        ),
    ]
}
