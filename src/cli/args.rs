//! The verbs. Each one's flags are in its own file.

use std::path::PathBuf;

use super::agent::steering;
use super::{
    agent, apply, batch, check, commit, diff, exit, gc, generate, hook, init, journal, list, loops, mcp,
    receipt, review, run, scratches, trust, undo,
};

/// Try a change in an isolated view of a project, run its checks there, and land it only on green
#[derive(clap::Parser)]
#[command(name = "sandbox", version, after_help = exit::HELP, max_term_width = 110)]
pub(super) struct Cli {
    /// The project [default: the nearest folder upward with sandbox.toml or .git]
    #[arg(short = 'C', value_name = "DIR", global = true, help_heading = "Common")]
    pub folder: Option<PathBuf>,
    /// Print one JSON object on standard output, for refusals too
    #[arg(long, global = true, help_heading = "Common")]
    pub json: bool,
    /// Show the checks' output on standard error as it comes
    #[arg(long, global = true, help_heading = "Common")]
    pub verbose: bool,
    #[command(subcommand)]
    pub verb: Verb,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(super) enum Verb {
    /// Detect the toolchain and write a commented sandbox.toml
    Init(init::InitArgs),
    /// Say what this host can enforce, and what would improve it
    Check(check::CheckArgs),
    /// Put a coding agent to work in a scratch, judge its work, and offer to land it
    Agent(Box<agent::AgentArgs>),
    /// Join a detached agent; Ctrl-\ leaves it again
    Attach(steering::AttachArgs),
    /// End an agent, and keep its work
    Stop(steering::StopArgs),
    /// Let the agent of a scratch reach a host, at once
    Allow(steering::AllowArgs),
    /// Leave a comment for the agent of a scratch
    Tell(steering::TellArgs),
    /// Go through a scratch on the screen: pick hunks, comment, land, or send its agent back in
    Review(review::ReviewArgs),
    /// Print the receipt of a scratch or a landing
    Show(receipt::ShowArgs),
    /// Run a command in a scratch view; its writes are dropped, or kept with --scratch
    Run(run::RunArgs),
    /// Try a proposal, run the checks, and with --commit land a green
    Apply(apply::ApplyArgs),
    /// Judge a scratch, the tree as it stands, or the tree against a git revision and by that revision's config
    Verify(apply::VerifyArgs),
    /// List the scratches, first those that need you
    #[command(visible_alias = "status")]
    List(list::ListArgs),
    /// Print a scratch as a diff that `git apply` accepts
    Diff(diff::DiffArgs),
    /// List a scratch's checkpoints, or the landings
    Log(scratches::LogArgs),
    /// Take a scratch back to a checkpoint
    Rewind(scratches::RewindArgs),
    /// Land a scratch, running its checks unless its green still holds
    #[command(visible_alias = "land")]
    Commit(commit::CommitArgs),
    /// Merge a scratch onto today's tree, then run its checks again
    Rebase(scratches::RebaseArgs),
    /// Put scratches in the bin, where they stay for a week
    Discard(scratches::DiscardArgs),
    /// Bring a scratch back from the bin
    Restore(scratches::Name),
    /// Take a landing back
    Undo(undo::UndoArgs),
    /// Show the disk space that the state folder takes, and free what can be built again
    Gc(gc::GcArgs),
    /// Let a fixer work in a scratch until the checks pass: a repair, a plan or a campaign
    Loop(Box<loops::LoopArgs>),
    /// Show a loop's ledger and check its integrity, running nothing
    Replay(loops::ReplayArgs),
    /// Read or add to a campaign's journal
    Journal(journal::JournalArgs),
    /// Judge many proposals: JSON lines in, JSON lines out
    Batch(batch::BatchArgs),
    /// Serve tools that try, judge and land changes to an agent, over standard input and output
    Mcp(mcp::McpArgs),
    /// Answer an agent's stop hook: judge the tree against HEAD, and send a red back
    Hook(hook::HookArgs),
    /// Let this project's sandbox.toml widen the fence, as it stands now
    Trust(trust::TrustArgs),
    /// Print the JSON Schema of a file or an output, or list their names
    Schema(generate::SchemaArgs),
    /// Print a shell's completion script
    Completions(generate::CompletionsArgs),
    /// Write the man pages
    Man(generate::ManArgs),
}
