//! The main job from another crate: `embed PROJECT PROPOSAL`.

use std::process::ExitCode;

use sandbox::{Proposal, Sandbox};

fn main() -> std::io::Result<ExitCode> {
    sandbox::init();
    let [_, project, proposal] = &std::env::args_os().collect::<Vec<_>>()[..] else {
        return Err(std::io::Error::other("usage: embed PROJECT PROPOSAL"));
    };
    let report = Sandbox::new(project).commit(&Proposal::Edits(std::fs::read(proposal)?));
    for (check, gap) in report.gaps() {
        eprintln!("{check} failed:\n{gap}");
    }
    if let Some(error) = report.error() {
        eprintln!("{error}; {}", error.hint);
    }
    println!("{:?}: {}", report.outcome(), report.paths().collect::<Vec<_>>().join(", "));
    Ok(if report.committed() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
