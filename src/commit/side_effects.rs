//! What a landing has to change beside a file's bytes. Each file is replaced by a new one, and not all of the old
//! one, or of the one that a command made, can or may be carried over. It only reads.

use std::collections::BTreeMap;
use std::path::Path;

use rustix::process::{self, Gid};

use crate::support::{host, parallel, text};
use crate::tree::{Change, Mode, RelPath, Root};

/// A line for each kind. It has to be asked before the change lands.
pub(crate) fn side_effects(root: &Root, change: &Change) -> Vec<String> {
    let replaced = change.files().iter().filter(|(_, delta)| delta.old.is_some() && delta.new.is_some());
    let owner = host::owner();
    by_kind(replaced.map(|(path, _)| path).collect(), |path| of_file(root, path, owner))
}

/// The same for the files as a command has left them in the folder `made`.
pub(crate) fn left_behind(made: &Path, change: &Change) -> Vec<String> {
    let Ok(made) = Root::open(made) else { return Vec::new() };
    by_kind(change.paths().collect(), |path| {
        let stat = made.stat(path).ok().flatten().filter(|stat| Mode::from_stat(stat.st_mode).is_some());
        let effects = stat.into_iter().flat_map(|stat| {
            [
                (stat.st_nlink > 1, "hard links that a command made land as separate files"),
                (stat.st_mode & 0o7000 != 0, "a setuid, setgid or sticky mode bit never lands"),
            ]
        });
        effects.filter_map(|(applies, effect)| applies.then_some(effect)).collect()
    })
}

fn by_kind(paths: Vec<&RelPath>, effects: impl Fn(&RelPath) -> Vec<&'static str> + Sync) -> Vec<String> {
    let effects = parallel::map(&paths, |path| Ok::<_, ()>(effects(path))).unwrap_or_default();
    let mut kinds: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (path, effects) in paths.into_iter().zip(effects) {
        effects.into_iter().for_each(|effect| kinds.entry(effect).or_default().push(path));
    }
    kinds.into_iter().map(|(effect, paths)| format!("{effect}: {}", text::some(paths))).collect()
}

fn of_file(root: &Root, path: &RelPath, (user, group): (u32, u32)) -> Vec<&'static str> {
    let Ok(Some(stat)) = root.stat(path) else { return Vec::new() };
    let has_capabilities = || {
        let read = |(file, _)| rustix::fs::fgetxattr(file, "security.capability", &mut [0_u8; 0]).is_ok();
        root.file(path).is_ok_and(read)
    };
    let in_group = || process::getgroups().is_ok_and(|groups| groups.contains(&Gid::from_raw(stat.st_gid)));
    let effects = [
        (stat.st_nlink > 1, "parted from other hard links, which keep the old bytes"),
        (stat.st_mode & 0o7000 != 0, "the setuid, setgid or sticky mode bit does not pass to new bytes"),
        (stat.st_mode & 0o111 != 0 && has_capabilities(), "file capabilities do not pass to new bytes"),
        (user != 0 && stat.st_uid != user, "you are now the owner, since only root can give a file away"),
        (user != 0 && stat.st_gid != group && !in_group(), "the group has changed, since you are not in it"),
    ];
    effects.into_iter().filter_map(|(applies, effect)| applies.then_some(effect)).collect()
}
