//! The lasting view of a scratch. It lies on a private copy of the source, so that it holds still, and its upper layer
//! is in the state folder, so that work is safe there whether or not it was ever sealed.
//!
//! ```text
//! upper     the scratch's work, its .git and its outputs, and what the project has changed since the snapshot
//! mask      hidden paths, mount points, empty folders, files with a later date, and the place of git's objects
//! git       the project's .git without its objects      \
//! dated     source with the dates that the outputs need  |
//! snapshot  the project's source at one moment           > shared by all scratches, on the shelf `bases`
//! kept      the outputs of landed greens                 |
//! loose     small ignored files                         /
//! ```
//!
//! On the copy back end, all of them are copied into one folder. This reads the project, and writes only the state folder.

mod bases;
mod borrowed;
mod files;
mod flatten;
mod floor;
mod follow;
mod git_layer;
mod git_work;
mod hidden;
mod ignored;
mod mount;
mod rules;
mod seal;
mod seen;
mod show;
mod snapshot;
mod workspace;

pub(crate) use bases::Bases;
pub(crate) use floor::snapshot;
pub(crate) use workspace::{ViewPhase, ViewState, Workspace};
