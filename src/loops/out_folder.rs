//! The folder in which a loop leaves its results.

use std::fs;
use std::path::PathBuf;

use serde::Serialize;

use super::Settings;
use crate::project::store::Shelf;
use crate::scratch::{Runner, Scratches};
use crate::support::error::{Context, Result};
use crate::support::files;

/// The loop's own folder in the store.
pub(super) fn own_folder(runner: &Runner, id: &str) -> Result<PathBuf> {
    Scratches::check_name(id)?;
    Ok(runner.project.store.shelf(Shelf::Loops)?.join(id))
}

pub(super) struct OutFolder(pub PathBuf);

impl OutFolder {
    /// `--out`, or else the loop's own folder in the store.
    pub fn choose(runner: &mut Runner, settings: &Settings, id: &str) -> Result<Self> {
        match &settings.out {
            Some(out) => runner.project.name_output(out),
            None => own_folder(runner, id),
        }
        .map(Self)
    }

    pub fn path(&self, name: &str) -> String {
        self.0.join(name).to_string_lossy().into_owned()
    }

    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let path = self.0.join(name);
        let write = fs::create_dir_all(path.parent().unwrap_or(&self.0))
            .and_then(|()| files::replace(&path, bytes, false));
        write.context(format_args!("write {}", path.display()))
    }

    pub fn write_json(&self, name: &str, value: &impl Serialize) -> Result<Vec<u8>> {
        let mut bytes = serde_json::to_vec_pretty(value).context("write JSON")?;
        bytes.push(b'\n');
        self.write(name, &bytes).map(|()| bytes)
    }
}
