//! Questions at a terminal. None is ever asked while an agent has that terminal, where it could fake one.

use std::io::{self, IsTerminal, Write};

use rustix::stdio::stdin;
use rustix::termios::{QueueSelector, tcflush};

use super::console::Tone;
use super::invocation::Invocation;
use crate::support::cancel::readable;

/// What is to become of a scratch's work.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Choice {
    Land,
    Accept,
    Commit,
    Branch,
    Here,
    Rebase,
    Review,
    Diff,
    Resume,
    Verify,
    Keep,
    Discard,
}

impl Choice {
    /// What has to be typed stands in brackets.
    fn label(self) -> &'static str {
        match self {
            Self::Land => "[l]and",
            Self::Accept => "[a]ccept and land",
            Self::Commit => "git [c]ommit",
            Self::Branch => "[n]ew branch",
            Self::Here => "land [h]ere",
            Self::Rebase => "[r]ebase",
            Self::Review => "r[e]view",
            Self::Diff => "[d]iff",
            Self::Resume => "[b]ack in",
            Self::Verify => "[v]erify again",
            Self::Keep => "[k]eep",
            Self::Discard => "[discard]",
        }
    }

    fn is_meant_by(self, typed: &str) -> bool {
        let words = self.label().replace(['[', ']'], "");
        self.label().split(['[', ']']).nth(1) == Some(typed)
            || typed.len() > 1 && self != Self::Discard && words.starts_with(typed)
    }
}

pub(super) fn can_ask(context: &Invocation) -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal() && !context.console.json
}

/// What was typed before a verdict showed is no answer to it.
pub(super) fn drop_typeahead() {
    let _ = tcflush(stdin(), QueueSelector::IFlush);
}

/// `state` is the verdict's word. Ctrl-C and Ctrl-D keep the work.
pub(super) fn ask(context: &Invocation, state: &str, open: &[Choice]) -> Choice {
    let tone = match state {
        "green" => Tone::Good,
        "held" => Tone::Caution,
        _ => Tone::Bad,
    };
    let labels = Vec::from_iter(open.iter().map(|choice| choice.label()));
    loop {
        let Some(typed) = ask_for_line(
            context,
            &format!("{}: {}? ", context.console.out.paint(tone, state), labels.join(", ")),
        ) else {
            return Choice::Keep;
        };
        match open.iter().find(|choice| choice.is_meant_by(&typed.to_lowercase())) {
            Some(&choice) => return choice,
            None if Choice::Land.is_meant_by(&typed) && tone == Tone::Bad => {
                context.console.hint("only a green lands")
            }
            None => context.console.hint("type what stands in one pair of brackets, and then Enter"),
        }
    }
}

/// `None` after Ctrl-C or Ctrl-D. It reads unbuffered, so that nothing which is meant for an agent stays behind here.
pub(super) fn ask_for_line(context: &Invocation, prompt: &str) -> Option<String> {
    context.console.print(prompt);
    let _ = io::stdout().flush();
    let (cancel, mut line) = (&context.control.cancel, [0; 4096]);
    while readable(&[Some(stdin()), Some(cancel.fd())], None).ok()? == [false; 2] {}
    let size =
        cancel.check().ok().and_then(|()| rustix::io::read(stdin(), &mut line).ok()).filter(|&size| size > 0);
    if size.is_none() {
        context.console.print("\n");
    }
    Some(String::from_utf8_lossy(&line[..size?]).trim().to_owned())
}
