//! Try a change in an isolated view of a project, run the project's checks there, and land it only on green.
//!
//! ```no_run
//! use sandbox::{Proposal, Sandbox};
//!
//! fn main() -> std::io::Result<()> {
//!     sandbox::init();
//!     let fix = Proposal::Edits(std::fs::read("fix.diff")?);
//!     let report = Sandbox::new("my-project").check("cargo test").commit(&fix);
//!     for (check, gap) in report.gaps() {
//!         eprintln!("{check} failed:\n{gap}");
//!     }
//!     println!("{:?}, committed: {}", report.outcome(), report.committed());
//!     Ok(())
//! }
//! ```
#![allow(clippy::needless_doctest_main)]

mod api;
mod cli;
mod commit;
mod fence;
mod loops;
mod ops;
mod oracle;
mod project;
mod proposal;
mod scratch;
mod support;
mod tree;

pub use api::{Proposal, Sandbox};
pub use ops::{Outcome, Report};
pub use support::error::{Error, ErrorCode, ErrorKind};

/// Call this first in `main`, before any thread starts or any file is opened.
///
/// The fence is built by a fresh copy of the running program. In that copy this function does the work and never
/// returns; everywhere else it returns at once.
pub fn init() {
    fence::helper_main();
}

/// The body of the `sandbox` program. It is no part of the stable interface.
#[doc(hidden)]
pub fn command_line() -> std::process::ExitCode {
    let code = cli::main();
    support::parallel::finish_aside();
    code.into()
}
