//! Reads what an agent sends to its stop hook.

use std::io::{self, IsTerminal, Read};

use crate::ops::hook::StopEvent;
use crate::support::error::{Context, Error, ErrorCode, Result};

/// The event may hold the user's prompt and the agent's last message.
const LIMIT: usize = 16 << 20;

/// Someone who tries the hook at a terminal need not type an event.
pub(super) fn read() -> Result<StopEvent> {
    let mut bytes = Vec::new();
    if !io::stdin().is_terminal() {
        io::stdin().take(LIMIT as u64 + 1).read_to_end(&mut bytes).context("read the hook's input")?;
    }
    if bytes.len() > LIMIT {
        return Err(Error::new(
            ErrorCode::Limit,
            "the hook's input is over the limit of 16 MiB",
            "send the event alone",
        ));
    }
    StopEvent::parse(&bytes)
}
