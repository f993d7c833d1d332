//! What every other folder may use: errors, units, digests, text, threads and stop requests. It knows nothing of
//! projects or changes.

pub(crate) mod cancel;
pub(crate) mod channel;
pub(crate) mod control;
pub(crate) mod digest;
pub(crate) mod document;
pub(crate) mod error;
mod error_code;
pub(crate) mod escapes;
pub(crate) mod files;
pub(crate) mod host;
pub(crate) mod lock;
pub(crate) mod mask;
pub(crate) mod parallel;
pub(crate) mod shell;
pub(crate) mod steps;
pub(crate) mod text;
pub(crate) mod units;
