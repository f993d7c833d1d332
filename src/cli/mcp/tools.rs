//! What each of the server's tools does, with results of a bounded size.

use rmcp::model::JsonObject;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::catalogue::{
    ApplyCall, CommitCall, DiffCall, DiscardCall, ListCall, LogCall, Logged, RebaseCall, RewindCall, RunCall,
    ShowCall, ToolOutput, VerifyCall,
};
use crate::fence::{Input, Program};
use crate::ops::commit::Selection;
use crate::ops::undo::LandingLog;
use crate::ops::{
    self, Asker, Diff, Inquiry, Keep, Listing, Outcome, Receipt, Report, Request, Source, Venue,
};
use crate::project::policy::Terms;
use crate::proposal::EditStatus;
use crate::scratch::{OwnGrants, Runner};
use crate::support::error::{Error, ErrorCode, Result};

const MOST_DIFF: usize = 64 << 10;
const MOST_ITEMS: usize = 100;

#[derive(Clone)]
pub(super) struct Tools {
    pub runner: Runner,
    pub terms: Terms,
    pub allow_commit: bool,
}

/// A result, and whether it is an error. A red is none.
type ToolAnswer = (Value, bool);

fn done(result: impl Serialize) -> ToolAnswer {
    bounded(&ToolOutput::Done(result), false)
}

/// Cuts every list, and says so.
fn bounded(result: &impl Serialize, failed: bool) -> ToolAnswer {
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

fn verdict(mut report: Report) -> ToolAnswer {
    // The edits that failed are the ones worth their room.
    let long = report.edits.iter_mut().filter(|edits| edits.results.len() > MOST_ITEMS);
    long.for_each(|edits| edits.results.sort_by_key(|result| result.status == EditStatus::Applied));
    bounded(&report, matches!(report.verdict, Outcome::Refused | Outcome::Fault | Outcome::Conflict))
}

fn parse<T: DeserializeOwned>(arguments: JsonObject) -> Result<T> {
    serde_path_to_error::deserialize(Value::Object(arguments)).map_err(|error| {
        Error::usage(error, "the checks and the fence are the operator's to set; see the tool's input schema")
    })
}

impl Tools {
    /// `None` if there is no such tool.
    pub fn call(&self, name: &str, arguments: JsonObject) -> Option<ToolAnswer> {
        let Runner { project, control, .. } = &self.runner;
        ops::prune(project);
        let answer = || {
            ops::recover(project, control)?;
            // The caller is an agent, so neither its commands nor the checks' output show it the project's secrets.
            let own = OwnGrants { secret_files: self.runner.secret_files()?, ..OwnGrants::default() };
            let mut tools = self.clone();
            let maker = tools.runner.split_off(&own)?;
            let Self { runner, terms, .. } = &tools;
            Ok::<_, Error>(Some(match name {
                "run" => Self::run(&maker, parse(arguments)?)?,
                "apply" => verdict(tools.apply(parse(arguments)?, own)?),
                "commit" => verdict(tools.commit(&parse(arguments)?)?),
                "diff" => {
                    let kept = ops::load_scratch(project, parse::<DiffCall>(arguments)?.scratch.as_deref())?;
                    let mut diff = Diff::of(kept.name, &kept.change, MOST_DIFF)?;
                    diff.diff = runner.masker.text(&diff.diff);
                    done(diff)
                }
                "show" => done(Receipt::find(project, parse::<ShowCall>(arguments)?.scratch.as_deref())?),
                "discard" => done(ops::discard::discard(
                    project,
                    &[parse::<DiscardCall>(arguments)?.scratch],
                    control,
                )?),
                "list" => {
                    parse(arguments).map(|ListCall {}| done(Listing::of(std::slice::from_ref(project))))?
                }
                "verify" => verdict(match parse::<VerifyCall>(arguments)?.scratch {
                    Some(name) => {
                        ops::catch_up(runner, &name)?;
                        ops::verify_scratch(
                            runner,
                            &name,
                            terms.clone(),
                            Inquiry { asker: Asker::Outside, recalls: false },
                        )
                    }
                    None => ops::verify_tree(runner, terms),
                }),
                "rebase" => {
                    let RebaseCall { scratch, markers } = parse(arguments)?;
                    verdict(ops::rebase(runner, &scratch, terms.clone(), None, markers))
                }
                "log" => done(match parse::<LogCall>(arguments)?.scratch {
                    Some(name) => Logged::Checkpoints(ops::history(project, &name)?),
                    None => Logged::Landings(LandingLog::of(project)),
                }),
                "rewind" => {
                    let RewindCall { scratch, to } = parse(arguments)?;
                    done(ops::rewind(runner, &scratch, to.as_deref())?)
                }
                _ => return Ok(None),
            }))
        };
        answer()
            .unwrap_or_else(|error| Some(bounded(&ToolOutput::<()>::Failed(Box::new(error.into())), true)))
    }

    fn run(runner: &Runner, RunCall { command, scratch }: RunCall) -> Result<ToolAnswer> {
        let (job, log) = (runner.job(Program::Shell(command), None), runner.project.store.log("run")?);
        runner.control.observer.started("the command");
        let venue = scratch.as_deref().map_or(Venue::Throwaway, |name| Venue::Scratch {
            name,
            pin: false,
            from: None,
        });
        ops::run(runner, &job, venue, Some(log), &mut |_, _| Ok(())).map(done)
    }

    fn apply(
        &self,
        ApplyCall { proposal, command, format, scratch }: ApplyCall,
        grants: OwnGrants,
    ) -> Result<Report> {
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
            &Request { source, grants, terms: self.terms.clone(), keep, pin: false, landing: None },
        ))
    }

    fn commit(&self, CommitCall { scratch, digest }: &CommitCall) -> Result<Report> {
        if !self.allow_commit {
            let hint = "ask the user to run `sandbox commit`, or to start the server with --allow-commit";
            return Err(Error::new(
                ErrorCode::CommitNotAllowed,
                "the operator has not allowed commits",
                hint,
            ));
        }
        Ok(ops::commit::commit(
            &self.runner,
            scratch,
            &self.terms,
            &Default::default(),
            &Selection::exactly(Some(digest.clone())),
        ))
    }
}
