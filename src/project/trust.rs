//! A repository's config is untrusted: the keys that widen the fence count only once the user has agreed to
//! exactly those values.

use std::path::Path;

use crate::project::config::Config;
use crate::project::profile::Profile;
use crate::project::store::{Shelf, Store};
use crate::project::stored;
use crate::support::digest::{Digest, Hasher};
use crate::support::error::Result;

const RECORD: &str = "trusted.json";

/// The trust record: the digest of the widening, or nothing once the trust is withdrawn.
impl stored::Stored for Option<Digest> {}

/// What a config asks for beyond the default fence.
pub(crate) struct Widening {
    /// Each as `key = value`.
    pub lines: Vec<String>,
    /// The same config without them.
    pub without: Config,
}

impl Widening {
    pub fn of(config: &Config, project: &Path) -> Result<Self> {
        let mut without = config.clone();
        without.profile = without.profile.or(without.fence.extends.take());
        let mut lines = describe("fence.", &without.fence.take_widening());
        if let Some(name) = without.profile.take_if(|name| !Profile::is_narrow(name)) {
            // The profile's own keys count, so that editing its file ends the trust.
            let mut profile = Profile::load(&name, project)?;
            let mut wide = profile.take_widening();
            let default = Profile::load("default", project)?;
            let lists = [
                (&mut wide.read, &default.read),
                (&mut wide.cache, &default.cache),
                (&mut wide.env, &default.env),
            ];
            lists.into_iter().for_each(|(list, known)| list.retain(|entry| !known.contains(entry)));
            wide.settings.retain(|tool| !default.settings.contains(tool));
            profile.hide.retain(|path| !default.hide.contains(path) || wide.withheld.contains(path));
            let own = describe(&format!("profile {name}: "), &wide);
            if own.is_empty() {
                without.profile = Some(name);
            } else {
                without.fence = profile.with(without.fence);
            }
            lines.extend(own);
        }
        let prepares = without.prepare.iter_mut().map(|step| ("prepare", &step.run, &mut step.allow_hosts));
        let setups = without.setup.iter_mut().map(|step| ("setup", &step.run, &mut step.allow_hosts));
        for (table, run, hosts) in prepares.chain(setups).filter(|(_, _, hosts)| !hosts.is_empty()) {
            lines.push(format!("{table} {run:?}: allow_hosts = {:?}", std::mem::take(hosts)));
        }
        let hosts = std::mem::take(&mut without.agent.allow_hosts);
        lines.extend((!hosts.is_empty()).then(|| format!("agent.allow_hosts = {hosts:?}")));
        Ok(Self { lines, without })
    }

    pub fn digest(&self) -> Digest {
        self.lines.iter().fold(&mut Hasher::default(), Hasher::field).finish()
    }

    pub fn is_trusted(&self, store: &Store) -> Result<bool> {
        Ok(self.lines.is_empty()
            || stored::load(&store.path(Shelf::Trust).join(RECORD))? == Some(Some(self.digest())))
    }
}

/// Records the digest of the widening that the user agrees to; `None` withdraws the trust.
pub(crate) fn record(store: &Store, digest: Option<Digest>) -> Result<()> {
    stored::save(&store.shelf(Shelf::Trust)?.join(RECORD), &digest)
}

fn describe(prefix: &str, wide: &Profile) -> Vec<String> {
    let lists = [
        ("read", &wide.read),
        ("write", &[&wide.write[..], &wide.logins].concat()),
        ("cache", &wide.cache),
        ("env", &wide.env),
        ("allow_hosts", &wide.allow_hosts),
    ];
    let mut lines: Vec<_> = lists
        .iter()
        .filter(|(_, list)| !list.is_empty())
        .map(|(key, list)| format!("{prefix}{key} = {list:?}"))
        .collect();
    let as_json = |tool| serde_json::to_string(tool).unwrap_or_default();
    lines.extend(wide.settings.iter().map(|tool| format!("{prefix}settings = {}", as_json(tool))));
    lines.extend(wide.network.map(|_| format!("{prefix}network = \"host\"")));
    lines.extend(
        (!wide.forward_ports.is_empty()).then(|| format!("{prefix}forward_ports = {:?}", wide.forward_ports)),
    );
    lines
}
