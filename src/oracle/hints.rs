//! Names the flag to try when a failure looks like the fence's doing. Reads the host only to see what exists.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::fence::{Backend, End, Finished, Grants, Isolation, Network, Tier};
use crate::support::{host, text};

/// A phrase counts only at the start of a word, or `ModuleNotFoundError` would hold `ENOTFOUND`.
fn mentions(output: &str, phrases: &[&str]) -> bool {
    let output = output.to_lowercase();
    let mut found = phrases.iter().flat_map(|phrase| output.match_indices(phrase));
    found.any(|(at, _)| !output[..at].ends_with(char::is_alphabetic))
}

pub(crate) fn suggests_network_failure(output: &str, isolation: &Isolation) -> bool {
    #[rustfmt::skip]
    const PHRASES: &[&str] = &[
        "network is unreachable", "no route to host", "could not resolve", "couldn't resolve", "name resolution",
        "name or service not known", "eai_again", "enotfound", "enetunreach", "no such host", "unknownhostexception",
        "failed to lookup address", "connection refused", "econnrefused", "couldn't connect", "failed to connect",
        "connection timed out", "etimedout", "bad gateway", "dial tcp",
    ];
    !isolation.refused_hosts.is_empty() || mentions(output, PHRASES)
}

/// The links in the project's root and in `cwd`, where tools look for `node_modules` and the like, with their targets.
fn links_near<'a>(project: &'a Path, cwd: &'a Path) -> impl Iterator<Item = (PathBuf, PathBuf)> {
    let entries = [project, cwd].into_iter().flat_map(std::fs::read_dir).flatten().flatten();
    let links = entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()) && entry.file_name() != ".git");
    links.filter_map(|link| Some((link.file_name().into(), link.path().canonicalize().ok()?)))
}

/// `project` is the real one; the command started in `cwd`.
pub(crate) fn hints(
    output: &str,
    outcome: &Finished,
    grants: &Grants,
    project: &Path,
    cwd: &Path,
) -> Vec<String> {
    let (isolation, mut hints) = (&outcome.isolation, Vec::new());
    match outcome.end {
        End::TimedOut => hints.push("allow more time with --timeout".into()),
        End::Limit(limit) => {
            hints.push(format!("raise `{}` under [fence.limits] in sandbox.toml", limit.key()))
        }
        _ if grants.limits.file_size.is_some_and(|size| size.0 > 0)
            && mentions(output, &["file too large", "file size limit"]) =>
        {
            hints.push(
                "a write hit the `file_size` limit; raise it under [fence.limits] in sandbox.toml".into(),
            );
        }
        _ => {}
    }
    if !isolation.tier.is_ours() {
        return hints;
    }
    if !isolation.refused_hosts.is_empty() {
        hints.push(format!(
            "the proxy refused {}; grant one with --allow-host",
            text::some(&isolation.refused_hosts)
        ));
    } else if isolation.network == Network::None && suggests_network_failure(output, isolation) {
        hints.push("the fence has no network; use --allow-host HOST, --forward-port N for a local server, or --network host".into());
    }
    hints.extend(outcome.hints.iter().map(|hint| text::visible(hint)));
    if outcome.hints.is_empty() && mentions(output, &["cross-device link", "exdev"]) {
        hints.push("in the fence, /tmp and HOME are other file systems than the project; point TMPDIR at an ignored folder with --env".into());
    }
    if mentions(
        output,
        &["no usable sandbox", "failed to move to new namespace", "suid sandbox helper", "credentials.cc"],
    ) {
        hints.push("Chromium cannot start its own sandbox inside this one; start it with --no-sandbox, as Playwright does".into());
        return hints;
    }
    let denied = [
        "permission denied",
        "eacces",
        "operation not permitted",
        "read-only file system",
        "erofs",
        "value too large",
        "eoverflow",
    ];
    let missing = [
        "no such file",
        "enoent",
        "not found",
        "cannot find",
        "can't open",
        "does not exist",
        "could not find",
    ];
    let lines: Vec<_> = output
        .lines()
        .filter(|line| mentions(line, &denied) || mentions(line, &missing) || line.contains("failed to read"))
        .take(200)
        .collect();
    let words =
        lines.iter().flat_map(|line| line.split(|c: char| c.is_whitespace() || "'\"`‘’():,".contains(c)));
    // A file that is to be made shows its folder's owner.
    let foreign =
        words.clone().filter(|word| !word.is_empty()).take(1000).map(|word| cwd.join(word)).find(|path| {
            let meta = path.symlink_metadata().ok().or_else(|| path.parent()?.symlink_metadata().ok());
            path.starts_with(project) && meta.is_some_and(|meta| (meta.uid(), meta.gid()) != host::owner())
        });
    let named = words
        .filter(|word| word.starts_with('/') || word.starts_with("../"))
        .filter_map(|word| cwd.join(word).canonicalize().ok());
    let real = |paths: &[PathBuf]| Vec::from_iter(paths.iter().filter_map(|path| path.canonicalize().ok()));
    let (granted, covered) =
        ([&grants.read, &grants.cache, &grants.write].map(|paths| real(paths)), real(&grants.hide));
    let shown = |path: &Path| {
        let is_below = |tops: &Vec<PathBuf>| tops.iter().any(|top| path.starts_with(top));
        granted.iter().any(is_below) && !is_below(&covered)
            || isolation.tier == Tier::Namespaces && grants.copies.contains_key(path)
    };
    let ours = |path: &Path| {
        path.starts_with(project)
            || project.starts_with(path)
            || ["/proc", "/dev"].iter().any(|top| path.starts_with(top))
    };
    let is_private = |path: &Path| {
        let start = path
            .is_file()
            .then(|| std::fs::File::open(path).ok())
            .flatten()
            .and_then(|file| std::io::read_to_string(std::io::Read::take(file, 100)).ok());
        covered.iter().any(|top| path.starts_with(top))
            || start.is_some_and(|start| start.contains("PRIVATE KEY"))
    };
    let hidden = named.into_iter().find(|path| !ours(path) && !shown(path) && !is_private(path));
    let dead_link = links_near(project, cwd).find(|(_, target)| !ours(target) && !shown(target));
    let grant = |path: &Path| {
        let path = text::visible(&path.to_string_lossy());
        format!("the fence hides {path}; show it with --read {}", text::quote(&path))
    };
    if let Some((link, target)) = &dead_link {
        hints.push(format!(
            "{} leads out of the project, and {}",
            text::visible(&link.to_string_lossy()),
            grant(target)
        ));
    }
    if let Some(path) =
        hidden.filter(|path| dead_link.as_ref().is_none_or(|(_, target)| !path.starts_with(target)))
    {
        hints.push(grant(&path));
    } else if let Some(path) = foreign.filter(|_| isolation.backend == Backend::Overlay) {
        let path = text::visible(&path.to_string_lossy());
        hints.push(format!(
            "an overlay cannot write {path}, which has another owner or group; use --backend copy"
        ));
    } else if lines.iter().any(|line| mentions(line, &denied)) {
        hints.push("the fence may have denied this; grant a path with --read PATH or --write PATH".into());
        if isolation.tier == Tier::Namespaces && host::owner().0 == 0 && !grants.drop_root {
            hints.push("root obeys file modes in the fence; for a program that expects otherwise, set `drop_root = true` under [fence]".into());
        }
        if isolation.tier == Tier::Landlock {
            hints.push("the `landlock` tier has no sockets, no /tmp and no real project path; `sandbox check` says how to get more".into());
        }
    }
    hints
}
