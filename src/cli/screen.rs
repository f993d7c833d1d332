//! The whole terminal, for as long as this value lives. Whatever signal comes, it is left as it was found.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use console::{Key, Term};
use rustix::stdio::stdin;
use rustix::termios::{self, OptionalActions, Termios};

use crate::support::cancel::{Cancel, readable};
use crate::support::error::{Context, Result};

/// The other screen, without a cursor, where a row that is too long is cut.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &str = "\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l";
/// Each would end the process by itself.
const ENDING: [i32; 7] =
    [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM];

/// While no screen is up, the order to suspend has its usual effect, although a handler stays in place.
static IS_DOWN: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| {
    let flag = Arc::new(AtomicBool::new(true));
    let _ = signal_hook::flag::register_conditional_default(libc::SIGTSTP, flag.clone());
    flag
});

pub(super) enum Event {
    Key(Key),
    /// The size has changed, or the time is up.
    Redraw,
    /// A signal, Ctrl-C, or the end of the terminal.
    End,
}

pub(super) struct Screen {
    saved: Termios,
    cancel: Cancel,
    /// Hears of a new size, and of the order to suspend.
    news: Cancel,
}

impl Screen {
    pub fn is_possible() -> bool {
        io::stdin().is_terminal()
            && io::stdout().is_terminal()
            && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
    }

    pub fn enter(cancel: &Cancel) -> Result<Self> {
        let news = Cancel::new()?;
        cancel.on_signals(&ENDING).and_then(|()| news.on_signals(&[libc::SIGWINCH, libc::SIGTSTP]))?;
        let screen = Self {
            saved: termios::tcgetattr(stdin()).context("read the terminal's modes")?,
            cancel: cancel.clone(),
            news,
        };
        screen.take().context("set the terminal's modes").map(|()| screen)
    }

    fn take(&self) -> io::Result<()> {
        IS_DOWN.store(false, Ordering::SeqCst);
        let mut raw = self.saved.clone();
        raw.make_raw();
        // What was typed before the screen showed is no answer to it.
        termios::tcsetattr(stdin(), OptionalActions::Flush, &raw)?;
        write(ENTER)
    }

    fn give_back(&self) {
        let _ = write(LEAVE);
        let _ = termios::tcsetattr(stdin(), OptionalActions::Now, &self.saved);
        IS_DOWN.store(true, Ordering::SeqCst);
    }

    /// Its rows and columns.
    pub fn size() -> (usize, usize) {
        let (rows, columns) = Term::stdout().size();
        (rows.into(), columns.into())
    }

    /// Each row has to be safe for a terminal.
    pub fn draw(&self, rows: impl IntoIterator<Item = String>) {
        let rows = rows.into_iter().chain(std::iter::repeat(String::new())).take(Self::size().0);
        let _ =
            write(&format!("\x1b[H{}", Vec::from_iter(rows.map(|row| format!("\x1b[2K{row}"))).join("\r\n")));
    }

    pub fn has_input(&self) -> bool {
        readable(&[Some(stdin())], Some(Duration::ZERO)) == Ok([true])
    }

    pub fn next(&self, limit: Option<Duration>) -> Event {
        let ready = readable(&[Some(stdin()), Some(self.cancel.fd()), Some(self.news.fd())], limit);
        let key = matches!(ready, Ok([true, false, false])).then(|| Term::stdout().read_key_raw());
        match (key, self.news.take()) {
            _ if self.cancel.raised() || ready.is_err() => Event::End,
            (Some(Ok(Key::Char('\x1a'))), _) | (_, Some(libc::SIGTSTP)) => {
                self.give_back();
                let _ = signal_hook::low_level::emulate_default_handler(libc::SIGTSTP);
                self.take().map_or(Event::End, |()| Event::Redraw)
            }
            (Some(Ok(Key::CtrlC) | Err(_)), _) => Event::End,
            (Some(Ok(key)), _) => Event::Key(key),
            (None, _) => Event::Redraw,
        }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.give_back();
    }
}

fn write(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush())
}
