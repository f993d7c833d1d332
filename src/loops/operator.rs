//! The operator's own commands, the gate and the notifier. They run on the host, with the operator's environment.

use std::time::Duration;

use super::Settings;
use super::compat::grind::Notice;
use crate::support::cancel::Cancel;
use crate::support::host::Host;
use crate::support::{shell, text};

const GATE_TIME: Duration = Duration::from_secs(600);
const NOTIFY_TIME: Duration = Duration::from_secs(30);

/// Why the gate is closed, in at most 200 bytes; `None` if it is open.
pub(super) fn ask_gate(
    host: &Host,
    line: &str,
    time_left: Option<Duration>,
    cancel: &Cancel,
) -> Option<String> {
    let limit = time_left.map_or(GATE_TIME, |left| left.min(GATE_TIME));
    let mut why = match shell::run(host, line, &[], limit, Some(cancel)) {
        Ok((status, _)) if status.success() => return None,
        Ok((status, output)) => {
            let last = output.split(['\n', '\r']).map(str::trim).rfind(|line| !line.is_empty());
            last.map_or_else(|| format!("the gate is closed ({status})"), text::visible)
        }
        Err(error) => format!("the gate could not start: {error}"),
    };
    while why.len() > 200 {
        why.pop();
    }
    Some(why)
}

/// The notifier's failure changes nothing.
pub(crate) fn notify(host: &Host, settings: &Settings, notice: &Notice<'_>) {
    if let Some(line) = settings.notify.as_ref().filter(|line| *line != "none") {
        let journal = settings
            .journal
            .as_ref()
            .map(|path| host.cwd.join(path).to_string_lossy().into_owned())
            .unwrap_or_default();
        let _ = shell::run(host, line, &notice.variables(journal), NOTIFY_TIME, None);
    }
}
