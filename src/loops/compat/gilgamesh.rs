//! A task's state as Gilgamesh's `taskstate.v1` schema wants it. That schema is closed, so this is a file of its own
//! beside `taskstate.json`.

use serde_json::{Value, json};

use crate::loops::authority::{Authority, Grant};
use crate::loops::taskstate::{CountUse, TaskState};

pub(in crate::loops) const FILE: &str = "gilgamesh-taskstate.json";

/// Each budget needs a number, and 0 would read as spent. This is the largest that any JSON reader holds exactly.
const NO_LIMIT: u64 = (1 << 53) - 1;

pub(in crate::loops) fn task_state(state: &TaskState) -> Value {
    let (time, mut before) = (&state.budget.time, None);
    let count = |used: &CountUse| json!({"limit": used.limit.unwrap_or(NO_LIMIT), "spent": used.spent});
    let plan = state.plan.iter().map(|step| {
        json!({"step_id": step.id, "intent": step.action, "depends_on": before.replace(&step.id).as_slice()})
    });
    let artifacts = state.changed_artifacts.iter().map(|artifact| {
        let mut entry = json!({"path": artifact.path, "change_kind": artifact.change_kind});
        if let Some(hash) = &artifact.sha256 {
            entry["sha256"] = hash.clone().into();
        }
        entry
    });
    json!({
        "schema_version": "1",
        "kind": "taskstate",
        "objective": if state.objective.is_empty() { "Meet the acceptance criteria." } else { &state.objective },
        "acceptance_criteria": state.acceptance_criteria,
        "plan": plan.collect::<Vec<_>>(),
        "changed_artifacts": artifacts.collect::<Vec<_>>(),
        "verification_outcomes": state.verification_outcomes,
        "budget": {
            "time": {
                "limit_seconds": time.limit_seconds.map_or(NO_LIMIT, |limit| limit.ceil() as u64),
                "spent_seconds": time.spent_seconds.ceil() as u64,
            },
            "turns": count(&state.budget.turns),
            "tokens": count(&state.budget.tokens),
        },
        "authority": capabilities(&state.authority),
        "failure_counters": state.failure_counters,
        "stop_state": state.stop_state,
        "handoff_requests": state.handoff_requests,
    })
}

/// A task's authority never widens while it runs, so no row can be escalated.
fn capabilities(authority: &Authority) -> Value {
    let row = |grant: &Grant| {
        let default = match grant.list() {
            None => "all that the fence grants".into(),
            Some([]) => "none".into(),
            Some(list) => format!("only {}", list.join(", ")),
        };
        json!({"default": default, "escalation": "never-grantable", "grantable": false})
    };
    let Authority { read, write, exec, network, secrets, deploy } = authority;
    json!({
        "schema_version": "1",
        "kind": "capability-authority",
        "rows": {
            "read": row(read),
            "write": row(write),
            "exec": row(&Grant::Whole(*exec)),
            "network": row(network),
            "secrets": row(secrets),
            "deploy": row(&Grant::Whole(*deploy)),
        },
    })
}
