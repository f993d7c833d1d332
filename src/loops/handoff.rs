//! A hand-off request, which asks that someone with more information or authority take over. Pure.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::support::text;

pub(super) const HANDOFF: &str = "handoff-request.json";

/// A request that someone with more information or authority take over.
#[derive(Clone, Serialize, JsonSchema)]
pub(crate) struct Handoff {
    schema_version: &'static str,
    kind: &'static str,
    objective: String,
    scope: HandoffScope,
    deliverables: Vec<String>,
    evidence_required: Vec<String>,
    stop_conditions: Vec<String>,
    evidence_of_boundary: Boundary,
}

#[derive(Clone, Serialize, JsonSchema)]
struct HandoffScope {
    paths: Vec<String>,
    /// `read`, `write` or `read-write`.
    mode: &'static str,
}

#[derive(Clone, Serialize, JsonSchema)]
struct Boundary {
    /// `information`, `authority` or `modality`.
    boundary_kind: &'static str,
    rationale: String,
}

/// What the loop knows of why it gives up.
pub(super) struct Impasse<'a> {
    pub objective: &'a str,
    pub why: &'a str,
    /// It lacks authority, and not information.
    pub at_wall: bool,
    pub paths: Vec<String>,
    pub oracles: Vec<String>,
}

impl Handoff {
    /// Takes over what is sound of the fixer's own request, and fills in the rest.
    pub(super) fn new(
        Impasse { objective, why, at_wall, paths, oracles }: Impasse<'_>,
        request: Option<&str>,
    ) -> Self {
        let asked: Value = request.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        let given =
            |pointer| asked.pointer(pointer).and_then(Value::as_str).filter(|text| !text.trim().is_empty());
        let text = |pointer, default| text::head(given(pointer).unwrap_or(default), 4000).to_owned();
        let one_of =
            |pointer, known: [&'static str; 3]| known.into_iter().find(|word| given(pointer) == Some(word));
        let list = |pointer: &str, default| {
            let items = asked.pointer(pointer).and_then(|value| serde_json::from_value(value.clone()).ok());
            items.filter(|items: &Vec<String>| !items.is_empty()).unwrap_or(default)
        };
        let kind = one_of("/evidence_of_boundary/boundary_kind", ["information", "authority", "modality"]);
        Self {
            schema_version: "1",
            kind: "handoff-request",
            objective: text("/objective", objective),
            scope: HandoffScope {
                paths: list("/scope/paths", paths),
                mode: one_of("/scope/mode", ["read", "write", "read-write"]).unwrap_or("write"),
            },
            deliverables: list("/deliverables", vec!["the cause, and a change that removes it".into()]),
            evidence_required: list("/evidence_required", oracles),
            stop_conditions: list("/stop_conditions", vec!["every acceptance criterion is green".into()]),
            evidence_of_boundary: Boundary {
                boundary_kind: kind.unwrap_or(if at_wall { "authority" } else { "information" }),
                rationale: text("/evidence_of_boundary/rationale", why),
            },
        }
    }
}
