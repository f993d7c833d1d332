//! Finds what the programs on PATH need in order to run. Reads the host.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::support::host::Host;

/// A folder that holds one of these is an installed toolchain, and is shown whole.
const MARKERS: [&str; 7] =
    ["pyvenv.cfg", "conda-meta", "pkg/tool", "lib/jvm.cfg", "lib/node_modules", "lib/rustlib", "bin/m2.conf"];

/// The folders on PATH that are not below one of `shown`, with their homes.
pub(super) fn on_path(host: &Host, shown: &BTreeSet<&OsStr>, project: &Path) -> Vec<PathBuf> {
    // Showing one of these would show far more than a toolchain.
    let too_wide = |folder: &Path| {
        let mut private = ["/tmp", "/run", "/home", "/var/tmp"].map(Path::new).into_iter().chain(host.home());
        private.any(|private| private.starts_with(folder)) || project.starts_with(folder)
    };
    let mut paths = Vec::new();
    for folder in host.search_path() {
        if folder.ancestors().any(|above| shown.contains(above.as_os_str()))
            || too_wide(&folder)
            || paths.contains(&folder)
        {
            continue;
        }
        let home = folder.parent().filter(|home| folder.ends_with("bin") && !too_wide(home));
        match home {
            Some(home)
                if MARKERS.iter().any(|marker| home.join(marker).exists()) && !home.ends_with(".local") =>
            {
                paths.push(home.to_owned());
            }
            Some(home) => paths.extend(["lib", "lib64", "libexec", "include"].map(|name| home.join(name))),
            None => {}
        }
        paths.push(folder);
    }
    paths
}
