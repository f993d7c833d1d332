//! The user's own settings, which no project can set. It only reads.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::support::document;
use crate::support::error::Result;
use crate::support::host::Host;

/// `~/.config/sandbox/config.toml`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct UserConfig {
    /// The format's version: 1.
    pub version: Option<u32>,
    /// A shell line that runs on the host when an agent starts to need you. It finds `$SANDBOX_SCRATCH`, `$SANDBOX_PROJECT`,
    /// `$SANDBOX_EVENT` (`waiting`, `refused` or `ended`) and `$SANDBOX_DETAIL` (the host, or the verdict).
    pub notify: Option<String>,
}

impl UserConfig {
    pub fn read(host: &Host) -> Result<Self> {
        let Some(path) =
            host.xdg("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("sandbox/config.toml"))
        else {
            return Ok(Self::default());
        };
        let name = path.to_string_lossy();
        let config: Self = document::toml(&name, &document::read(&path)?.unwrap_or_default())?;
        document::check_version(&name, config.version).map(|()| config)
    }
}
