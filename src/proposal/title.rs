//! Finds the name of a file in the prose above a block, without the decoration around it. Pure.

use super::markers::{is_blank, is_fence};

/// Words that introduce a name, and so are unlikely to be part of one.
const LEAD_WORDS: [&str; 32] = [
    "a", "add", "adding", "and", "append", "called", "change", "create", "created", "creating", "edit",
    "file", "finally", "first", "for", "here", "here's", "in", "is", "make", "modify", "named", "new",
    "next", "now", "step", "the", "then", "to", "update", "write", "path",
];

/// Characters of no width, which come along when text is copied from a page.
const UNSEEN: [char; 6] = ['\u{200b}', '\u{200c}', '\u{200d}', '\u{200e}', '\u{2060}', '\u{feff}'];

pub(super) struct Title {
    /// What it may mean, likeliest first. There is at least one.
    pub names: Vec<String>,
    /// The name for a file that does not exist yet; `None` where that would be a guess.
    pub new_name: Option<String>,
    /// No sentence stands between it and the block.
    pub adjacent: bool,
}

impl Title {
    fn plain(name: &str) -> Self {
        Self { names: vec![name.into()], new_name: Some(name.into()), adjacent: true }
    }
}

/// The file that the prose before a block names. `None` if it names none.
pub(super) fn above(prose: &[&[u8]]) -> Option<Title> {
    let mut adjacent = true;
    for line in prose.iter().rev().filter(|line| !is_blank(line)) {
        let line = String::from_utf8_lossy(line);
        let line = line.trim();
        let title = if is_fence(line.as_bytes()) {
            let mut words = line.trim_start_matches(['`', '~']).split([' ', ':', '=', '"']).map(unwrapped);
            words.find(|word| has_extension(word)).map(|name| Title::plain(&name))
        } else if is_tag(line) {
            in_tag(line).map(|name| Title::plain(&name))
        } else {
            named_by(line, adjacent)
        };
        if let Some(title) = title {
            return Some(Title { adjacent, ..title });
        }
        adjacent &= !is_sentence(line.as_bytes());
    }
    None
}

pub(super) fn is_sentence(line: &[u8]) -> bool {
    let line = line.trim_ascii();
    !line.is_empty() && !is_fence(line) && !line.starts_with(b"<")
}

fn is_tag(line: &str) -> bool {
    line.starts_with('<') && !line.starts_with("<!--")
}

/// The name in `<path>NAME</path>` or `<tag path="NAME">`.
pub(super) fn in_tag(line: &str) -> Option<String> {
    let between =
        |start: &str, end: &str| Some(line.split_once(start)?.1.split_once(end)?.0.trim().to_owned());
    between("<path>", "</path>").or_else(|| between(" path=\"", "\""))
}

/// The name on a line that holds nothing else but decoration.
pub(super) fn alone(line: &[u8]) -> Option<String> {
    let name = unwrapped(&undecorated(&String::from_utf8_lossy(line)));
    (has_extension(&name) && !name.contains([' ', '(', ':'])).then_some(name)
}

fn has_extension(word: &str) -> bool {
    let (stem, extension) = word.rsplit_once('.').unwrap_or_default();
    !extension.is_empty()
        && extension.chars().all(|c| c.is_alphanumeric() || c == '_')
        && !stem.ends_with('.')
        && word.contains(char::is_alphabetic)
}

/// Also such names as `bin/run`, `Makefile` and `LICENSE`.
fn looks_like_file(word: &str) -> bool {
    has_extension(word)
        || word.contains('/')
        || word.len() > 4 && (word.ends_with("file") || word.chars().all(|c| c.is_ascii_uppercase()))
}

/// A line without its bullets, list numbers, label, comment signs and closing remark in brackets.
fn undecorated(line: &str) -> String {
    let is_sign = |word: &str| !word.contains(char::is_alphanumeric);
    let is_number = |word: &str| {
        let inner = word.trim_matches(['*', '(', '[']).strip_suffix(['.', ')', ']', ':']);
        inner.is_some_and(|inner| inner.len() == 1 || inner.chars().all(|c| c.is_ascii_digit() || c == '.'))
    };
    let is_label = |word: &str| {
        ["file:", "path:", "filename:", "filepath:"].contains(&word.replace('*', "").to_lowercase().as_str())
    };
    let mut rest = line.trim();
    while let Some((first, after)) = rest.split_once(' ')
        && (is_sign(first) || is_number(first) || is_label(first))
    {
        rest = after.trim_start();
    }
    while let Some((before, _)) = rest.rsplit_once(' ').filter(|(_, last)| is_sign(last)) {
        rest = before.trim_end();
    }
    let remark = rest.rsplit_once(" (").filter(|(before, remark)| {
        remark.trim_end_matches([':', '*']).ends_with(')') && looks_like_file(&unwrapped(before))
    });
    remark.map_or(rest, |(before, _)| before).to_owned()
}

/// A name without the quotes, emphasis, link or line number around it.
fn unwrapped(name: &str) -> String {
    const PAIRS: [(char, char); 9] = [
        ('`', '`'),
        ('"', '"'),
        ('\'', '\''),
        ('“', '”'),
        ('‘', '’'),
        ('(', ')'),
        ('[', ']'),
        ('<', '>'),
        ('_', '_'),
    ];
    let mut name = name;
    // Real decoration is a few layers thick.
    for _ in 0..8 {
        name = name.trim_matches(|c: char| c.is_whitespace() || UNSEEN.contains(&c));
        name = name.trim_start_matches(|c: char| "#* ".contains(c) || c > '\u{2020}' && !c.is_alphanumeric());
        name = name.trim_end_matches(['*', ' ', ':']);
        name = ["File:", "file:", "Path:", "path:"]
            .iter()
            .find_map(|label| name.strip_prefix(label))
            .unwrap_or(name);
        let link =
            name.strip_prefix('[').filter(|_| name.ends_with(')')).and_then(|rest| rest.split_once("]("));
        let numbered =
            name.rsplit_once(':').filter(|(_, line)| line.chars().all(|c| c.is_ascii_digit() || c == '-'));
        let paired = PAIRS.iter().find_map(|&(open, close)| {
            let inner = name.strip_prefix(open)?.strip_suffix(close)?;
            if open == '_' { inner.contains('.') } else { !inner.contains(close) }.then_some(inner)
        });
        name = link.or(numbered).map(|(inner, _)| inner).or(paired).unwrap_or(name);
    }
    name.replace("\\_", "_")
}

/// Right above a block, any single word is a name; further up, it has to look like one.
fn named_by(line: &str, adjacent: bool) -> Option<Title> {
    let bare = undecorated(line);
    let name = unwrapped(&bare);
    let is_quoted = ['`', '"'].iter().any(|quote| bare.contains(&format!("{quote}{name}{quote}")));
    let ends_sentence = name.ends_with(['.', ',', '!', '?']);
    if !name.contains(' ') && name.contains(char::is_alphanumeric) && !ends_sentence {
        let is_heading =
            line.ends_with(':') || line.starts_with(|c: char| c.is_ascii_digit()) && bare != line;
        if !has_extension(&name) && (!adjacent || is_heading && !looks_like_file(&name)) {
            return None;
        }
        let is_clean = !name.contains(['`', '*', '"', '<', '>', '|', ':', '=']);
        let is_sure = is_clean && (looks_like_file(&name) || is_quoted || !line.starts_with(['#', '*', '-']));
        return Some(Title { new_name: is_sure.then(|| name.clone()), ..Title::plain(&name) });
    }
    if is_quoted && has_extension(&name) {
        return Some(Title::plain(&name));
    }
    let mentioned = mentioned(&name);
    if has_extension(&name) && !name.contains(['`', '*', ',']) && !line.ends_with(':') && adjacent {
        return Some(spaced(name, mentioned));
    }
    // A sentence names a file only if it mentions exactly one.
    match &mentioned[..] {
        [] => None,
        [file] => Some(Title::plain(file)),
        // No file has this name, so the edit fails and shows the sentence.
        _ => Some(Title { new_name: None, ..Title::plain(&format!("{line}/")) }),
    }
}

/// The files that a sentence mentions. A name in backticks may hold spaces.
fn mentioned(sentence: &str) -> Vec<String> {
    let parts = sentence.split('`').enumerate();
    let words =
        parts.flat_map(|(index, part)| part.split(move |c| index % 2 == 0 && matches!(c, ' ' | '*' | '"')));
    let names = words.map(|word| unwrapped(word.trim_end_matches([':', ',', '.', ';'])));
    names
        .filter(|name| has_extension(name) && !name.contains('(') && !["e.g", "i.e"].contains(&&**name))
        .collect()
}

/// Words that end in an extension: a name with spaces, or a phrase such as `Create new.py`.
fn spaced(whole: String, mentioned: Vec<String>) -> Title {
    let leads: Vec<_> = whole.split_whitespace().rev().skip(1).collect();
    let introduces = |word: &str| {
        word.ends_with(':')
            || !word.contains(char::is_alphanumeric)
            || LEAD_WORDS.contains(&&*word.to_lowercase())
    };
    let last = mentioned.last().filter(|_| mentioned.len() == 1).cloned();
    let new_name = if leads.first().is_some_and(|word| word.ends_with(':'))
        || leads.iter().all(|word| introduces(word))
    {
        last.clone()
    } else {
        (leads.len() < 3 && !leads.iter().any(|word| introduces(word))).then(|| whole.clone())
    };
    let phrase = last.filter(|_| new_name.as_ref() != Some(&whole));
    Title { names: std::iter::once(whole).chain(phrase).collect(), new_name, adjacent: true }
}
