//! Watches the lines around edits. They are passed over, so an edit of another kind among them would be lost in
//! silence, and is refused instead. Pure.

use std::collections::HashSet;

use super::edit::{Edit, EditList};
use super::markers::{Format, JSON_OPS, contains, is_fence, opens};
use super::refusals::{malformed, no_edit};
use super::title;
use crate::support::error::Result;
use crate::support::text;

/// The tags in which agent programs have a model write, move or delete a file without blocks.
const FILE_TAGS: [&str; 12] = [
    "write_to_file",
    "write_file",
    "create_file",
    "new_file",
    "new_rule",
    "delete_file",
    "rename_file",
    "move_file",
    "insert_content",
    "search_and_replace",
    "content",
    "file_text",
];

/// How `diff -r` says that it leaves a difference out.
const LEFT_OUT: [(&str, &str); 4] =
    [("Only in ", ": "), ("File ", " while file "), ("Files ", " differ"), ("Symbolic links ", " differ")];

pub(super) struct Prose<'l, 'a> {
    lines: &'l [&'a [u8]],
    own: Format,
    /// Each file that is shown under its name, with that line. It is a quotation only if an edit names it too.
    listed: Vec<(usize, String)>,
    left_out: Vec<String>,
}

impl<'l, 'a> Prose<'l, 'a> {
    pub fn new(lines: &'l [&'a [u8]], own: Format) -> Self {
        Self { lines, own, listed: Vec::new(), left_out: Vec::new() }
    }

    /// Passes over a line that is no part of an edit.
    pub fn pass(&mut self, index: usize) -> Result<()> {
        let line = self.lines[index];
        let other =
            opens(line, self.lines.get(index + 1).copied()).or(is_json_edit(line).then_some(Format::Json));
        if other.is_some_and(|other| other != self.own) {
            return Err(malformed(index, "an edit in a second format starts here; use one format"));
        }
        if let Some(tag) = file_tag(line) {
            return Err(malformed(
                index,
                format_args!("`<{tag}>` is an edit in a second format; use one format"),
            ));
        }
        self.listed.extend(self.listing_at(index).map(|name| (index, name)));
        let is_note =
            |(start, part): &(&str, &str)| line.starts_with(start.as_bytes()) && contains(line, part);
        if self.own == Format::Diff && LEFT_OUT.iter().any(is_note) {
            self.left_out.push(text::visible(text::head(&String::from_utf8_lossy(line), 200)));
        }
        Ok(())
    }

    /// The name on this line, if a whole file follows: in a fence, or inside a tag.
    fn listing_at(&self, index: usize) -> Option<String> {
        let line = self.lines[index];
        if line.trim_ascii_start().starts_with(b"<") {
            return title::in_tag(&String::from_utf8_lossy(line)).filter(|_| self.own != Format::Json);
        }
        let [fence, first, ..] = self.lines[index + 1..] else { return None };
        let holds_text = is_fence(fence) && !is_fence(first) && !is_fence(line);
        let mut body = self.lines[index + 2..].iter().take_while(|line| !is_fence(line));
        let is_edit =
            |line: &&[u8]| opens(line, None).is_some() || line.starts_with(b"@@") || is_json_edit(line);
        holds_text.then(|| title::alone(line)).flatten().filter(|_| !body.any(is_edit))
    }

    pub fn finish<'e>(self, list: Vec<Edit<'e>>) -> Result<EditList<'e>> {
        if list.is_empty() && self.own != Format::Json {
            return Err(no_edit());
        }
        let file_name = |path: &[u8]| path.rsplit(|&byte| byte == b'/').next().unwrap_or_default().to_vec();
        let names = list.iter().flat_map(|edit| edit.other_names.iter().chain([&edit.path]));
        let edited: HashSet<_> =
            names.filter(|_| !self.listed.is_empty()).map(|path| file_name(path)).collect();
        if let Some((index, name)) =
            self.listed.iter().find(|(_, name)| !edited.contains(&file_name(name.as_bytes())))
        {
            let name = text::visible(text::head(name, 200));
            return Err(malformed(
                *index,
                format_args!(
                    "{name} is given whole, which is a second format; write it as an edit, or leave it out"
                ),
            ));
        }
        let warning = (!self.left_out.is_empty()).then(|| {
            format!("the diff leaves differences out, so they were not made: {}", text::some(&self.left_out))
        });
        Ok(EditList { list, warnings: warning.into_iter().collect() })
    }
}

fn is_json_edit(line: &[u8]) -> bool {
    contains(line, "\"op\"") && JSON_OPS.iter().any(|op| contains(line, &format!("\"{op}\"")))
}

/// A tag counts at the start of a line, or at its end; elsewhere a sentence only mentions it.
fn file_tag(line: &[u8]) -> Option<&'static str> {
    let line = line.trim_ascii();
    let last = memchr::memrchr(b'<', line).filter(|_| line.ends_with(b">")).map(|at| &line[at..]);
    [Some(line), last].into_iter().flatten().find_map(|text| {
        let name = text.strip_prefix(b"<")?.split(|byte| matches!(byte, b' ' | b'>')).next()?;
        FILE_TAGS.into_iter().find(|tag| tag.as_bytes() == name)
    })
}
