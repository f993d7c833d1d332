//! Lays the git commits that were made in a scratch on its branch's tip, so that git there does not take the
//! project's edits for the scratch's. It changes no source, and only a git inside the fence reads the scratch's `.git`.

use std::io;

use crate::commit::HostGit;
use crate::ops::own_commits::ask_git;
use crate::ops::slot::Slot;
use crate::scratch::Bases;
use crate::support::error::Result;
use crate::support::text;

/// Follows a line that sets `head`, and reads the project's commits. `git rebase` would want the files as they were, so
/// each commit is made in an index apart. The branch and the real index move last, or not at all.
const REPLAY: &str = r#"
set -e
git merge-base --is-ancestor "$head" HEAD && exit
for state in rebase-merge rebase-apply MERGE_HEAD CHERRY_PICK_HEAD REVERT_HEAD BISECT_LOG; do
  test ! -e "$(git rev-parse --git-path $state)"
done
own=$(git rev-list --reverse --topo-order --parents --ignore-missing HEAD --stdin)
apart=$(mktemp -d)/index at=$head
while read -r commit parent another && test -n "$commit"; do
  test -n "$parent" -a -z "$another"
  GIT_INDEX_FILE=$apart git read-tree "$at"
  git diff-tree -p --binary "$parent" "$commit" >"$apart.patch"
  test ! -s "$apart.patch" || GIT_INDEX_FILE=$apart git apply --cached --3way --whitespace=nowarn "$apart.patch"
  tree=$(GIT_INDEX_FILE=$apart git write-tree)
  at=$({
    printf 'tree %s\nparent %s\n' "$tree" "$at"
    git cat-file commit "$commit" | sed -E '1,/^$/{/^(author |committer |encoding |$)/!d}'
  } | git hash-object -t commit -w --stdin)
done <<<"$own"
git read-tree -m -i HEAD "$at"
git update-ref -m 'sandbox rebase' HEAD "$at"
"#;

/// The scratch's source is on today's project already. Commits that cannot follow it stay, with a warning.
pub(super) fn move_commits(slot: &mut Slot<'_>) -> Result<()> {
    let (runner, project) = (slot.runner, &slot.runner.project);
    let Some(view) = slot.view.as_ref().filter(|view| view.state.git_work) else { return Ok(()) };
    let Some(head) = slot.line.place().commit.clone() else { return Ok(()) };
    if !view.take_objects(project, &Bases::lock(&project.store, &runner.control)?)? {
        return Ok(());
    }
    if ask_git(
        slot,
        &HostGit::open(project)?,
        &format!("head={}{REPLAY}", text::quote(&head)),
        &mut io::sink(),
    )?
    .is_err()
    {
        runner.control.warn(format!(
            "the scratch's git commits stay where they were, so git there shows the project's edits as uncommitted; \
             the project's HEAD is {}",
            text::head(&head, 12)
        ));
    }
    Ok(())
}
