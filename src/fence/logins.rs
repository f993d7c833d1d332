//! A program's login, which has to pass in both directions since a refresh token works once. The command gets a copy of the
//! file. What the host renews is written into that, and what the command renews goes to the host only if it is a sound login.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::proxy::KeyRelay;

const INTERVAL: Duration = Duration::from_millis(500);
const LARGEST: u64 = 1 << 20;
/// After the host's file name, for the login that was there before the last one from a fence.
const EARLIER: &str = "before-sandbox";

/// The tokens of a login, by their places in it.
pub(crate) fn login_tokens(bytes: &[u8]) -> BTreeMap<String, String> {
    let (mut tokens, mut pending) =
        (BTreeMap::new(), vec![(String::new(), serde_json::from_slice(bytes).unwrap_or_default())]);
    while let Some((place, value)) = pending.pop() {
        let name = place.rsplit('/').next().unwrap_or_default().to_lowercase();
        match value {
            Value::Object(fields) => {
                pending.extend(fields.into_iter().map(|(name, value)| (format!("{place}/{name}"), value)))
            }
            Value::String(token)
                if token.len() >= 12
                    && ["token", "key", "secret", "access", "refresh"]
                        .iter()
                        .any(|end| name.ends_with(end))
                    && name != "last_refresh" =>
            {
                _ = tokens.insert(place, token)
            }
            _ => {}
        }
    }
    tokens
}

struct Login {
    host: PathBuf,
    copy: File,
    /// What both held when they were last alike.
    agreed: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Logins {
    all: Vec<Login>,
    /// When they are next compared.
    pub next: Option<Instant>,
}

impl Logins {
    /// Copies those of the files that exist into `folder`. Also gives each with its copy.
    pub fn copy(files: &[PathBuf], folder: &Path) -> io::Result<(Self, Vec<(PathBuf, PathBuf)>)> {
        let (mut logins, mut places) = (Self::default(), Vec::new());
        for host in files.iter().filter_map(|file| file.canonicalize().ok()).filter(|file| file.is_file()) {
            let (agreed, place) = (fs::read(&host)?, folder.join(format!("login-{}", places.len())));
            let mut copy = File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(true)
                .mode(0o600)
                .open(&place)?;
            copy.write_all(&agreed)?;
            places.push((host.clone(), place));
            logins.all.push(Login { host, copy, agreed });
            logins.next = Some(Instant::now() + INTERVAL);
        }
        Ok((logins, places))
    }

    /// What fails is tried again the next time.
    pub fn keep_alike(&mut self) {
        self.all.iter_mut().for_each(|login| _ = login.keep_alike());
        self.next = self.next.map(|_| Instant::now() + INTERVAL);
    }
}

impl Drop for Logins {
    fn drop(&mut self) {
        self.keep_alike();
    }
}

impl Login {
    fn keep_alike(&mut self) -> io::Result<()> {
        let (hosts, mut own) = (fs::read(&self.host)?, Vec::new());
        io::Seek::rewind(&mut self.copy)?;
        (&self.copy).take(LARGEST).read_to_end(&mut own)?;
        if hosts != self.agreed && serde_json::from_slice::<Value>(&hosts).is_ok() {
            self.copy.write_all_at(&hosts, 0).and_then(|()| self.copy.set_len(hosts.len() as u64))?;
            self.agreed = hosts;
        } else if hosts == self.agreed && own != hosts && is_sound(&own, &hosts) {
            let earlier = PathBuf::from(format!("{}.{EARLIER}", self.host.display()));
            replace(&earlier, &hosts).and_then(|()| replace(&self.host, &own))?;
            self.agreed = own;
        }
        Ok(())
    }
}

/// It has a token wherever the last good one had, and none of them is only a relay's placeholder.
fn is_sound(new: &[u8], old: &[u8]) -> bool {
    let tokens = login_tokens(new);
    serde_json::from_slice::<Value>(new).is_ok_and(|value| value.is_object())
        && !tokens.values().any(|token| token.starts_with(KeyRelay::PLACEHOLDER))
        && login_tokens(old).keys().all(|place| tokens.contains_key(place))
}

/// In one step, and for its owner alone.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(bytes).and_then(|()| file.as_file().sync_data())?;
    Ok(file.persist(path).map(drop)?)
}
