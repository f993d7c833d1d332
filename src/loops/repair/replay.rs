//! `replay`: reads a ledger back and checks it against its envelope. It runs nothing.

use std::path::Path;
use std::{fs, io};

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::loops::compat::eidolons::{ENVELOPE, LEDGER};
use crate::support::digest::Digest;
use crate::support::error::{Error, ErrorCode, Result};
use crate::support::text;

/// What `sandbox replay --json` prints.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Replay {
    schema: u32,
    #[serde(rename = "final")]
    pub result: String,
    pub attempts_run: u64,
    max_attempts: u64,
    pub k: u64,
    /// Starts with `NON-DETERMINISTIC` for a flaky run.
    pub passk_determinism: String,
    /// `VERIFIED`, `MISMATCH` or `unverifiable`.
    pub integrity: &'static str,
    /// What that rests on, in words.
    integrity_detail: &'static str,
    out_dir: String,
    candidate_diff: String,
    /// The path of the failure report, or empty.
    vigil_handoff: String,
    pub attempts: Vec<Value>,
}

impl Replay {
    pub const MISMATCH: &str = "MISMATCH";

    pub fn of(folder: &Path) -> Result<Self> {
        let refuse =
            |message: String| Error::new(ErrorCode::BadLedger, message, "name the --out folder of a loop");
        let bytes = fs::read(folder.join(LEDGER)).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound if !folder.exists() => refuse(format!("{} not found", folder.display())),
            io::ErrorKind::NotFound => refuse(format!("{LEDGER} not found in {}", folder.display())),
            _ => refuse(format!("cannot read {LEDGER} in {}: {error}", folder.display())),
        })?;
        let envelope = fs::read(folder.join(ENVELOPE))
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Value>(&text::decode_input(&bytes)).ok());
        let (integrity, integrity_detail) =
            match envelope.as_ref().and_then(|envelope| envelope["integrity"]["value"].as_str()) {
                None => ("unverifiable", "there is no envelope with a hash"),
                Some(value) if value == Digest::of(&bytes).to_string() => {
                    ("VERIFIED", "the ledger has the hash that its envelope holds")
                }
                Some(_) => (Self::MISMATCH, "the ledger has changed since its envelope was written"),
            };
        // What was added to a ledger is a mismatch to report, and no reason to refuse it.
        let ledger = serde_json::Deserializer::from_slice(&text::decode_input(&bytes))
            .into_iter::<Value>()
            .next()
            .and_then(Result::ok)
            .filter(|ledger| ledger["final"].is_string());
        let ledger = ledger
            .or((integrity == Self::MISMATCH).then_some(Value::Null))
            .ok_or_else(|| refuse(format!("{LEDGER} in {} is no ledger", folder.display())))?;
        let (k, attempts) =
            (ledger["k"].as_u64().unwrap_or(1), ledger["attempts"].as_array().cloned().unwrap_or_default());
        let passk_determinism = match attempts.iter().position(|attempt| attempt["flaky"] == true) {
            Some(index) => format!("NON-DETERMINISTIC: attempt {} both passed and failed", index + 1),
            None if ledger["final"] == "flaky" => "NON-DETERMINISTIC".into(),
            None if k > 1 => format!("deterministic over {k} runs"),
            None => "not tested, since k is 1".into(),
        };
        let text = |key: &str| ledger[key].as_str().unwrap_or_default().to_owned();
        let number = |key: &str| ledger[key].as_u64().unwrap_or(0);
        Ok(Self {
            schema: crate::ops::SCHEMA,
            result: text("final"),
            attempts_run: number("attempts_run"),
            max_attempts: number("max_attempts"),
            k,
            passk_determinism,
            integrity,
            integrity_detail,
            out_dir: folder.to_string_lossy().into_owned(),
            candidate_diff: text("candidate_diff"),
            vigil_handoff: text("vigil_handoff"),
            attempts,
        })
    }
}
