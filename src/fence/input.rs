//! The command's standard input. It never gets a descriptor of a host file, socket or terminal: through one it
//! could change that file's mode, or write back.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{FileExt, FileTypeExt};

use rustix::event::{PollFd, PollFlags};

use super::Input;

const PIPEFS_MAGIC: rustix::fs::FsWord = 0x5049_5045;

/// `None` is the fence's own `/dev/null`.
pub(super) fn open(input: &Input) -> io::Result<Option<OwnedFd>> {
    match input {
        Input::Null => Ok(None),
        Input::Bytes(bytes) => {
            let file = File::from(rustix::fs::memfd_create("input", rustix::fs::MemfdFlags::CLOEXEC)?);
            file.write_all_at(bytes, 0)?;
            Ok(Some(file.into()))
        }
        Input::Copied | Input::Attached => {
            let own = File::from(io::stdin().as_fd().try_clone_to_owned()?);
            let attached = matches!(input, Input::Attached);
            if own.metadata()?.file_type().is_char_device()
                && !(own.is_terminal() && super::terminal::in_foreground())
            {
                Ok(None)
            } else if attached && rustix::fs::fstatfs(&own)?.f_type == PIPEFS_MAGIC {
                Ok(Some(own.into()))
            } else {
                pump(own).map(Some)
            }
        }
    }
}

/// Copies through a pipe until either end closes. A regular file is read in place and not used up.
fn pump(mut own: File) -> io::Result<OwnedFd> {
    let (reader, mut writer) = io::pipe()?;
    let mut offset = if own.metadata()?.is_file() { Some(own.stream_position()?) } else { None };
    std::thread::Builder::new().spawn(move || -> io::Result<()> {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let mut ends = [PollFd::new(&own, PollFlags::IN), PollFd::new(&writer, PollFlags::empty())];
            rustix::io::retry_on_intr(|| rustix::event::poll(&mut ends, None))?;
            if !ends[1].revents().is_empty() {
                return Ok(());
            }
            let size = match offset {
                Some(at) => own.read_at(&mut buffer, at)?,
                None => own.read(&mut buffer)?,
            };
            if size == 0 {
                return Ok(());
            }
            offset = offset.map(|at| at + size as u64);
            writer.write_all(&buffer[..size])?;
        }
    })?;
    Ok(reader.into())
}
