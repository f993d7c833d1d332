//! Finds the parts of a project's git repository that lie outside the project. Reads the host.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::tree::Repository;

/// Git itself follows borrowed objects no deeper.
const MOST_LENDERS: usize = 5;

#[derive(Default)]
pub(super) struct OuterGit {
    /// Folders that git writes to.
    pub folders: Vec<PathBuf>,
    /// What git only reads.
    pub read: Vec<PathBuf>,
}

impl OuterGit {
    /// A repository that holds one of the `private` folders, such as one for the dotfiles in HOME, is not the
    /// project's own.
    pub fn of(project: &Path, private: &[PathBuf]) -> Self {
        let is_own = |repository: &Repository| {
            repository.top == project || !private.iter().any(|private| private.starts_with(&repository.top))
        };
        let Some(repository) = Repository::around(project).filter(is_own) else { return Self::default() };
        let objects = repository.common.join("objects");
        let mut read = lenders(&objects);
        for folder in project.ancestors().skip(1).take_while(|above| above.starts_with(&repository.top)) {
            // Git follows no link to these, and a link must not turn them into a grant.
            let rules = [".gitignore", ".gitattributes", ".git"].map(|name| folder.join(name));
            read.extend(
                rules.into_iter().filter(|file| file.symlink_metadata().is_ok_and(|own| own.is_file())),
            );
        }
        let mut folders = vec![repository.common, repository.git];
        // Some tools share the objects of several checkouts through a link.
        folders.extend((objects.is_symlink() && holds_objects(&objects)).then_some(objects));
        Self { folders, read }
    }
}

/// The project names these folders, so no other kind may become a grant.
fn holds_objects(folder: &Path) -> bool {
    folder.join("pack").is_dir() && folder.join("info").is_dir()
}

/// The object folders that this one borrows from.
fn lenders(objects: &Path) -> Vec<PathBuf> {
    let (mut all, mut borrowers) = (Vec::new(), vec![objects.to_owned()]);
    for _ in 0..=MOST_LENDERS {
        for borrower in std::mem::take(&mut borrowers) {
            let list = std::fs::read(borrower.join("info/alternates")).unwrap_or_default();
            for line in list.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
                let lender = borrower.join(OsStr::from_bytes(line));
                if holds_objects(&lender) && !all.contains(&lender) {
                    all.push(lender.clone());
                    borrowers.push(lender);
                }
            }
        }
    }
    all
}
