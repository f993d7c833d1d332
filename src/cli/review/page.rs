//! What the review shows, and what each key does to it. It touches no terminal.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{self, Break, Continue};

use console::Key;

use super::rows::{self, Kind, Row};
use crate::cli::console::{Brush, Tone};
use crate::cli::receipt;
use crate::ops::Attention;
use crate::ops::review::{Edit, Review};
use crate::support::digest::Digest;
use crate::support::error::Result;
use crate::support::text;

const KEYS: [&str; 2] = [
    "j/k line  n/p hunk  N/P file  space pick  x pick all/none  enter fold  v verify",
    "c comment  l land  m land and commit  a accept holds and land  b back in  q quit",
];
/// The title, the line under the rows, and the keys.
const FRAME: usize = 2 + KEYS.len();

/// What outlasts a landing.
#[derive(Default)]
pub(super) struct Marks {
    /// The pieces that are not picked.
    pub dropped: BTreeSet<Digest>,
    /// Those whose last row has been on the screen.
    pub shown: BTreeSet<Digest>,
}

pub(super) enum Action {
    Land { accepts: bool, message: Option<String> },
    Verify,
    BackIn,
}

#[derive(Clone, Copy, PartialEq)]
enum Prompt {
    Comment,
    Message,
}

pub(super) struct Page<'a> {
    review: &'a Review,
    marks: &'a mut Marks,
    brush: Brush,
    /// What stands above the receipt.
    news: String,
    /// Those that have yet to reach the agent.
    comments: Vec<String>,
    folded: Vec<bool>,
    rows: Vec<Row>,
    /// How many rows fit, and their width.
    size: (usize, usize),
    top: usize,
    cursor: usize,
    typing: Option<(Prompt, String)>,
    notice: String,
}

impl<'a> Page<'a> {
    /// What was seen before, and what a program has written, starts folded.
    pub fn new(
        review: &'a Review,
        marks: &'a mut Marks,
        brush: Brush,
        news: String,
        comments: Vec<String>,
    ) -> Self {
        let folded = review.pieces.iter().map(|piece| {
            review.seen.contains(&piece.id)
                || review.receipt.files[piece.file].attention == Attention::Generated
        });
        let (folded, rows, notice) = (folded.collect(), Vec::new(), String::new());
        Self {
            review,
            marks,
            brush,
            news,
            comments,
            folded,
            rows,
            size: (0, 0),
            top: 0,
            cursor: 0,
            typing: None,
            notice,
        }
    }

    /// Keeps the cursor on its piece.
    fn lay_out(&mut self) {
        let (review, width) = (self.review, self.size.1);
        let piece = self.rows.get(self.cursor).and_then(|row| row.piece);
        let start = |rows: &[Row]| rows.iter().position(|row| row.piece == piece).unwrap_or(0);
        let (offset, on_screen) = (self.cursor - start(&self.rows), self.cursor - self.top);
        let (mut waiting, mut body) = (Vec::from_iter(&self.comments), Vec::new());
        for (index, is_folded) in self.folded.iter().enumerate() {
            let mut own = rows::of_piece(review, index, *is_folded, width).into_iter().peekable();
            while let Some(row) = own.next() {
                // A deleted line has the number of the line after it.
                let is_last = |_: &Row| {
                    own.peek().is_none_or(|next| rows::place(review, next) != rows::place(review, &row))
                };
                let place = Some(&row)
                    .filter(|_| !waiting.is_empty())
                    .filter(|row| row.kind != Kind::Piece)
                    .filter(|row| { is_last }(row))
                    .map(|row| rows::place(review, row));
                body.push(row);
                for comment in waiting
                    .extract_if(.., |comment| place.as_ref().is_some_and(|place| comment.starts_with(place)))
                {
                    let words = comment.lines().next().unwrap_or_default().replacen(
                        place.as_deref().unwrap_or_default(),
                        "       > ",
                        1,
                    );
                    body.extend(rows::of_text(&text::visible(&words), width).into_iter().map(|row| Row {
                        kind: Kind::Comment,
                        piece: Some(index),
                        ..row
                    }));
                }
            }
        }
        let others: String =
            waiting.iter().map(|comment| format!("comment: {}\n", text::visible(comment))).collect();
        let receipt = receipt::head(Brush::default(), &review.receipt);
        self.rows = rows::of_text(
            &format!("{}{}{others}\n", self.news, receipt.split_once('\n').unwrap_or_default().1),
            width,
        );
        self.rows.extend(body);
        let last = self.rows.iter().rposition(|row| row.piece == piece).unwrap_or(0);
        self.cursor = (start(&self.rows) + offset).min(last);
        self.top = self.cursor.saturating_sub(on_screen);
    }

    fn is_picked(&self, piece: usize) -> bool {
        !self.marks.dropped.contains(&self.review.pieces[piece].id)
    }

    /// The pieces that a row stands for.
    fn pieces_of(&self, row: &Row) -> Vec<usize> {
        let (Some(first), pieces) = (row.piece, &self.review.pieces) else { return Vec::new() };
        let is_meant = |index: &usize| {
            *index == first || row.kind == Kind::File && pieces[*index].file == pieces[first].file
        };
        (first..pieces.len()).take_while(is_meant).collect()
    }

    pub fn draw(&mut self, (height, width): (usize, usize)) -> Vec<String> {
        let room = height.saturating_sub(FRAME).max(1);
        if std::mem::replace(&mut self.size, (room, width)).1 != width || self.rows.is_empty() {
            self.lay_out();
        }
        self.top = self.top.clamp((self.cursor + 1).saturating_sub(room), self.cursor);
        let end = (self.top + room).min(self.rows.len());
        for at in self.top..end {
            let piece = self.rows[at].piece.filter(|&piece| {
                !self.folded[piece] && self.rows.get(at + 1).is_none_or(|next| next.piece != Some(piece))
            });
            self.marks.shown.extend(piece.map(|piece| self.review.pieces[piece].id));
        }
        let rows = (self.top..self.top + room).map(|at| if at < end { self.row(at) } else { String::new() });
        let under = match &self.typing {
            Some((prompt, typed)) => {
                let label = if *prompt == Prompt::Comment { "comment" } else { "message" };
                format!("{label}: {}_", text::tail(&text::visible(typed), width.saturating_sub(12).max(1)))
            }
            None => self.brush.paint(Tone::Caution, &self.notice),
        };
        let keys = if self.typing.is_some() { ["enter finish  escape cancel", &self.notice] } else { KEYS };
        [self.title()]
            .into_iter()
            .chain(rows)
            .chain([under])
            .chain(keys.map(|keys| self.brush.paint(Tone::Faint, keys)))
            .collect()
    }

    fn title(&self) -> String {
        let (Review { receipt, pieces, seen, .. }, brush) = (self.review, self.brush);
        let picked = (0..pieces.len()).filter(|&piece| self.is_picked(piece)).count();
        let new = pieces.iter().filter(|piece| !seen.contains(&piece.id)).count();
        let new = if seen.is_empty() { String::new() } else { format!(", {new} new") };
        let verdict = brush.paint(receipt::tone_of(receipt.verdict), &text::word(&receipt.verdict));
        let (name, files) = (
            text::head(receipt.scratch.as_deref().unwrap_or_default(), 24),
            text::count(receipt.files.len(), "file"),
        );
        format!(
            "{}: {verdict}, {files}, {picked} of {} picked{new}",
            brush.paint(Tone::Strong, name),
            text::count(pieces.len(), "hunk")
        )
    }

    fn row(&self, at: usize) -> String {
        let row = &self.rows[at];
        let (pieces, piece) = (self.pieces_of(row), row.piece.unwrap_or_default());
        let picked = pieces.iter().filter(|&&piece| self.is_picked(piece)).count();
        let mark = if picked == 0 {
            ' '
        } else if picked == pieces.len() {
            'x'
        } else {
            '~'
        };
        let (text, tone) = match row.kind {
            Kind::File => (format!("[{mark}] {}", row.text), Some(Tone::Strong)),
            Kind::Piece => {
                let is_seen = self.review.seen.contains(&self.review.pieces[piece].id);
                let is_folded =
                    self.folded[piece] && matches!(self.review.pieces[piece].edit, Edit::Lines(_));
                (
                    format!(
                        "  [{mark}] {}{}{}",
                        row.text,
                        if is_seen { " seen" } else { "" },
                        if is_folded { " ..." } else { "" }
                    ),
                    row.tone,
                )
            }
            Kind::Line if picked == 0 => (row.text.clone(), Some(Tone::Faint)),
            Kind::Comment => (row.text.clone(), Some(Tone::Caution)),
            Kind::Line | Kind::Receipt => (row.text.clone(), row.tone),
        };
        format!(
            "{}{}",
            if at == self.cursor { '>' } else { ' ' },
            tone.map_or(text.clone(), |tone| self.brush.paint(tone, &text))
        )
    }

    /// Breaks with what is to be done, or with nothing if the user leaves.
    pub fn press(&mut self, key: &Key, tell: impl Fn(&str) -> Result<()>) -> ControlFlow<Option<Action>> {
        self.notice.clear();
        if self.typing.is_some() {
            return self.type_in(key, tell);
        } else if self.rows.is_empty() {
            return Continue(());
        }
        let (page, last) = (self.size.0, self.rows.len() - 1);
        match key {
            Key::ArrowDown | Key::Char('j') => self.cursor = (self.cursor + 1).min(last),
            Key::ArrowUp | Key::Char('k') => self.cursor = self.cursor.saturating_sub(1),
            Key::PageDown => {
                (self.top, self.cursor) = ((self.top + page).min(last), (self.cursor + page).min(last))
            }
            Key::PageUp => {
                (self.top, self.cursor) = (self.top.saturating_sub(page), self.cursor.saturating_sub(page))
            }
            Key::Home | Key::Char('g') => self.cursor = 0,
            Key::End | Key::Char('G') => self.cursor = last,
            Key::Char(key @ ('n' | 'p' | 'N' | 'P')) => {
                self.jump(if key.is_lowercase() { Kind::Piece } else { Kind::File }, "nN".contains(*key))
            }
            Key::Char(' ') => self.toggle(&self.pieces_of(&self.rows[self.cursor])),
            Key::Char('x') => self.toggle(&Vec::from_iter(0..self.folded.len())),
            Key::Enter => {
                let pieces = self.pieces_of(&self.rows[self.cursor]);
                let folds = !pieces.iter().any(|&piece| self.folded[piece]);
                pieces.iter().for_each(|&piece| self.folded[piece] = folds);
                self.lay_out();
            }
            Key::Char('c') => self.typing = Some((Prompt::Comment, String::new())),
            Key::Char('l' | 'm' | 'a') if !(0..self.folded.len()).any(|piece| self.is_picked(piece)) => {
                self.notice = "nothing is picked".into()
            }
            Key::Char('m') => self.typing = Some((Prompt::Message, String::new())),
            Key::Char(key @ ('l' | 'a')) => {
                return Break(Some(Action::Land { accepts: *key == 'a', message: None }));
            }
            Key::Char('v') => return Break(Some(Action::Verify)),
            Key::Char('b') => return Break(Some(Action::BackIn)),
            Key::Char('q') => return Break(None),
            _ => {}
        }
        Continue(())
    }

    /// A row that is low on the screen moves to its top, so that what it starts can be read.
    fn jump(&mut self, kind: Kind, forward: bool) {
        let is_wanted = |at: &usize| self.rows[*at].kind == kind;
        let found = if forward {
            (self.cursor + 1..self.rows.len()).find(is_wanted)
        } else {
            (0..self.cursor).rfind(is_wanted)
        };
        self.cursor = found.unwrap_or(self.cursor);
        if !(self.top + 1..self.top + self.size.0 / 2).contains(&self.cursor) {
            self.top = self.cursor.saturating_sub(1).min(self.rows.len().saturating_sub(self.size.0));
        }
    }

    fn toggle(&mut self, pieces: &[usize]) {
        let drops = pieces.iter().all(|&piece| self.is_picked(piece));
        for id in pieces.iter().map(|&piece| self.review.pieces[piece].id) {
            _ = if drops { self.marks.dropped.insert(id) } else { self.marks.dropped.remove(&id) };
        }
    }

    /// It quotes its line, since the file may have changed by the time that the agent reads it.
    pub fn unfinished_comment(&self) -> Option<String> {
        let (_, typed) = self
            .typing
            .as_ref()
            .filter(|(prompt, typed)| *prompt == Prompt::Comment && !typed.trim().is_empty())?;
        let row = self.rows[..=self.cursor].iter().rfind(|row| row.kind != Kind::Comment)?;
        let quote: String = row.line.iter().map(|(_, line)| format!("\n    on the line: {line}")).collect();
        Some(format!("{}{}{quote}", rows::place(self.review, row), typed.trim()))
    }

    fn type_in(&mut self, key: &Key, tell: impl Fn(&str) -> Result<()>) -> ControlFlow<Option<Action>> {
        let comment = self.unfinished_comment();
        match (key, &mut self.typing) {
            (Key::Char(c), Some((_, typed))) if !c.is_control() => typed.push(*c),
            (Key::Char('\x15'), Some((_, typed))) => typed.clear(),
            (Key::Backspace, Some((_, typed))) => _ = typed.pop(),
            (Key::Enter, Some((Prompt::Message, typed))) if !typed.trim().is_empty() => {
                return Break(Some(Action::Land { accepts: false, message: Some(typed.trim().into()) }));
            }
            (Key::Enter, _) => match comment.as_deref().map_or(Ok(()), tell) {
                Ok(()) => {
                    self.typing = None;
                    self.comments.extend(comment);
                    self.lay_out();
                }
                Err(error) => self.notice = text::visible(&error.message),
            },
            (Key::Escape, _) => self.typing = None,
            _ => {}
        }
        Continue(())
    }
}
