//! A command's full output on disk, masked, and bounded readings of it. Memory stays flat however long it is.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::ops::{ControlFlow, Range};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use regex::bytes::Regex;

use super::evidence::{failure_lines, without_colour};
use crate::support::error::{Context, Result};
use crate::support::mask::Masker;
use crate::support::text;

/// The parts of a gap, in characters.
const WHOLE: usize = 2000;
const HEAD: usize = 400;
const TAIL: usize = 1500;
const KEPT_LINES: usize = 50;
const MOST: usize = 12_000;

const CHUNK: usize = 256 << 10;
/// How much of each end is searched for evidence.
const SAMPLE: u64 = 1 << 20;

pub(crate) struct LogWriter<'a> {
    log: Log,
    masker: &'a Masker,
    /// Not yet written, but for the first `context` bytes.
    pending: Vec<u8>,
    context: usize,
}

impl<'a> LogWriter<'a> {
    pub fn create(path: PathBuf, masker: &'a Masker) -> Result<Self> {
        let file = File::options().read(true).write(true).create(true).truncate(true).open(&path);
        let file = file.context(format_args!("write {}", path.display()))?;
        Ok(Self {
            log: Log { path, file, size: 0, sample: OnceLock::new() },
            masker,
            pending: Vec::new(),
            context: 0,
        })
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.pending.extend_from_slice(bytes);
        match self.pending.len().checked_sub(self.masker.reach()) {
            Some(safe) if safe >= self.masker.reach() => self.flush(safe),
            _ => Ok(()),
        }
    }

    fn flush(&mut self, safe: usize) -> io::Result<()> {
        let mut masked = Vec::with_capacity(safe);
        let done = self.masker.mask(&self.pending, self.context..safe, &mut masked);
        self.context = done.min(1);
        self.pending.drain(..done - self.context);
        self.log.size += masked.len() as u64;
        self.log.file.write_all(&masked)
    }

    pub fn finish(mut self) -> Result<Log> {
        self.flush(self.pending.len()).context(format_args!("write {}", self.log.path.display()))?;
        Ok(self.log)
    }
}

#[derive(Debug)]
pub(crate) struct Log {
    path: PathBuf,
    file: File,
    size: u64,
    sample: OnceLock<String>,
}

impl Log {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        Ok(Self { path: path.to_owned(), size: file.metadata()?.len(), file, sample: OnceLock::new() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn text(&self, range: Range<u64>) -> io::Result<String> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.file.read_exact_at(&mut bytes, range.start)?;
        Ok(String::from_utf8_lossy(&without_colour(&bytes)).into_owned())
    }

    /// Passes the log on in whole lines, without colour codes. A very long line comes in pieces.
    pub(super) fn lines(&self, mut each: impl FnMut(&[u8]) -> ControlFlow<()>) -> io::Result<()> {
        let (mut file, mut buffer) = (&self.file, Vec::new());
        file.rewind()?;
        loop {
            let more = (&mut file).take((CHUNK - buffer.len()) as u64).read_to_end(&mut buffer)?;
            let cut = memchr::memrchr(b'\n', &buffer)
                .filter(|_| buffer.len() == CHUNK)
                .map_or(buffer.len(), |at| at + 1);
            if more == 0 && buffer.is_empty() || each(&without_colour(&buffer[..cut])).is_break() {
                return Ok(());
            }
            buffer.drain(..cut);
        }
    }

    /// A passing copy that lacks some lines.
    pub fn without(&self, unwanted: impl Fn(&[u8]) -> bool) -> io::Result<Self> {
        let (mut file, mut written) =
            (tempfile::tempfile_in(self.path.parent().unwrap_or(&self.path))?, Ok(()));
        self.lines(|lines| {
            let kept: Vec<_> =
                lines.split_inclusive(|byte| *byte == b'\n').filter(|line| !unwanted(line)).collect();
            written = file.write_all(&kept.concat());
            if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        written?;
        Ok(Self { path: self.path.clone(), size: file.metadata()?.len(), file, sample: OnceLock::new() })
    }

    /// The pattern's first group summed over its matches, each counting one if it has no number; `None` without a match.
    pub fn sum(&self, pattern: &Regex) -> io::Result<Option<u64>> {
        let mut sum = None;
        self.lines(|lines| {
            for found in pattern.captures_iter(lines) {
                let digits = found
                    .iter()
                    .skip(1)
                    .flatten()
                    .next()
                    .map(|group| String::from_utf8_lossy(group.as_bytes()).replace(',', ""));
                let number =
                    digits.map_or(1, |digits| digits.parse().unwrap_or(u64::from(!digits.is_empty())));
                sum = Some(number.saturating_add(sum.unwrap_or(0)));
            }
            ControlFlow::Continue(())
        })?;
        Ok(sum)
    }

    /// The first lines that match and that `wanted` accepts.
    fn matching(&self, pattern: &Regex, wanted: impl Fn(&str) -> bool) -> io::Result<Vec<String>> {
        let (mut found, mut tried) = (Vec::new(), 0);
        self.lines(|lines| {
            let mut from = 0;
            while from < lines.len()
                && let Some(hit) = pattern.find_at(lines, from)
            {
                let start = memchr::memrchr(b'\n', &lines[..hit.start()]).map_or(0, |at| at + 1);
                let end =
                    memchr::memchr(b'\n', &lines[hit.start()..]).map_or(lines.len(), |at| hit.start() + at);
                let line =
                    text::visible(String::from_utf8_lossy(&lines[start..end.min(start + 2000)]).trim_end());
                found.extend(wanted(&line).then_some(line));
                (from, tried) = (end + 1, tried + 1);
                if found.len() == KEPT_LINES || tried > 10_000 {
                    return ControlFlow::Break(());
                }
            }
            ControlFlow::Continue(())
        })?;
        Ok(found)
    }

    /// The last characters, safe for a terminal.
    pub fn tail(&self, count: usize) -> io::Result<String> {
        let text = text::visible(&self.text(self.size.saturating_sub(count as u64 * 4)..self.size)?);
        Ok(text::tail(&text, count).to_owned())
    }

    /// All of a short output; of a long one the head, the lines that `keep` matches, and the tail.
    pub fn gap(&self, keep: Option<&Regex>) -> io::Result<String> {
        let start = self.text(0..self.size.min(WHOLE as u64 * 4 + 4))?;
        if self.size <= WHOLE as u64 * 4 && start.chars().count() <= WHOLE {
            return Ok(text::visible(&start));
        }
        let (start, tail) = (text::visible(&start), self.tail(TAIL)?);
        let head = text::head(&start, HEAD);
        let shown = |line: &str| head.lines().chain(tail.lines()).any(|known| known == line);
        let kept = keep
            .or(failure_lines())
            .map_or(Ok(Vec::new()), |keep| self.matching(keep, |line| !shown(line)))?;
        let room = (MOST - WHOLE - 1000) / kept.len().max(1);
        let kept: String = kept.iter().map(|line| format!("{}\n", text::head(line, room - 1))).collect();
        let cut = format!("[… cut from {} bytes …]\n", self.size);
        Ok(format!("{head}\n{cut}{kept}{}{tail}", if kept.is_empty() { "" } else { "[…]\n" }))
    }

    /// What to search for evidence: all of a log, or both ends and the failure lines between.
    pub fn sample(&self) -> io::Result<&str> {
        if let Some(sample) = self.sample.get() {
            return Ok(sample);
        }
        let text = if self.size <= 2 * SAMPLE {
            self.text(0..self.size)?
        } else {
            let middle = failure_lines().map_or(Ok(Vec::new()), |lines| self.matching(lines, |_| true))?;
            [self.text(0..SAMPLE)?, middle.join("\n"), self.text(self.size - SAMPLE..self.size)?].join("\n")
        };
        Ok(self.sample.get_or_init(|| text.replace("\r\n", "\n")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_wherever_the_reads_divide_it() {
        let dir = tempfile::tempdir().unwrap();
        let masker = Masker::new(vec![b"made-up value".to_vec()]);
        let block = "-----BEGIN RSA PRIVATE KEY-----\nbWFkZSB1cA==\n-----END RSA PRIVATE KEY-----";
        let secrets = [
            "made-up value",
            "sk-madeup12345678",
            "ghp_madeup12345678",
            "AKIAMADEUP1234567890",
            "xoxb-12345678",
            block,
        ];
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..20 {
            let (mut text, mut expected) = (String::new(), String::new());
            while text.len() < 100_000 {
                let filler = format!(" disk-usage-report {} ", "x".repeat(random.usize(..30)));
                text += &format!("{filler}{}", random.choice(secrets).unwrap());
                expected += &format!("{filler}[masked]");
            }
            let mut writer = LogWriter::create(dir.path().join("log"), &masker).unwrap();
            text.as_bytes().chunks(random.usize(1..5000)).for_each(|chunk| writer.write(chunk).unwrap());
            assert!(std::fs::read_to_string(writer.finish().unwrap().path()).unwrap() == expected);
        }
    }
}
