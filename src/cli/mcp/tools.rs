//! The server's tools: their arguments, and bounded results.

use std::sync::Arc;

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cli::json_schema;
use crate::fence::{Input, Program};
use crate::ops::{self, Diff, Discarded, Keep, Listing, Outcome, Report, Request, RunReport, Source, Venue};
use crate::project::policy::Terms;
use crate::proposal::{Format, Status};
use crate::scratch::Runner;
use crate::support::error::{Error, Result};

const MOST_DIFF: usize = 64 << 10;
const MOST_ITEMS: usize = 100;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RunArgs {
    /// A shell line. It starts at the project's root.
    command: String,
    /// Start from the scratch of this name, and keep the writes in it.
    scratch: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ApplyArgs {
    /// JSON edits, a unified diff, SEARCH/REPLACE blocks, or a `*** Begin Patch` envelope.
    proposal: Option<String>,
    /// In place of `proposal`: a shell line whose writes are the change.
    command: Option<String>,
    /// Detected, if absent.
    format: Option<Format>,
    /// Add to the scratch of this name, or keep the change under it.
    scratch: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DiffArgs {
    /// The newest, if absent.
    scratch: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CommitArgs {
    scratch: String,
    /// The `change.digest` that `apply` gave.
    digest: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DiscardArgs {
    scratch: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListArgs {}

fn tool<I: JsonSchema, O: JsonSchema>(
    name: &'static str,
    description: &'static str,
    read_only: bool,
) -> Tool {
    let object = |schema: schemars::Schema| Arc::new(schema.as_object().cloned().unwrap_or_default());
    Tool::new(name, description, object(json_schema::input::<I>()))
        .with_raw_output_schema(object(json_schema::output::<O>()))
        .with_annotations(
            ToolAnnotations::new().read_only(read_only).destructive(matches!(name, "commit" | "discard")),
        )
}

pub(super) fn describe() -> Vec<Tool> {
    vec![
        tool::<RunArgs, RunReport>(
            "run",
            "Run a command in an isolated view of the project. Its writes never reach the project.",
            false,
        ),
        tool::<ApplyArgs, Report>(
            "apply",
            "Try a change and run the project's checks on it. It is kept as a scratch; the project is not written.",
            false,
        ),
        tool::<DiffArgs, Diff>("diff", "Show a scratch as a diff.", true),
        tool::<CommitArgs, Report>(
            "commit",
            "Land a scratch in the project, if it is green and the operator allows commits.",
            false,
        ),
        tool::<DiscardArgs, Discarded>("discard", "Delete a scratch.", false),
        tool::<ListArgs, Listing>("list", "List the scratches, newest first.", true),
    ]
}

#[derive(Clone)]
pub(super) struct Tools {
    pub runner: Runner,
    pub terms: Terms,
    pub allow_commit: bool,
}

/// A result, and whether it is an error. A red is none.
type Answer = (Value, bool);

/// Cuts every list, and says so.
fn bounded(result: &impl Serialize, failed: bool) -> Answer {
    fn cut(value: &mut Value) -> bool {
        match value {
            Value::Array(items) => {
                items.drain(items.len().min(MOST_ITEMS)..).count()
                    + items.iter_mut().map(cut).filter(|cut| *cut).count()
                    > 0
            }
            Value::Object(fields) => fields.values_mut().map(cut).filter(|cut| *cut).count() > 0,
            _ => false,
        }
    }
    let mut value = serde_json::to_value(result).unwrap_or_default();
    if cut(&mut value) {
        value["truncated"] = true.into();
    }
    (value, failed)
}

fn verdict(mut report: Report) -> Answer {
    // The edits that failed are the ones worth their room.
    let long = report.edits.iter_mut().filter(|edits| edits.results.len() > MOST_ITEMS);
    long.for_each(|edits| edits.results.sort_by_key(|result| result.status == Status::Applied));
    bounded(&report, matches!(report.verdict, Outcome::Refused | Outcome::Fault | Outcome::Conflict))
}

fn parse<T: DeserializeOwned>(arguments: JsonObject) -> Result<T> {
    serde_path_to_error::deserialize(Value::Object(arguments)).map_err(|error| {
        Error::usage(error, "the checks and the fence are the operator's to set; see the tool's input schema")
    })
}

impl Tools {
    /// `None` if there is no such tool.
    pub fn call(&self, name: &str, arguments: JsonObject) -> Option<Answer> {
        let Runner { project, control, .. } = &self.runner;
        project.store.prune();
        let answer = || {
            ops::recover(project, control)?;
            Ok::<_, Error>(Some(match name {
                "run" => self.run(parse(arguments)?)?,
                "apply" => verdict(self.apply(parse(arguments)?)?),
                "commit" => verdict(self.commit(&parse(arguments)?)?),
                "diff" => {
                    let kept = ops::load_scratch(project, parse::<DiffArgs>(arguments)?.scratch.as_deref())?;
                    let mut diff = Diff::of(kept.name, &kept.change, MOST_DIFF)?;
                    diff.diff = self.runner.masker.text(&diff.diff);
                    bounded(&diff, false)
                }
                "discard" => bounded(
                    &Discarded::of(project, Some(&parse::<DiscardArgs>(arguments)?.scratch), control)?,
                    false,
                ),
                "list" => parse(arguments).map(|ListArgs {}| bounded(&Listing::of(project), false))?,
                _ => return Ok(None),
            }))
        };
        answer().unwrap_or_else(|error| Some(verdict(error.into())))
    }

    fn run(&self, RunArgs { command, scratch }: RunArgs) -> Result<Answer> {
        let (job, log) =
            (self.runner.job(Program::Shell(command), None), self.runner.project.store.log("run")?);
        self.runner.control.observer.started("the command");
        Ok(bounded(
            &ops::run(
                &self.runner,
                &job,
                scratch.as_deref().map_or(Venue::Throwaway, |name| Venue::Scratch { name, pin: false }),
                Some(log),
                &mut |_, _| Ok(()),
            )?,
            false,
        ))
    }

    fn apply(&self, ApplyArgs { proposal, command, format, scratch }: ApplyArgs) -> Result<Report> {
        let source = match (&proposal, command) {
            (Some(text), None) => Source::Edits(text.as_bytes(), format),
            (None, Some(line)) => Source::Command(Program::Shell(line), Input::Null),
            _ => {
                return Err(Error::usage(
                    "give exactly one of `proposal` and `command`",
                    "see the tool's input schema",
                ));
            }
        };
        let keep = scratch.as_deref().map_or(Keep::Unnamed, Keep::Named);
        Ok(ops::apply(
            &self.runner,
            &Request {
                source,
                grants: Default::default(),
                terms: self.terms.clone(),
                keep,
                pin: false,
                landing: None,
            },
        ))
    }

    fn commit(&self, CommitArgs { scratch, digest }: &CommitArgs) -> Result<Report> {
        if !self.allow_commit {
            let hint = "ask the user to run `sandbox commit`, or to start the server with --allow-commit";
            return Err(Error::refused("commit_not_allowed", "the operator has not allowed commits", hint));
        }
        Ok(ops::land(&self.runner, scratch, self.terms.clone(), &Default::default(), Some(digest)))
    }
}
