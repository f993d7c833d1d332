//! Files of a project: their paths, a handle that cannot leave the root, what counts as source, and the
//! sealed `Change`. Nothing here decides to write a project.

mod builder;
mod change;
mod content;
mod git_config;
mod globs;
mod ignore_file;
mod index;
mod links;
mod manifest;
mod merge;
mod moves;
mod overlaid;
mod pack;
mod patch;
mod path;
mod remove;
mod repository;
mod revision;
mod root;
mod rules;
mod shared_pack;
mod stamp;
mod walk;

pub(crate) use builder::{ChangeBuilder, chain};
pub(crate) use change::{Change, Delta, StoredChange};
pub(crate) use content::{Content, Entry, Mode, copy_sparse};
pub(crate) use git_config::GitConfig;
pub(crate) use globs::Globs;
pub(crate) use ignore_file::IgnoreStack;
pub(crate) use links::resolve;
pub(crate) use manifest::Manifest;
pub(crate) use merge::{Merged, Unresolved, clashes, rebase, rebase_with_markers};
pub(crate) use moves::moves;
pub(crate) use overlaid::Tree;
pub(crate) use pack::Blob;
pub(crate) use patch::{BASE85, git_blob_id, patch, write_patch};
pub(crate) use path::{RelPath, beneath, unquote};
pub(crate) use remove::remove_all;
pub(crate) use repository::{Head, Repository};
pub(crate) use revision::{Revision, SUBMODULE_MARK};
pub(crate) use root::{Absent, Root, is_folder, kind, list};
pub(crate) use rules::{Class, Ignores, Rules, STAGING_PREFIX};
pub(crate) use shared_pack::SharedPack;
pub(crate) use stamp::Stamp;
pub(crate) use walk::{disk_usage, walk};
