//! How a green is to land, as the flags ask for it. A doc comment on the type would become each verb's help.

use crate::support::error::Result;

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct Landing {}

impl Landing {
    /// For a verb that lands only with `--commit`.
    pub fn when(self, commit: bool) -> Result<Option<Self>> {
        Ok(commit.then_some(self))
    }
}
