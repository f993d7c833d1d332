//! The steps from each released version of a stored format to the next. Pure. They work on JSON and never on
//! today's types, so that a later change to those cannot alter what an old file means.

use serde_json::{Value, json};

use super::stored::Migration;

pub(crate) const SCRATCH: &[Migration] = &[scratch_terms, scratch_green];

/// Version 2 kept its green with the scratch, bound to a key that is no longer made. The checks run once more.
fn scratch_green(mut record: Value) -> Option<Value> {
    record.get_mut("note")?.as_object_mut()?.remove("green");
    Some(record)
}

/// Version 1 kept a `recipe`, whose checks were bare commands that all started in one folder.
fn scratch_terms(mut record: Value) -> Option<Value> {
    let note = record.get_mut("note")?.as_object_mut()?;
    let mut terms = note.remove("recipe")?;
    let cwd = terms.as_object_mut()?.remove("cwd")?;
    let checks =
        terms.get("checks")?.as_array()?.iter().map(|run| json!({"given": {"run": run, "cwd": cwd}}));
    terms["checks"] = checks.collect();
    note.insert("terms".into(), terms);
    Some(record)
}
