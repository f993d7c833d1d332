//! A stop request that any thread can raise and `poll` can wait for.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, epoll};
use rustix::io::Errno;

use crate::support::error::{Context, Error, Result};
use crate::support::host;

/// Clones share one request.
#[derive(Clone)]
pub(crate) struct Cancel {
    signal: Arc<AtomicUsize>,
    pipe: Arc<(UnixStream, UnixStream)>,
    /// A wider request, and a descriptor that is readable when either stands.
    outer: Option<Arc<(Self, OwnedFd)>>,
}

impl Cancel {
    pub fn new() -> Result<Self> {
        let (wait, wake) = UnixStream::pair().context("make a socket pair")?;
        wait.set_nonblocking(true)
            .and_then(|()| wake.set_nonblocking(true))
            .context("set up a socket pair")?;
        Ok(Self { signal: Arc::default(), pipe: Arc::new((wait, wake)), outer: None })
    }

    /// A request that can be raised alone, and that also stands when this one does.
    pub fn inner(&self) -> Result<Self> {
        let inner = Self::new()?;
        let either = epoll::create(epoll::CreateFlags::CLOEXEC).context("watch for a stop request")?;
        for fd in [self.fd(), inner.fd()] {
            epoll::add(&either, fd, epoll::EventData::new_u64(0), epoll::EventFlags::IN)
                .context("watch for a stop request")?;
        }
        Ok(Self { outer: Some(Arc::new((self.clone(), either))), ..inner })
    }

    /// Makes each of these signals raise the request.
    pub fn on_signals(&self, signals: &[i32]) -> Result<()> {
        // Under `nohup` a hangup is to stop nothing.
        for &signal in signals.iter().filter(|&&signal| signal != libc::SIGHUP || !host::ignores(signal)) {
            signal_hook::flag::register_usize(signal, self.signal.clone(), signal as usize)
                .and_then(|_| signal_hook::low_level::pipe::register(signal, self.pipe.1.try_clone()?))
                .context("handle signals")?;
        }
        Ok(())
    }

    pub fn raise(&self) {
        self.signal.store(libc::SIGTERM as usize, Ordering::SeqCst);
        // A full pipe is readable already.
        let _ = rustix::io::write(&self.pipe.1, b"!");
    }

    pub fn raised(&self) -> bool {
        self.signal.load(Ordering::SeqCst) != 0 || self.outer.as_ref().is_some_and(|outer| outer.0.raised())
    }

    pub fn check(&self) -> Result<()> {
        if self.raised() { Err(Error::stopped()) } else { Ok(()) }
    }

    /// Withdraws the request and gives its signal, for a caller that passes signals on.
    pub fn take(&self) -> Option<i32> {
        let _ = rustix::io::read(&self.pipe.0, &mut [0; 64]);
        Some(self.signal.swap(0, Ordering::SeqCst) as i32).filter(|&signal| signal != 0)
    }

    /// Readable while the request stands.
    pub fn fd(&self) -> BorrowedFd<'_> {
        self.outer.as_ref().map_or(self.pipe.0.as_fd(), |outer| outer.1.as_fd())
    }

    /// Sleeps, unless the request comes first.
    pub fn sleep(&self, time: Duration) -> Result<()> {
        let start = Instant::now();
        while let Some(left) = time.checked_sub(start.elapsed()) {
            self.check()?;
            readable(&[Some(self.fd())], Some(left)).context("wait")?;
        }
        self.check()
    }
}

/// Waits until one of the descriptors can be read or is closed, and says which. A signal ends the wait early.
pub(crate) fn readable<const N: usize>(
    fds: &[Option<BorrowedFd<'_>>; N],
    limit: Option<Duration>,
) -> rustix::io::Result<[bool; N]> {
    let mut polled: Vec<_> = fds.iter().flatten().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
    match rustix::event::poll(&mut polled, limit.as_ref()) {
        Ok(_) | Err(Errno::INTR) => {}
        Err(error) => return Err(error),
    }
    let mut events = polled.iter().map(|fd| !fd.revents().is_empty());
    Ok(fds.map(|fd| fd.is_some() && events.next() == Some(true)))
}
