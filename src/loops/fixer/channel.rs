//! How a runner appends from inside the fence: two FIFOs to the parent, which validates, stamps and syncs each
//! record before it answers. FIFOs work in every tier, and sockets do not.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

use rustix::fs::{CWD, FileType, Mode};

use crate::loops::{Claim, Journal};
use crate::support::cancel::{Cancel, readable};
use crate::support::error::{Context, Error, Result};
use crate::support::mask::Masker;
use crate::support::units;

/// Names the folder of the FIFOs inside the fence.
pub(crate) const CHANNEL_VARIABLE: &str = "SANDBOX_JOURNAL_CHANNEL";
const ENDS: [&str; 2] = ["journal-requests", "journal-answers"];
/// What one iteration may append.
const MOST_RECORDS: usize = 2000;
const REQUEST_LIMIT: usize = 16 << 10;

/// Open for reading and writing, a FIFO never blocks on opening and never ends.
fn open_ends(folder: &Path) -> io::Result<[File; 2]> {
    let [requests, answers] = ENDS.map(|name| File::options().read(true).write(true).open(folder.join(name)));
    Ok([requests?, answers?])
}

pub(in crate::loops) struct Channel<'a> {
    pub journal: &'a Journal,
    pub masker: &'a Masker,
    pub iteration: u64,
}

impl Channel<'_> {
    /// Answers requests in `folder` for as long as `work` runs.
    pub fn serve_during<T>(&self, folder: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let open = || {
            ENDS.iter().try_for_each(|name| {
                rustix::fs::mknodat(CWD, folder.join(name), FileType::Fifo, Mode::RUSR | Mode::WUSR, 0)
            })?;
            let ends = open_ends(folder)?;
            ends.iter().try_for_each(|end| rustix::io::ioctl_fionbio(end, true))?;
            Ok::<_, io::Error>(ends)
        };
        let (ends, done) = (open().context("open the runner's channel")?, Cancel::new()?);
        std::thread::scope(|scope| {
            std::thread::Builder::new()
                .spawn_scoped(scope, || self.serve(&ends, &done))
                .context("start a thread")?;
            let result = work();
            done.raise();
            result
        })
    }

    fn serve(&self, [requests, answers]: &[File; 2], done: &Cancel) {
        let (mut pending, mut count) = (Vec::new(), 0);
        while !done.raised() && readable(&[Some(requests.as_fd()), Some(done.fd())], None).is_ok() {
            let _ = requests.take(REQUEST_LIMIT as u64).read_to_end(&mut pending);
            while let Some(end) = memchr::memchr(b'\n', &pending) {
                let request = String::from_utf8_lossy(pending.drain(..=end).as_slice()).into_owned();
                let Some((nonce, text)) = request.split_once(' ') else { continue };
                count += 1;
                let appended = match count {
                    ..=MOST_RECORDS => Claim::parse(&self.masker.text(text))
                        .and_then(|claim| self.journal.append_record(claim.record(Some(self.iteration))?)),
                    _ => Err(Error::usage("this iteration has appended its limit of 2,000 records", "")),
                };
                let answer = appended.map_or_else(
                    |error| format!("{:?} {}", error.kind, error.message.replace('\n', " ")),
                    |()| "ok".into(),
                );
                let _ = (&*answers)
                    .write(format!("{} {answer}\n", crate::support::text::head(nonce, 40)).as_bytes());
            }
            pending.truncate(REQUEST_LIMIT);
        }
    }
}

/// The runner's side: sends one record, and waits until it is on disk.
pub(crate) fn ask(folder: &Path, claim: Claim) -> Result<()> {
    let (record, nonce) = (claim.record(None)?, units::unique_name() + " ");
    let talk = || {
        let [mut requests, answers] = open_ends(folder)?;
        // One asker at a time, so that no one takes another's answer.
        requests.lock()?;
        requests.write_all(format!("\n{nonce}{record}\n").as_bytes())?;
        let mut lines = BufReader::new(&answers);
        loop {
            if lines.buffer().is_empty()
                && readable(&[Some(answers.as_fd())], Some(Duration::from_secs(120)))? == [false]
            {
                return Err(io::Error::from(io::ErrorKind::TimedOut));
            }
            let mut line = String::new();
            lines.read_line(&mut line)?;
            if let Some(answer) = line.strip_prefix(&nonce) {
                return Ok(answer.trim_end().to_owned());
            }
        }
    };
    match talk().context("reach the driver")?.split_once(' ') {
        None => Ok(()),
        Some(("Refused", why)) => Err(Error::refused("bad_record", why, "correct the record")),
        Some((_, why)) => Err(Error::fault("io", why, "the record is not in the journal")),
    }
}
