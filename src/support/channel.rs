//! How a fenced command asks its supervisor: a line goes through one FIFO, and a line comes back through another.
//! FIFOs work in every tier, and sockets do not.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::thread::{Builder, ScopedJoinHandle};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{CWD, FileType, Mode};

use super::cancel::{Cancel, readable};
use super::error::{Context, Result};
use super::{text, units};

const ENDS: [&str; 2] = ["channel-requests", "channel-answers"];
/// Tells a request from whatever else a command writes there.
const START: &str = "sandbox?";
const REQUEST_LIMIT: usize = 16 << 10;

/// Gives the line that answers a request. The stop request stands once nobody waits for that line any more.
pub(crate) type Responder<'a> = dyn Fn(&str, &Cancel) -> String + Sync + 'a;

/// Open for reading and writing, a FIFO never blocks on opening and never ends.
fn open_ends(folder: &Path) -> io::Result<[File; 2]> {
    let [requests, answers] = ENDS.map(|name| File::options().read(true).write(true).open(folder.join(name)));
    Ok([requests?, answers?])
}

/// Answers the requests that are made in `folder`, one at a time, for as long as `work` runs.
pub(crate) fn serve_during<T>(
    folder: &Path,
    responder: &Responder<'_>,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let open = || {
        ENDS.iter().try_for_each(|name| {
            rustix::fs::mknodat(CWD, folder.join(name), FileType::Fifo, Mode::RUSR | Mode::WUSR, 0)
        })?;
        let ends = open_ends(folder)?;
        ends.iter().try_for_each(|end| rustix::io::ioctl_fionbio(end, true))?;
        Ok::<_, io::Error>(ends)
    };
    let (ends, done) = (open().context("open the command's channel")?, Cancel::new()?);
    std::thread::scope(|scope| {
        Builder::new().spawn_scoped(scope, || serve(&ends, responder, &done)).context("start a thread")?;
        let result = work();
        done.raise();
        result
    })
}

fn serve([requests, answers]: &[File; 2], responder: &Responder<'_>, done: &Cancel) {
    std::thread::scope(|scope| {
        let (mut pending, mut last) = (Vec::new(), None::<(Cancel, ScopedJoinHandle<'_, _>)>);
        while !done.raised() && readable(&[Some(requests.as_fd()), Some(done.fd())], None).is_ok() {
            let _ = requests.take(REQUEST_LIMIT as u64).read_to_end(&mut pending);
            let lines =
                Vec::from_iter(pending.drain(..memchr::memrchr(b'\n', &pending).map_or(0, |end| end + 1)));
            let lines = String::from_utf8_lossy(&lines);
            // Askers take turns, so each one before the last has its answer or has gone.
            if let Some((nonce, request)) =
                lines.lines().rev().find_map(|line| line.strip_prefix(START)?.split_once(' '))
            {
                if let Some((abandoned, worker)) = last.take() {
                    abandoned.raise();
                    let _ = worker.join();
                }
                let Ok(abandoned) = done.inner() else { continue };
                let (nonce, request, stop) =
                    (text::head(nonce, 40).to_owned(), request.to_owned(), abandoned.clone());
                let answer = move || {
                    send(answers, format!("\n{nonce} {}\n", responder(&request, &stop)).as_bytes(), &stop)
                };
                last = Builder::new().spawn_scoped(scope, answer).ok().map(|worker| (abandoned, worker));
            }
            pending.truncate(REQUEST_LIMIT);
        }
    });
}

/// An answer may be longer than the FIFO holds.
fn send(mut answers: &File, mut rest: &[u8], abandoned: &Cancel) {
    while !rest.is_empty() {
        match answers.write(rest) {
            Ok(written) => rest = &rest[written..],
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && !abandoned.raised() => {
                let stop = abandoned.fd();
                let _ = poll(
                    &mut [PollFd::new(answers, PollFlags::OUT), PollFd::new(&stop, PollFlags::IN)],
                    None,
                );
            }
            Err(_) => return,
        }
    }
}

/// The command's side: sends one line, and waits for its answer.
pub(crate) fn ask(folder: &Path, request: &str, patience: Option<Duration>) -> io::Result<String> {
    let ([mut requests, answers], nonce) = (open_ends(folder)?, units::unique_name() + " ");
    // One asker at a time, so that no one takes another's answer.
    requests.lock()?;
    requests.write_all(format!("\n{START}{nonce}{request}\n").as_bytes())?;
    let mut lines = BufReader::new(&answers);
    loop {
        if lines.buffer().is_empty() && readable(&[Some(answers.as_fd())], patience)? == [false] {
            return Err(io::ErrorKind::TimedOut.into());
        }
        let mut line = Vec::new();
        lines.read_until(b'\n', &mut line)?;
        if let Some(answer) = line.strip_prefix(nonce.as_bytes()) {
            return Ok(String::from_utf8_lossy(answer).trim_end().to_owned());
        }
    }
}
