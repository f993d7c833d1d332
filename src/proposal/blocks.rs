//! Parses SEARCH/REPLACE blocks, each under the name of its file. Pure.

use super::edit::{Append, Edit, EditOp, Replace};
use super::markers::{block_marker, closes_block, contains, is_blank, opens_block};
use super::prose::Prose;
use super::refusals::{EditCount, malformed};
use super::title::{self, Title};
use crate::support::error::Result;

pub(super) fn parse(lines: &[&[u8]], prose: &mut Prose<'_, '_>) -> Result<Vec<Edit<'static>>> {
    let (mut edits, mut budget, mut last_title) = (Vec::new(), EditCount::default(), None);
    let (mut at, mut prose_start) = (0, 0);
    while at < lines.len() {
        let Some(width) = opens_block(lines[at]) else {
            if closes_block(lines[at].trim_ascii()) || opens_block(lines[at].trim_ascii()).is_some() {
                return Err(malformed(at, "this marker has no partner, or is indented unlike the first"));
            }
            prose.pass(at)?;
            at += 1;
            continue;
        };
        budget.spend()?;
        let body = &lines[at + 1..];
        let end = body
            .iter()
            .position(|line| closes_block(line) || opens_block(line).is_some())
            .filter(|&end| closes_block(body[end]));
        let body = &body[..end
            .ok_or_else(|| malformed(at, "the block has no REPLACE marker; is the reply cut short?"))?];
        let divider = divider(body, width).map_err(|problem| malformed(at, problem))?;
        let above = &lines[prose_start..at];
        let inherit =
            |last: Title| Title { adjacent: !above.iter().any(|line| title::is_sentence(line)), ..last };
        let title = title::above(above).or_else(|| last_title.take().map(inherit));
        let title = title.ok_or_else(|| malformed(at, "no file name stands above the block"))?;
        let [search, replace] = [&body[..divider], &body[divider + 1..]]
            .map(|side| side.iter().flat_map(|line| [*line, b"\n"]).collect::<Vec<_>>().concat());
        let op = if is_blank(&search) {
            // In Cline's form an empty SEARCH stands for the whole file, so there it must not append.
            let from_cline =
                lines[at].starts_with(b"-") || above.iter().any(|line| contains(line, "<replace_in_file>"));
            let new_name = title.new_name.clone().map(String::into_bytes);
            EditOp::Append(Append { content: replace, new_name, only_new: from_cline || !title.adjacent })
        } else {
            EditOp::Replace(Replace { search, replace, all: false, by_lines: true })
        };
        let mut names = title.names.iter().map(|name| name.clone().into_bytes());
        edits.push(Edit { path: names.next().unwrap_or_default(), other_names: names.collect(), op });
        last_title = Some(title);
        at += body.len() + 2;
        prose_start = at;
    }
    Ok(edits)
}

/// Text may hold rows of `=` too, so the divider is the only row, or the only one as long as the marker.
fn divider(body: &[&[u8]], width: usize) -> Result<usize, &'static str> {
    let rows: Vec<_> =
        body.iter().enumerate().filter_map(|(at, line)| Some((at, block_marker(line, b"=", b"")?))).collect();
    let alike: Vec<_> = rows.iter().filter(|(_, run)| *run == width).collect();
    match (&rows[..], &alike[..]) {
        ([], _) => Err("the block has no ======= divider"),
        ([(at, _)], _) | (_, [(at, _)]) => Ok(*at),
        _ => {
            Err("the block is ambiguous: several lines look like its divider; make all three markers longer")
        }
    }
}
