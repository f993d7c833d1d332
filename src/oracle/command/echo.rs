//! Turns a command's output, as it comes, into whole lines that are masked and safe for a terminal. Pure.

use memchr::memmem;

use crate::support::mask::Masker;
use crate::support::text;

pub(super) struct Echo<'a> {
    masker: &'a Masker,
    pending: Vec<u8>,
    /// The start of a line, up to the end of a secret that spanned lines.
    masked: Vec<u8>,
}

impl<'a> Echo<'a> {
    pub fn new(masker: &'a Masker) -> Self {
        Self { masker, pending: Vec::new(), masked: Vec::new() }
    }

    /// Gives the lines that can be shown now.
    pub fn take(&mut self, bytes: &[u8]) -> Option<String> {
        self.pending.extend_from_slice(bytes);
        let settled = &self.pending[..self.open_secret().unwrap_or(self.pending.len())];
        let lines = memchr::memrchr(b'\n', settled).map_or(0, |at| at + 1);
        // A line that never ends must not fill the memory.
        let reach = self.masker.reach();
        let overflow = if self.pending.len() > 2 * reach { self.pending.len() - reach } else { 0 };
        self.show(lines.max(overflow), overflow > lines)
    }

    pub fn finish(mut self) -> Option<String> {
        self.show(self.pending.len(), true)
    }

    /// Where a secret of several lines may have begun, whose end has not come yet.
    fn open_secret(&self) -> Option<usize> {
        let pending = &self.pending[..];
        let is_open = |at: &usize| {
            let end = memmem::find(&pending[*at..], b"-----END ");
            end.is_none_or(|end| !pending[at + end..].contains(&b'\n'))
        };
        let key_block = memmem::rfind(pending, b"-----BEGIN ").filter(is_open);
        let granted = self.masker.granted().iter().filter_map(|secret| {
            (pending.len().saturating_sub(secret.len())..pending.len())
                .find(|&at| secret.len() > pending.len() - at && secret.starts_with(&pending[at..]))
        });
        granted.chain(key_block).min()
    }

    fn show(&mut self, length: usize, ends_line: bool) -> Option<String> {
        let done = self.masker.mask(&self.pending, 0..length, &mut self.masked);
        self.pending.drain(..done);
        let whole = memchr::memrchr(b'\n', &self.masked).map_or(0, |at| at + 1);
        let is_cut = ends_line || self.masked.len() > self.masker.reach();
        let masked: Vec<_> = self.masked.drain(..if is_cut { self.masked.len() } else { whole }).collect();
        let text = String::from_utf8_lossy(&masked);
        let lines = text.lines().flat_map(|line| line.trim_end_matches('\r').split('\r'));
        // A colour code may have parted a secret, so the line is masked again without them.
        let plain = lines.map(|line| text::visible(&self.masker.text(&without_colour(line))) + "\n");
        Some(plain.collect::<String>()).filter(|lines| !lines.is_empty())
    }
}

/// The library drops tabs along with the codes.
fn without_colour(line: &str) -> String {
    line.split('\t').map(strip_ansi_escapes::strip_str).collect::<Vec<_>>().join("\t")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked_wherever_the_reads_end() {
        let masker = Masker::new(vec![b"first\nsecond".to_vec(), b"plain-secret".to_vec()]);
        let output = "a first\nsecond b\n\x1b[31mplain-\x1b[0msecret\tghp_0123456789\n\
                      -----BEGIN PRIVATE KEY-----\nQUJD\n-----END PRIVATE KEY-----\nfirst\nend";
        for size in 1..output.len() {
            let mut echo = Echo::new(&masker);
            let shown: String = output.as_bytes().chunks(size).filter_map(|chunk| echo.take(chunk)).collect();
            assert_eq!(shown, "a [masked] b\n[masked]\t[masked]\n[masked]\nfirst\n", "reads of {size}");
            assert_eq!(echo.finish().unwrap(), "end\n");
        }
    }
}
