//! Parses SEARCH/REPLACE blocks, each under the name of its file. Pure.

use super::edit::{Edit, Op, Replace};
use super::{Budget, Format, is_fence, malformed, reject_other_format};
use crate::support::error::Result;

/// The length of the marker, if the line is a run of one of `signs` followed by `word`.
fn marker(line: &[u8], signs: &[u8], word: &[u8]) -> Option<usize> {
    let sign = line.first().filter(|sign| signs.contains(sign))?;
    let run = line.iter().take_while(|byte| *byte == sign).count();
    let rest = line[run..].trim_ascii();
    (run >= 3 && rest.strip_suffix(b">").unwrap_or(rest) == word).then_some(run)
}

pub(super) fn opening(line: &[u8]) -> Option<usize> {
    marker(line, b"<-", b"SEARCH")
}

fn closes(line: &[u8]) -> bool {
    marker(line, b">+", b"REPLACE").is_some()
}

pub(super) fn parse(lines: &[&[u8]]) -> Result<Vec<Edit<'static>>> {
    let (mut edits, mut budget) = (Vec::<Edit<'_>>::new(), Budget::default());
    let (mut at, mut prose) = (0, 0);
    while at < lines.len() {
        let Some(width) = opening(lines[at]) else {
            if closes(lines[at].trim_ascii()) || opening(lines[at].trim_ascii()).is_some() {
                return Err(malformed(at, "this marker has no partner, or is indented unlike the first"));
            }
            reject_other_format(lines, at, Format::Blocks)?;
            at += 1;
            continue;
        };
        budget.spend()?;
        let body = &lines[at + 1..];
        let end = body
            .iter()
            .position(|line| closes(line) || opening(line).is_some())
            .filter(|&end| closes(body[end]));
        let body = &body[..end
            .ok_or_else(|| malformed(at, "the block has no REPLACE marker; is the reply cut short?"))?];
        let divider = divider(body, width).map_err(|problem| malformed(at, problem))?;
        let path = name_above(&lines[prose..at]).or_else(|| edits.last().map(|edit| edit.path.clone()));
        let path = path.ok_or_else(|| malformed(at, "no file name stands above the block"))?;
        let [search, replace] = [&body[..divider], &body[divider + 1..]]
            .map(|side| side.iter().flat_map(|line| [*line, b"\n"]).collect::<Vec<_>>().concat());
        let op = match search.trim_ascii() {
            [] => Op::Write { content: replace, overwrite: false },
            _ => Op::Replace(Replace { search, replace, all: false, by_lines: true }),
        };
        edits.push(Edit::new(path, op));
        at += body.len() + 2;
        prose = at;
    }
    Ok(edits)
}

/// Text may hold rows of `=` too, so the divider is the only row, or the only one as long as the marker.
fn divider(body: &[&[u8]], width: usize) -> Result<usize, &'static str> {
    let rows: Vec<_> =
        body.iter().enumerate().filter_map(|(at, line)| Some((at, marker(line, b"=", b"")?))).collect();
    let alike: Vec<_> = rows.iter().filter(|(_, run)| *run == width).collect();
    match (&rows[..], &alike[..]) {
        ([], _) => Err("the block has no ======= divider"),
        ([(at, _)], _) | (_, [(at, _)]) => Ok(*at),
        _ => {
            Err("the block is ambiguous: several lines look like its divider; make all three markers longer")
        }
    }
}

/// The file that the prose before a block names. `None` if it names none.
fn name_above(prose: &[&[u8]]) -> Option<Vec<u8>> {
    let mut lines = prose
        .iter()
        .rev()
        .map(|line| String::from_utf8_lossy(line).trim().to_owned())
        .filter(|line| !line.is_empty());
    let mut sentences = 0;
    lines
        .find_map(|line| {
            if is_fence(line.as_bytes()) {
                let info = line.trim_start_matches(['`', '~']);
                return info.split([' ', ':', '=', '"']).find(|word| has_extension(word)).map(String::from);
            }
            let name = named_by(&line, sentences == 0);
            sentences += usize::from(!line.starts_with('<'));
            name
        })
        .map(String::into_bytes)
}

fn has_extension(word: &str) -> bool {
    let (stem, extension) = word.rsplit_once('.').unwrap_or_default();
    !extension.is_empty()
        && extension.chars().all(|c| c.is_alphanumeric() || c == '_')
        && !stem.ends_with('.')
        && word.contains(char::is_alphabetic)
}

/// Right above a block, any single word is a name; further up, it has to look like one.
fn named_by(line: &str, nearest: bool) -> Option<String> {
    if line.starts_with('<') {
        let tagged = line.split_once("<path>").and_then(|(_, rest)| rest.split_once("</path>"));
        return tagged.map(|(name, _)| name.trim().to_owned());
    }
    let mut name = line;
    loop {
        let labels = ["# ", "##", "// ", "- ", "File:", "file:", "Path:", "path:", "Filename:"];
        let bare = labels.iter().find_map(|label| name.strip_prefix(label)).unwrap_or(name);
        let bare = bare.trim_matches(['*', ' ']).trim_end_matches(':');
        let bare = ['`', '"']
            .iter()
            .find_map(|&quote| {
                bare.strip_prefix(quote)?.strip_suffix(quote).filter(|inner| !inner.contains(quote))
            })
            .unwrap_or(bare);
        if bare == name {
            break;
        }
        name = bare;
    }
    let one_word =
        !name.contains(' ') && name.contains(char::is_alphanumeric) && !name.ends_with(['.', ',', '!', '?']);
    let introduces =
        line.ends_with(':') && !name.contains(['.', '/']) && !name.to_lowercase().ends_with("file");
    let spaced_name =
        has_extension(name) && !name.contains(['`', '*', ',']) && !line.ends_with(':') && nearest;
    if one_word && (has_extension(name) || nearest && !introduces) || spaced_name {
        return Some(name.to_owned());
    }
    // A sentence names a file only if it mentions exactly one.
    let words = name.split([' ', '`', '*', '"']).map(|word| word.trim_end_matches([':', ',', '.', ';']));
    let mut files =
        words.filter(|word| has_extension(word) && !word.contains('(') && !["e.g", "i.e"].contains(word));
    match (files.next(), files.next()) {
        (Some(file), None) => Some(file.to_owned()),
        // No file has this name, so the edit fails and shows the sentence.
        (Some(_), Some(_)) => Some(format!("{line}/")),
        _ => None,
    }
}
