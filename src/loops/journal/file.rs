//! The journal file: append-only JSON lines, each in one write, and on disk before the call returns.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use rustix::fs::{FlockOperation, fcntl_lock};
use serde_json::Value;

use super::event::{Event, RECORD_LIMIT};
use super::state::LoopState;
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::support::parallel::locked;
use crate::support::{text, units};

pub(crate) struct Journal {
    path: PathBuf,
    file: File,
    /// How far it has been read. Held while writing too, since the file lock does not tell threads apart.
    offset: Mutex<u64>,
}

impl Journal {
    /// Opens it for appending, and makes it if need be.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let (folder, is_new) = (path.parent().unwrap_or(path), !path.exists());
            std::fs::create_dir_all(folder)?;
            let file = File::options().read(true).append(true).create(true).open(path)?;
            if is_new {
                crate::support::files::sync_folder(folder)?;
            }
            Ok::<_, io::Error>(file)
        };
        Self::with(path, open())
    }

    pub fn open_to_read(path: &Path) -> Result<Self> {
        Self::with(path, File::open(path))
    }

    fn with(path: &Path, file: io::Result<File>) -> Result<Self> {
        let regular = |file: File| {
            if !file.metadata()?.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            // Its records would all be passed over, and ours would not fit beside them.
            let mut start = [b' '; 2];
            file.read_at(&mut start, 0)?;
            match start {
                [0xff, 0xfe] | [0xfe, 0xff] | [b'{', 0] | [0, b'{'] => {
                    Err(io::Error::other("it is saved as UTF-16, and has to be UTF-8"))
                }
                _ => Ok(file),
            }
        };
        match file.and_then(regular) {
            Ok(file) => Ok(Self { path: path.to_owned(), file, offset: Mutex::new(0) }),
            Err(error) if error.kind() == io::ErrorKind::StorageFull => {
                Err(error).context("make the journal")
            }
            Err(error) => Err(Error::new(
                ErrorCode::BadJournal,
                format_args!("cannot open the journal {}: {error}", path.display()),
                "name a file that you can write",
            )),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Becomes the journal's one driver, and reads it. The kernel ends that with the process, so no pid has to be
    /// trusted.
    pub(in crate::loops) fn drive(path: &Path) -> Result<(Self, LoopState)> {
        let (journal, mut state) = (Self::open(path)?, LoopState::detailed());
        // `is_driven` holds the lock for an instant.
        for _ in 0..20 {
            if journal.file.try_lock().is_ok() {
                return journal.catch_up(&mut state).map(|()| (journal, state));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        let message = format!("another driver is running on {}", path.display());
        Err(Error::new(ErrorCode::JournalBusy, message, "wait for it, or end it with `sandbox journal stop`"))
    }

    pub fn is_driven(&self) -> bool {
        let busy = matches!(self.file.try_lock_shared(), Err(std::fs::TryLockError::WouldBlock));
        let _ = self.file.unlock();
        busy
    }

    pub(in crate::loops) fn start_over(&self) -> Result<()> {
        *locked(&self.offset) = 0;
        self.file.set_len(0).context("start the journal")
    }

    pub fn append(&self, event: &Event) -> Result<()> {
        self.append_record(event.record()?)
    }

    /// Stamps a record with the time, shortens its longest texts until it fits, and appends it.
    pub fn append_record(&self, mut record: Value) -> Result<()> {
        record["ts"] = units::timestamp(units::now()).into();
        let mut line = record.to_string();
        while line.len() > RECORD_LIMIT {
            let longest = record
                .as_object_mut()
                .and_then(|fields| fields.values_mut().max_by_key(|value| value.to_string().len()));
            match longest {
                Some(Value::String(long)) if long.len() > 100 => {
                    *long = format!("…{}", text::tail(long, long.chars().count() * 3 / 4))
                }
                Some(Value::Array(items)) if !items.is_empty() => items.truncate(items.len() / 2),
                Some(Value::Object(fields)) if !fields.is_empty() => fields.clear(),
                _ => {
                    return Err(Error::new(
                        ErrorCode::Io,
                        "a record does not fit the journal",
                        "use shorter names",
                    ));
                }
            }
            line = record.to_string();
        }
        self.write(&line).context(format_args!("write the journal {}", self.path.display()))
    }

    fn write(&self, line: &str) -> io::Result<()> {
        let guard = locked(&self.offset);
        // Anyone who can read the file can hold this lock up, so it is waited for only so long.
        let locked = (0..2000).any(|_| {
            fcntl_lock(&self.file, FlockOperation::NonBlockingLockExclusive)
                .inspect_err(|_| std::thread::sleep(Duration::from_millis(1)))
                .is_ok()
        });
        let write = || {
            let (mut last, size) = ([b'\n'], self.file.metadata()?.len());
            if size > 0 {
                self.file.read_exact_at(&mut last, size - 1)?;
            }
            // After a torn tail, the next record starts on a new line.
            let bytes = format!("{}{line}\n", if locked && last == *b"\n" { "" } else { "\n" });
            if (&self.file).write(bytes.as_bytes())? < bytes.len() {
                Err(io::ErrorKind::StorageFull.into())
            } else {
                Ok(())
            }
        };
        let written: io::Result<()> = write();
        let _ = fcntl_lock(&self.file, FlockOperation::Unlock);
        drop(guard);
        written.and_then(|()| self.file.sync_data())
    }

    /// Passes on each line that has come since the last call. A last line without its line feed waits for it,
    /// unless it is whole.
    pub fn read_on(&self, mut each: impl FnMut(&[u8])) -> Result<()> {
        let mut each = |line: &[u8]| each(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line));
        let mut offset = locked(&self.offset);
        let (mut buffer, mut filled) = (vec![0; 64 << 10], 0);
        loop {
            let more = self
                .file
                .read_at(&mut buffer[filled..], *offset + filled as u64)
                .context("read the journal")?;
            filled += more;
            let mut start = 0;
            for end in memchr::memchr2_iter(b'\n', b'\r', &buffer[..filled]) {
                each(&buffer[std::mem::replace(&mut start, end + 1)..end]);
            }
            if more == 0 && serde_json::from_slice::<serde::de::IgnoredAny>(&buffer[start..filled]).is_ok() {
                each(&buffer[std::mem::replace(&mut start, filled)..filled]);
            }
            // A line that fills the buffer is no record.
            if start == 0 && filled == buffer.len() {
                each(&buffer);
                start = filled;
            }
            buffer.copy_within(start..filled, 0);
            (filled, *offset) = (filled - start, *offset + start as u64);
            if more == 0 {
                return Ok(());
            }
        }
    }

    pub fn catch_up(&self, state: &mut LoopState) -> Result<()> {
        self.read_on(|line| state.feed(line))
    }

    /// The last `count` records of a wanted kind, read from the end. Reading goes on behind them.
    pub fn last(&self, count: usize, wanted: impl Fn(&str) -> bool) -> Result<VecDeque<Value>> {
        let (size, mut window) = (self.file.metadata().context("read the journal")?.len(), 16 << 10);
        loop {
            *locked(&self.offset) = size.saturating_sub(window);
            let records = self.records_on(count, &wanted)?;
            if records.len() == count || window >= size {
                return Ok(records);
            }
            window *= 8;
        }
    }

    /// The last `count` such records of those that have come since the last reading.
    pub fn records_on(&self, count: usize, wanted: impl Fn(&str) -> bool) -> Result<VecDeque<Value>> {
        let mut records = VecDeque::new();
        self.read_on(|line| {
            let record = serde_json::from_slice::<Value>(line).ok();
            records.extend(record.filter(|record| record["kind"].as_str().is_some_and(&wanted)));
            records.drain(..records.len().saturating_sub(count));
        })?;
        Ok(records)
    }
}
