//! What a landing has to change beside a file's bytes. Each file is replaced by a new one, and not all of the old
//! one can or may be carried over. It only reads.

use std::collections::BTreeMap;

use rustix::process::{self, Gid};

use crate::support::{host, parallel, text};
use crate::tree::{Change, RelPath, Root};

/// A line for each kind. It has to be asked before the change lands.
pub(crate) fn side_effects(root: &Root, change: &Change) -> Vec<String> {
    let replaced = change.files().iter().filter(|(_, delta)| delta.old.is_some() && delta.new.is_some());
    let replaced: Vec<_> = replaced.map(|(path, _)| path).collect();
    let owner = host::owner();
    let effects =
        parallel::map(&replaced, |path| Ok::<_, ()>(of_file(root, path, owner))).unwrap_or_default();
    let mut kinds: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (path, effects) in replaced.into_iter().zip(effects) {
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
