//! Fetches the git commits that were made in a scratch. Its `.git` is untrusted, so only a git inside the fence reads
//! it, and all that comes out is a pack.

use std::io::{BufRead, BufReader, Seek, SeekFrom, Write};

use super::visit::in_view;
use crate::commit::{HostGit, OwnCommits, Target, import};
use crate::fence::{Input, Job, Program, Stream};
use crate::ops::slot::Slot;
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::support::text;
use crate::tree::Tree;

/// Reads the commits to leave out. Prints the id of `HEAD` in a line and then the pack, or nothing if there is no commit.
const EXPORT: &str = r#"
test -e .git || git rev-parse --git-dir >/dev/null 2>&1 || exit 0
tip=$(git rev-parse --quiet --verify 'HEAD^{commit}') || exit $(( $? != 1 ))
# A merge that is resolved and not yet committed stays a merge too.
if merged=$(git rev-parse --quiet --verify MERGE_HEAD) && tree=$(git write-tree 2>/dev/null); then
    tip=$(git stripspace --strip-comments <"$(git rev-parse --git-path MERGE_MSG)" | git commit-tree "$tree" -p "$tip" -p "$merged") || exit
fi
echo "$tip"
git rev-list --objects --ignore-missing "$tip" --stdin | git pack-objects --quiet --stdout
"#;

/// Runs a script in the scratch's view, with the commits that the project has on its standard input. Gives what it said
/// if it failed.
pub(super) fn ask_git(
    slot: &mut Slot<'_>,
    git: &HostGit<'_>,
    script: &str,
    out: &mut impl Write,
) -> Result<Result<(), String>> {
    let start = slot.line.home.commit.iter().cloned();
    let known: String =
        import::known_commits(git)?.into_iter().chain(start).map(|id| format!("^{id}\n")).collect();
    let program = Program::Shell(format!("export GIT_NO_REPLACE_OBJECTS=1 GIT_NO_LAZY_FETCH=1\n{script}"));
    let (job, mut said) =
        (Job { input: Input::Bytes(known.into()), ..slot.runner.job(program, None) }, Vec::new());
    let outcome = in_view(slot, |stage| {
        stage.stream(&job, &mut |stream, bytes| match stream {
            Stream::Stdout => out.write_all(bytes),
            Stream::Stderr => {
                said.write_all(&bytes[..bytes.len().min(2000_usize.saturating_sub(said.len()))])
            }
        })
    })?;
    Ok(if outcome.end.code() == 0 {
        Ok(())
    } else {
        Err(format!("it {}: {}", outcome.end, String::from_utf8_lossy(&said)))
    })
}

/// Reads the project's commits. Prints the other refs than the current branch, and a commit if they have one of their own.
const OTHER_REFS: &str = r#"
own=$(git symbolic-ref --quiet HEAD || echo HEAD)
git rev-list -1 --ignore-missing --exclude="$own" --glob='refs/*' --stdin
git for-each-ref --format='%(refname)' | { grep -Fvx "$own" || true; }
"#;

/// No file of a reftable tells which refs have moved, so there git is asked whether the scratch has any of its own.
pub(super) fn confirm_side_work(slot: &mut Slot<'_>) -> Result<()> {
    let is_claimed = slot.view.as_ref().is_some_and(|view| view.state.side_work);
    let Some(git) = HostGit::open(&slot.runner.project).ok().filter(|git| is_claimed && git.has_reftable())
    else {
        return Ok(());
    };
    let (known, mut said) = (git.refs()?, Vec::new());
    let is_sure = ask_git(slot, &git, OTHER_REFS, &mut said)?.is_ok();
    if is_sure && String::from_utf8_lossy(&said).lines().all(|name| known.iter().any(|known| known == name)) {
        slot.view.iter_mut().for_each(|view| view.state.side_work = false);
    }
    Ok(())
}

/// The commits that are to go to `target`. The project's repository holds them afterwards.
pub(super) fn own_commits(slot: &mut Slot<'_>, target: &Target) -> Result<OwnCommits> {
    if !slot.view.as_ref().is_some_and(|view| view.state.git_work) {
        return Ok(OwnCommits::default());
    }
    let runner = slot.runner;
    let git = HostGit::open(&runner.project)?;
    let own = slot.view.as_ref().and_then(|view| view.own_git(&runner.project));
    if !git.is_at_top() && own.as_ref().is_some_and(|own| !own.top.is_root()) {
        runner
            .control
            .warn("the scratch's git repository is not the project's, so its commits are left out".into());
        return Ok(OwnCommits::default());
    }
    let mut file =
        tempfile::tempfile_in(runner.project.store.packs()).context("fetch the scratch's commits")?;
    let unreadable = |why: &str| {
        let message = format!("git cannot read the scratch's commits: {}", text::visible(why.trim()));
        Error::new(
            ErrorCode::BadCommits,
            message,
            "mend its .git in `sandbox run --scratch`, or land without -m and --branch",
        )
    };
    ask_git(slot, &git, EXPORT, &mut file)?.map_err(|why| unreadable(&why))?;
    let mut tip = String::new();
    let mut read_tip = || {
        file.rewind()?;
        let size = BufReader::new(std::io::Read::take(&file, 100)).read_line(&mut tip)?;
        file.seek(SeekFrom::Start(size as u64))
    };
    if read_tip().context("fetch the scratch's commits")? == 0 {
        return Ok(OwnCommits::default());
    }
    if tip.len() < 40 || !tip.trim_end().bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(unreadable(&format!("its HEAD is {tip}")));
    }
    let mut blockers = slot.terms.blockers.clone();
    blockers.note_secrets(runner.masker.granted());
    own.iter().try_for_each(|own| {
        import::take_large_files(&git, (&own.root, &own.top.join("lfs").join("objects")), &blockers.secrets)
    })?;
    import::take_in(&git, file, &blockers.secrets)?;
    let ids = import::own_commits(
        &git,
        tip.trim_end(),
        slot.line.place().commit.as_deref(),
        target.tip(&git)?.as_deref(),
    )?;
    let Some(view) = &slot.view else { return Ok(OwnCommits::default()) };
    OwnCommits::new(&git, ids, &Tree::of(&view.snapshot(&runner.project)?).with(&view.delta))
}
