//! An exit as a config, a task or a flag writes it. Pure.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Pattern;
use crate::support::error::Result;
use crate::tree::{Globs, RelPath};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ExitType {
    TreeChanged,
    ArtifactWritten,
    JsonValid,
    CheckPasses,
}

/// A condition on the form of a change.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Exit {
    #[serde(rename = "type")]
    pub kind: ExitType,
    /// For `tree-changed`: a folder, file or glob.
    pub scope: Option<String>,
    /// For `artifact-written` and `json-valid`.
    pub path: Option<String>,
    /// For `artifact-written`.
    pub pattern: Option<Pattern>,
    /// For `json-valid`: a JSON Schema, or the path of one in the base.
    pub schema: Option<serde_json::Value>,
    /// For `check-passes`.
    pub name: Option<String>,
}

impl Exit {
    /// Says what is wrong with it, starting with the field's name.
    pub fn validate(&self) -> Result<(), String> {
        let (needed, allowed): (&str, &[&str]) = match self.kind {
            ExitType::TreeChanged => ("", &["scope"]),
            ExitType::ArtifactWritten => ("path", &["path", "pattern"]),
            ExitType::JsonValid => ("path", &["path", "schema"]),
            ExitType::CheckPasses => ("name", &["name"]),
        };
        let given = [
            ("scope", self.scope.is_some()),
            ("path", self.path.is_some()),
            ("pattern", self.pattern.is_some()),
            ("schema", self.schema.is_some()),
            ("name", self.name.is_some()),
        ];
        for (field, is_given) in given {
            if is_given && !allowed.contains(&field) {
                return Err(format!("{field}: this type of exit takes only {}", allowed.join(" and ")));
            } else if !is_given && field == needed {
                return Err(format!("{field}: this type of exit needs it"));
            }
        }
        if let Some(path) = self.path.as_ref().filter(|path| RelPath::new(path).is_none()) {
            return Err(format!("path: `{path}` leaves the project"));
        }
        Globs::new(&self.scope).map(drop).map_err(|error| format!("scope: {error}"))
    }
}

/// The form `TYPE:ARG`.
impl FromStr for Exit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, argument) = text.split_once(':').unwrap_or((text, ""));
        let kind = serde_json::from_value(kind.into()).map_err(|error| error.to_string())?;
        let mut exit = Self { kind, scope: None, path: None, pattern: None, schema: None, name: None };
        *match kind {
            ExitType::TreeChanged => &mut exit.scope,
            ExitType::ArtifactWritten | ExitType::JsonValid => &mut exit.path,
            ExitType::CheckPasses => &mut exit.name,
        } = (!argument.is_empty()).then(|| argument.to_owned());
        exit.validate().map(|()| exit)
    }
}
