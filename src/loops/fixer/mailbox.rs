//! What a fixer is handed and hands back, apart from its view: files and variables.

use std::ffi::OsString;
use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::channel::CHANNEL_VARIABLE;
use crate::fence::Job;
use crate::loops::compat::{eidolons, grind};
use crate::project::store::Workroom;
use crate::scratch::Runner;
use crate::support::error::{Context, Result};
use crate::support::text;
use crate::tree::{RelPath, Root};

/// A folder that the fixer reads and one that it writes, both outside its view.
pub(in crate::loops) struct Mailbox {
    room: Workroom,
    env: Vec<(OsString, OsString)>,
    pub read: Vec<PathBuf>,
}

impl Mailbox {
    pub fn new(runner: &Runner) -> Result<Self> {
        let mut mailbox = Self { room: runner.project.store.workroom()?, env: Vec::new(), read: Vec::new() };
        [mailbox.inbox(), mailbox.outbox()]
            .iter()
            .try_for_each(fs::create_dir)
            .context("make the fixer's folders")?;
        mailbox.read.push(mailbox.inbox());
        mailbox.set("OUT", mailbox.inbox());
        for name in ["PROPOSAL", "USAGE", "HANDOFF"] {
            mailbox.set(name, mailbox.outbox().join(name.to_lowercase()));
        }
        Ok(mailbox)
    }

    pub fn inbox(&self) -> PathBuf {
        self.room.path().join("in")
    }

    pub fn outbox(&self) -> PathBuf {
        self.room.path().join("out")
    }

    pub fn export(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.push((name.into(), value.into()));
    }

    /// Sets a variable under both of its names.
    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        let value = value.into();
        eidolons::both_names(name).iter().for_each(|name| self.export(name, &value));
    }

    /// Writes a file, and names it in a variable.
    pub fn put(&mut self, name: &str, file: &str, bytes: &[u8]) -> Result<PathBuf> {
        let path = self.inbox().join(file);
        self.set(name, &path);
        fs::write(&path, bytes).map(|()| path).context("write the fixer's files")
    }

    /// Writes the script through which a runner reaches the journal.
    pub fn put_journal_script(&mut self, binary: &Path) -> Result<PathBuf> {
        let outbox = self.outbox();
        let [channel, program] =
            [&*outbox, binary].map(|path| text::quote(&path.to_string_lossy()).into_owned());
        let script = format!("#!/bin/sh\n{CHANNEL_VARIABLE}={channel} exec {program} journal \"$@\"\n");
        let path = self.put("JOURNAL_SH", grind::SCRIPT, script.as_bytes())?;
        self.export(CHANNEL_VARIABLE, outbox);
        self.read.push(binary.to_owned());
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755))
            .map(|()| path)
            .context("write the fixer's files")
    }

    /// The fixer could leave anything there, so only a regular file is read, and only so much of it.
    pub fn take(&self, name: &str, most: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        let file =
            Root::open(self.room.path()).and_then(|room| room.file(&RelPath::ROOT.join("out").join(name)));
        let _ = file.and_then(|(file, _)| file.take(most as u64).read_to_end(&mut bytes));
        bytes
    }

    pub fn furnish(&self, job: &mut Job) {
        job.env.extend(self.env.iter().cloned());
        job.read.extend(self.read.iter().cloned());
    }
}
