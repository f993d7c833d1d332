//! The hosts that the commands of a scratch have asked for, and those that the user has allowed its agent since. The file
//! lies beside the scratch's record, out of every fence's sight, and changes without the scratch's lock.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::fence::Hosts;
use crate::project::stored::{self, Stored};
use crate::support::error::Result;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct HostRecord {
    pub asked: Hosts,
    pub allowed: BTreeSet<String>,
}

impl Stored for HostRecord {}

#[derive(Debug)]
pub(crate) struct HostBook(PathBuf);

impl HostBook {
    pub fn in_folder(scratch: &Path) -> Self {
        Self(scratch.join("hosts.json"))
    }

    /// One that cannot be read allows nothing.
    pub fn read(&self) -> HostRecord {
        stored::load(&self.0).ok().flatten().unwrap_or_default()
    }

    /// It only informs, so a failure to note costs nothing.
    pub fn note(&self, hosts: &Hosts) {
        if *hosts != Hosts::default() {
            let _ = self.update(|record| record.asked.add(hosts));
        }
    }

    pub fn update<R>(&self, change: impl FnOnce(&mut HostRecord) -> R) -> Result<R> {
        stored::update(&self.0, change)
    }
}
