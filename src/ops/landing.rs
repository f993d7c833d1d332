//! How a green is to land, as the flags ask for it. A doc comment on the type would become each verb's help.

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct Landing {}
