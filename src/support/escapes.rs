//! Keeps a command's output from using the terminal for more than showing it. Colours, cursor moves, titles and links pass.
//! The clipboard, file transfers and the wrappers that carry those through tmux do not. Pure.

const ESC: u8 = 0x1b;
/// The first byte of the UTF-8 form of the controls that stand for an escape and a letter.
const C1: u8 = 0xc2;
/// The commands for titles, colours, the current folder, links, notices and prompt marks.
const HARMLESS: [&str; 14] = ["0", "1", "2", "4", "7", "8", "9", "10", "11", "12", "99", "133", "633", "777"];

#[derive(Default)]
enum State {
    #[default]
    Text,
    /// After this byte, which is held back.
    Opened(u8),
    /// In the number of an operating system command.
    Command(String),
    /// Before the first byte of a device control string.
    Device,
    /// In a string that goes no further.
    Dropping,
}

/// For one stream. A sequence may be split between any two writes.
#[derive(Default)]
pub(crate) struct EscapeFilter(State);

impl EscapeFilter {
    pub fn pass(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut out = Vec::with_capacity(bytes.len());
        bytes.iter().for_each(|&byte| self.take(byte, &mut out));
        out
    }

    fn take(&mut self, byte: u8, out: &mut Vec<u8>) {
        let mut release = |held: &[u8]| {
            out.extend(held);
            (State::Text, true)
        };
        let (next, is_unread) = match (std::mem::take(&mut self.0), byte) {
            (State::Text | State::Dropping, ESC) | (State::Text, C1) => (State::Opened(byte), false),
            (State::Text, _) => (release(&[byte]).0, false),
            (State::Dropping, 0x07 | 0x18 | 0x1a) => (State::Text, false),
            (State::Dropping, _) => (State::Dropping, false),
            (State::Opened(ESC), b']') | (State::Opened(C1), 0x9d) => (State::Command(String::new()), false),
            (State::Opened(ESC), b'P') | (State::Opened(C1), 0x90) => (State::Device, false),
            (State::Opened(ESC), b'_') | (State::Opened(C1), 0x9f) => (State::Dropping, false),
            // A terminal passes over these in the middle of a sequence, or starts anew.
            (State::Opened(ESC), ..0x20 | 0x7f..) => (State::Text, true),
            (State::Opened(held), _) => release(&[held]),
            (State::Command(number), b'0'..=b'9') if number.len() < 4 => {
                (State::Command(format!("{number}{}", byte as char)), false)
            }
            (State::Command(number), b';') if HARMLESS.contains(&&*number) => {
                release(format!("\x1b]{number}").as_bytes())
            }
            // These put colours back, and may have no parameter.
            (State::Command(number), b';' | 0x07 | ESC) if matches!(number.parse(), Ok(104 | 110..=119)) => {
                release(format!("\x1b]{number}").as_bytes())
            }
            // Questions about the terminal, and pictures.
            (State::Device, b'$' | b'+' | b'q' | b'0'..=b'9') => release(b"\x1bP"),
            (State::Command(_) | State::Device, _) => (State::Dropping, true),
        };
        self.0 = next;
        if is_unread {
            self.take(byte, out);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filtered(text: &str, size: usize) -> String {
        let mut filter = EscapeFilter::default();
        String::from_utf8(text.as_bytes().chunks(size).flat_map(|chunk| filter.pass(chunk)).collect())
            .unwrap()
    }

    #[test]
    fn what_only_shows_passes_and_no_form_of_a_clipboard_write_does() {
        let harmless = "é £ \x1b[31mred\x1b[0m \x1b[?1049h\x1b]0;title\x07\x1b]8;;https://a.test\x1b\\link\x1b]8;;\x1b\\\x1b]112\x07\x1bP+q544e\x1b\\.";
        for size in 1..8 {
            assert_eq!(filtered(harmless, size), harmless);
            for write in [
                "\x1b]52;c;QQ==\x07",
                "\x1b]052;c;QQ==\x1b\\",
                "\x1b]5\n2;c;QQ==\x07",
                "\u{9d}52;c;QQ==\x07",
                "\x1b]1337;Copy=:QQ==\x07",
                "\x1b]5522;type=write;QQ==\x1b\\",
                "\x1bPtmux;\x1b\x1b]52;c;QQ==\x07\x1b\\",
                "\x1b]0;title\x1b]52;c;QQ==\x07",
            ] {
                let shown = filtered(&format!("before{write}after"), size);
                assert!(
                    shown.starts_with("before") && shown.ends_with("after") && !shown.contains("QQ"),
                    "{shown:?}"
                );
            }
            assert!(!filtered("\x1b\n]52;c;QQ==\x07", size).contains('\x1b'));
        }
    }
}
