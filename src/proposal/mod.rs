//! Proposals: four pure parsers that yield one `Edit` type, and the draft that applies edits to a view of the
//! project in memory. Nothing here writes a project.

mod anchor;
mod apply;
mod binary;
mod blocks;
mod cuts;
mod diff;
mod draft;
mod edit;
mod elision;
mod encoding;
mod envelope;
mod files;
mod git_header;
mod hunk;
mod indent;
mod json;
mod ladder;
mod locate;
mod markers;
mod names;
mod nearest;
mod offset;
mod patch;
mod prose;
mod read;
mod refusals;
mod replace;
mod rewrite;
mod shell;
mod splice;
mod title;
mod typography;

pub(crate) use apply::{EditResult, EditStatus, apply};
pub(crate) use markers::Format;
pub(crate) use read::ProposalText;
pub(crate) use refusals::{SIZE_LIMIT, too_large};

#[cfg(test)]
mod differential;
#[cfg(test)]
mod fuzz;
