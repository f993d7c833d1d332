//! What a new branch will hold, as a change to the project: the user's uncommitted work is taken out, and the change
//! is put in. Checks judge that, so the branch's tip is a tree that was judged. It writes only a new pack.

use std::collections::BTreeSet;
use std::ffi::OsString;

use super::committer::Committer;
use super::draft::carried;
use super::host::output;
use super::versions::GitFile;
use crate::support::error::{Context, Result};
use crate::tree::{Change, ChangeBuilder, Content, Delta, Mode, RelPath};

pub(crate) struct BranchView<'a> {
    /// It stays on the `HEAD` that the view was made from.
    pub(in crate::commit) committer: Committer<'a>,
    /// From the project as it stands to the tip of the branch.
    pub change: Change,
    /// From the project as it stands to `HEAD`.
    pub to_head: Change,
}

impl<'a> Committer<'a> {
    /// The `hidden` paths mean nothing to a check, so they stay as they are.
    pub fn view(self, change: &Change, hidden: &[RelPath]) -> Result<BranchView<'a>> {
        let (project, prefix) = (self.git.project, &self.git.prefix);
        let wanted = carried(self.git, &self.edits(change)?, &self.draft.files)?;
        let [mut to_tip, mut to_head] = [(); 2].map(|()| ChangeBuilder::new(&project.store.packs()));
        let mut replaced = BTreeSet::new();
        let mut others = self.git.uncommitted()?;
        // Where a commit has come in since the change was made, the tip holds the two merged.
        others.extend(change.conflicts(&project.root)?.iter().map(|path| prefix.join(path.bytes())));
        for path in others {
            let Some(own) = RelPath::within(prefix.as_path(), path.as_path()) else { continue };
            let at_head = self.draft.files.get(&path);
            let counts = at_head.is_some() || self.rules.is_source(&own).context("read the project")?;
            if !counts || hidden.iter().any(|top| own.starts_with(top)) {
                continue;
            }
            let at_tip = wanted.get(&path).map_or(at_head, |(_, new)| new.as_ref());
            for (builder, file) in [(&mut to_tip, at_tip), (&mut to_head, at_head)] {
                let old = builder.path(&project.root, &own).context(format_args!("read {own}"))?;
                let content = file.map(|file| self.checked_out(&path, file, old.map(|old| old.mode)));
                let new = builder.content(content.transpose()?.as_ref()).context("seal the change")?;
                builder.set(own.clone(), Delta { old, new });
            }
            replaced.insert(own);
        }
        to_tip.carry(change, |path| !replaced.contains(path)).context("seal the change")?;
        Ok(BranchView { committer: self, change: to_tip.seal(), to_head: to_head.seal() })
    }

    /// A file as a checkout would write it, with the permissions that it has `today` if git could not tell them apart.
    fn checked_out(&self, path: &RelPath, file: &GitFile, today: Option<Mode>) -> Result<Content> {
        let mut modes = today.into_iter().chain([Mode::Link, Mode::File(0o755)]);
        let mode = modes.find(|mode| mode.git() == file.mode).unwrap_or(Mode::File(0o644));
        let mut command = self.git.command(&["cat-file"]);
        if mode == Mode::Link {
            command.arg("blob");
        } else {
            command
                .arg("--filters")
                .arg(OsString::from_iter(["--path=".as_ref(), path.as_path().as_os_str()]));
        }
        Ok(Content { mode, bytes: output(command.arg(&file.id))? })
    }
}
