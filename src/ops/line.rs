//! A scratch's line of work: the branch that it began on, and a `git switch` that it has made since. Plain data.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::project::policy::Drafts;
use crate::tree::{Head, RelPath};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Line {
    /// Its own branch, and the commit under its base.
    pub home: Head,
    /// Its base is that commit alone, without the user's uncommitted work.
    pub from_ref: bool,
    /// Where a `git switch` inside has taken it. That only proposes a branch to land on.
    pub switched: Option<Head>,
    /// The paths at which it has landed work and gone on. What is uncommitted there is its own.
    pub landed: BTreeSet<RelPath>,
}

impl Line {
    pub fn at(home: Head) -> Self {
        Self { home, ..Self::default() }
    }

    pub fn from_ref(home: Head) -> Self {
        Self { from_ref: true, ..Self::at(home) }
    }

    /// What is the user's uncommitted work in its base. Work that goes to another branch takes none of that back.
    pub fn drafts(&self) -> Option<Drafts> {
        let is_plain = self.switched.is_none() && !self.from_ref && self.home != Head::default();
        is_plain.then(|| Drafts { on: self.home.commit.clone(), own: self.landed.clone() })
    }

    /// What its base is made from.
    pub fn place(&self) -> &Head {
        self.switched.as_ref().unwrap_or(&self.home)
    }

    /// Whether its own branch is the one that the user has checked out. Work that began outside any repository, or on a
    /// detached `HEAD`, belongs to the files.
    pub fn is_checked_out(&self, head: &Head) -> bool {
        match &self.home {
            Head { branch: None, commit: None } => true,
            Head { branch: None, commit } if self.from_ref || head.branch.is_some() => *commit == head.commit,
            Head { branch, .. } => *branch == head.branch || *head == Head::default(),
        }
    }
}

/// A branch or a commit, for a message.
pub(crate) fn describe(head: &Head) -> String {
    let commit = || {
        format!("the commit {}", crate::support::text::head(head.commit.as_deref().unwrap_or_default(), 12))
    };
    head.branch.as_ref().map_or_else(commit, |name| format!("the branch {name}"))
}
