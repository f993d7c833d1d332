//! Fetches the git commits that were made in a scratch. Its `.git` is untrusted, so only a git inside the fence reads
//! it, and all that comes out is a pack.

use std::io::{BufRead, BufReader, Seek, SeekFrom, Write};

use crate::ErrorCode;
use crate::commit::HostGit;
use crate::fence::{Input, Job, Program, Stream};
use crate::ops::landing::Landing;
use crate::ops::slot::Slot;
use crate::support::error::{Context, Error, Result};
use crate::support::text;

/// Reads the commits to leave out. Prints the id of `HEAD` in a line and then the pack, or nothing if there is no commit.
const EXPORT: &str = r#"
export GIT_NO_REPLACE_OBJECTS=1 GIT_NO_LAZY_FETCH=1
test -e .git || exit 0
tip=$(git rev-parse --quiet --verify 'HEAD^{commit}') || exit $(( $? != 1 ))
echo "$tip"
git rev-list --objects --ignore-missing "$tip" --stdin | git pack-objects --quiet --stdout
"#;

/// `landing` as it applies to this scratch.
pub(super) fn landing_of(slot: &mut Slot<'_>, landing: &Landing) -> Result<Landing> {
    let commits = if landing.ends_in_git() { own_commits(slot)? } else { Vec::new() };
    Ok(Landing { scratch: slot.name.clone(), commits, ..landing.clone() })
}

/// Oldest first. The project's repository holds them afterwards.
pub(super) fn own_commits(slot: &mut Slot<'_>) -> Result<Vec<String>> {
    if !slot.view.as_ref().is_some_and(|view| view.state.git_work) {
        return Ok(Vec::new());
    }
    let runner = slot.runner;
    let git = HostGit::open(&runner.project)?;
    if !git.is_at_top() {
        runner
            .control
            .warn("the scratch's git repository is not the project's, so its commits are left out".into());
        return Ok(Vec::new());
    }
    let known: String = git.known_commits()?.iter().map(|id| format!("^{id}\n")).collect();
    let job = Job { input: Input::Bytes(known.into()), ..runner.job(Program::Shell(EXPORT.into()), None) };
    let mut file =
        tempfile::tempfile_in(runner.project.store.packs()).context("fetch the scratch's commits")?;
    let mut said = Vec::new();
    let outcome = slot.in_view(|stage| {
        stage.stream(&job, &mut |stream, bytes| match stream {
            Stream::Stdout => file.write_all(bytes),
            Stream::Stderr => {
                said.write_all(&bytes[..bytes.len().min(2000_usize.saturating_sub(said.len()))])
            }
        })
    })?;
    let unreadable = |why: &str| {
        let message = format!("git cannot read the scratch's commits: {}", text::visible(why.trim()));
        Error::new(
            ErrorCode::BadCommits,
            message,
            "mend its .git in `sandbox run --scratch`, or land without -m and --branch",
        )
    };
    if outcome.end.code() != 0 {
        return Err(unreadable(&format!("it {}: {}", outcome.end, String::from_utf8_lossy(&said))));
    }
    let mut tip = String::new();
    let mut read_tip = || {
        file.rewind()?;
        let size = BufReader::new(std::io::Read::take(&file, 100)).read_line(&mut tip)?;
        file.seek(SeekFrom::Start(size as u64))
    };
    if read_tip().context("fetch the scratch's commits")? == 0 {
        return Ok(Vec::new());
    }
    if tip.len() < 40 || !tip.trim_end().bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(unreadable(&format!("its HEAD is {tip}")));
    }
    let mut blockers = slot.terms.blockers.clone();
    blockers.note_secrets(runner.masker.granted());
    git.import(file, tip.trim_end(), &blockers.secrets)
}
