//! Decides which settings pass into the fence, and takes logins out of their values. Pure.

pub(super) struct Sieve<'a> {
    keys: &'a [String],
    paths: &'a [String],
    named: Vec<String>,
    /// Whether it has held back a login, or a value whose key speaks of one.
    pub met_secret: bool,
}

impl<'a> Sieve<'a> {
    pub fn new(keys: &'a [String], paths: &'a [String]) -> Self {
        Self { keys, paths, named: Vec::new(), met_secret: false }
    }

    /// A key that holds a login, as git's `url.URL.insteadOf` can, never passes.
    pub fn lists(&self, key: &str) -> bool {
        self.keys.iter().chain(self.paths).any(|pattern| matches(pattern, key)) && without_logins(key) == key
    }

    pub fn names_path(&self, key: &str) -> bool {
        self.paths.iter().any(|pattern| matches(pattern, key))
    }

    /// The value as it may be shown, if the key passes.
    pub fn pass(&mut self, key: &str, value: &str) -> Option<String> {
        let clean = without_logins(value);
        self.met_secret |= clean != value;
        if !self.lists(key) {
            let name = key.rsplit('.').next().unwrap_or(key).to_lowercase();
            self.met_secret |= ["token", "password", "secret", "key"].iter().any(|word| name.contains(word));
            return None;
        }
        if self.names_path(key) {
            self.named.push(value.trim_matches(['"', '\'']).to_owned());
        }
        Some(clean)
    }

    /// The values of the path keys that have passed.
    pub fn named_paths(&self) -> impl Iterator<Item = &str> {
        self.named.iter().map(String::as_str)
    }
}

/// Case does not count, and neither does `_` for `-`.
fn matches(pattern: &str, key: &str) -> bool {
    let plain = |byte: &u8| if *byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
    let same = |one: &[u8], other: &[u8]| one.iter().map(plain).eq(other.iter().map(plain));
    let key = key.as_bytes();
    match pattern.split_once('*') {
        None => same(pattern.as_bytes(), key),
        Some((start, end)) => {
            key.len() >= start.len() + end.len()
                && same(start.as_bytes(), &key[..start.len()])
                && same(end.as_bytes(), &key[key.len() - end.len()..])
        }
    }
}

/// The text without the user, the password and the query of each URL in it. The user of an `ssh` address is no secret,
/// and tools name their caches after it.
pub(in crate::project) fn without_logins(text: &str) -> String {
    let (mut clean, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("://") {
        let end = after.find(|c: char| c.is_whitespace() || "\"'".contains(c)).unwrap_or(after.len());
        // A list of URLs may have no blanks, and a password may hold a comma.
        let next = after[..end].find("://").and_then(|next| after[..next].rfind([',', '|']));
        let (url, tail) = after.split_at(next.unwrap_or(end));
        let authority = url.split('/').next().unwrap_or_default();
        // People leave a slash in a password unescaped.
        let unescaped = authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
        let login = if unescaped && !authority.contains('@') { url.find('@') } else { authority.rfind('@') };
        let is_secret = |at: &usize| !before.ends_with("ssh") || url[..*at].contains(':');
        let address = login.filter(is_secret).map_or(url, |at| &url[at + 1..]);
        let address =
            if before.contains("git+") { address } else { address.split('?').next().unwrap_or_default() };
        clean.extend([before, "://", address]);
        rest = tail;
    }
    clean + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_loses_its_login_and_nothing_else() {
        for (text, clean) in [
            ("https://u:p@a.test/x", "https://a.test/x"),
            ("https://token@a.test:8443/@scope/x", "https://a.test:8443/@scope/x"),
            ("https://u:p,q@a.test,https://v:w@b.test|direct", "https://a.test,https://b.test|direct"),
            ("https://me@mail.test:p@a.test", "https://a.test"),
            ("https://u:p/q@a.test/x", "https://a.test/x"),
            ("-i 'https://a.test/x?token=t' -v", "-i 'https://a.test/x' -v"),
            ("ssh://u:p@a.test/x", "ssh://a.test/x"),
        ] {
            assert_eq!(without_logins(text), clean);
        }
        for text in
            ["https://a.test/@scope/x", "ssh://git@a.test/x", "git+https://a.test/x?rev=1", "me@mail.test"]
        {
            assert_eq!(without_logins(text), text);
        }
    }
}
