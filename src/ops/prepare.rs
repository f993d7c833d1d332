//! The `[[prepare]]` steps, whose declared writes join a change before it is judged.

use super::propose::Proposed;
use crate::fence::{Job, Program};
use crate::oracle;
use crate::project::Project;
use crate::scratch::{Base, Runner, Sealed};
use crate::support::digest::{Digest, Hasher};
use crate::support::error::Result;
use crate::support::text;
use crate::tree::{Change, Globs};

/// Names a change together with the steps that have run on it. They are due again once either differs.
pub(super) fn prepared_mark(project: &Project, change: &Change) -> Digest {
    Hasher::default().field(change.digest().0).value(&project.config.prepare).finish()
}

/// Runs each `[[prepare]]` whose inputs the change touches, and adds its declared writes.
pub(crate) fn prepare(runner: &Runner, base: &Base, change: Change) -> Result<Proposed> {
    let mut proposed = Proposed { change, failure: None };
    for step in &runner.project.config.prepare {
        let (inputs, writes, change) =
            (Globs::new(&step.inputs)?, Globs::new(&step.writes)?, &proposed.change);
        if proposed.failure.is_some() || !change.paths().any(|path| inputs.is_empty() || inputs.matches(path))
        {
            continue;
        }
        let job = Job {
            allow_hosts: step.allow_hosts.clone(),
            ..runner.job(Program::Shell(step.run.clone()), step.timeout)
        };
        proposed = runner.on_stage(&runner.layer_spec(base, change), |stage| {
            let ran = oracle::run_watched(stage, "prepare", &job, &mut |_, _| Ok(()))?;
            if let failure @ Some(_) = oracle::failed_step("prepare", stage, ran, &job.cwd, true)? {
                return Ok(Proposed { change: change.clone(), failure });
            }
            let Sealed { change, dropped } = stage.layer.seal(Some(&writes))?;
            if !dropped.is_empty() {
                runner.control.warn(format!(
                    "[[prepare]] wrote what its `writes` does not declare, which was dropped: {}",
                    text::some(dropped)
                ));
            }
            Ok(Proposed { change, failure: None })
        })?;
    }
    Ok(proposed)
}
