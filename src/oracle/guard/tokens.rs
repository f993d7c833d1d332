//! Splits a test into lines of tokens, without layout and comments. It knows no language's grammar. Pure.

use std::sync::LazyLock;

use regex::Regex;

use crate::tree::RelPath;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    /// Code whose comments start with `//` or `/*`.
    Slashes,
    /// Code whose comments start with `#`.
    Hashes,
    /// Commands and settings, in which each word is a value.
    Commands,
    /// The same without comments.
    Data,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Name,
    /// A number, a string, or a word of data.
    Value,
    Sign,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Token {
    pub kind: Kind,
    pub text: String,
}

pub(super) struct Line {
    pub number: usize,
    pub tokens: Vec<Token>,
}

impl Style {
    pub fn of(path: &RelPath, text: &str) -> Self {
        let first = text.lines().next().filter(|line| line.starts_with("#!")).unwrap_or_default();
        match path.as_path().extension().and_then(|end| end.to_str()).unwrap_or_default() {
            "rs" | "go" | "js" | "mjs" | "cjs" | "jsx" | "ts" | "mts" | "cts" | "tsx" | "c" | "h" | "cc"
            | "cpp" | "cxx" | "hpp" | "java" | "kt" | "scala" | "groovy" | "cs" | "swift" | "dart"
            | "zig" | "php" => Self::Slashes,
            "py" | "rb" | "pl" | "pm" | "t" | "ex" | "exs" | "jl" | "r" | "R" => Self::Hashes,
            "sh" | "bash" | "bats" | "zsh" | "toml" | "yml" | "yaml" | "ini" | "cfg" | "cmake" | "mk" => {
                Self::Commands
            }
            _ if first.is_empty() => Self::Data,
            _ if first.contains("sh") => Self::Commands,
            _ => Self::Hashes,
        }
    }

    /// The groups are a comment, a string, a number or a word of data, a name, and a sign.
    fn pattern(self) -> Option<&'static Regex> {
        fn code(comment: &str) -> Option<Regex> {
            let string =
                r#""""(?s:.*?)"""|'''(?s:.*?)'''|"(?:\\(?s:.)|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`[^`]*`"#;
            let (name, sign) = (
                r"[A-Za-z_$[^\x00-\x7f]][0-9A-Za-z_$[^\x00-\x7f]]*",
                r"[=!]==?|=>|->|<=|>=|:=|&&|\|\||[-=<>!.(:]",
            );
            Regex::new(&format!(r"({comment})|({string})|([0-9](?:\.?[0-9A-Za-z_])*)|({name})|({sign})")).ok()
        }
        fn words(comment: &str) -> Option<Regex> {
            Regex::new(&format!(r#"({comment})|([^\s\S])|(\|\||[^ \t\r\n"'\\,;|&(){{}}\[\]]+)"#)).ok()
        }
        static PATTERNS: [LazyLock<Option<Regex>>; 4] = [
            LazyLock::new(|| code(r"//.*|/\*(?s:.*?)\*/")),
            LazyLock::new(|| code("#.*")),
            LazyLock::new(|| words("#.*")),
            LazyLock::new(|| words(r"[^\s\S]")),
        ];
        PATTERNS[self as usize].as_ref()
    }
}

/// The lines that hold a token.
pub(super) fn lines(text: &str, style: Style) -> Vec<Line> {
    let (mut lines, mut number, mut done) = (Vec::<Line>::new(), 1, 0);
    for found in style.pattern().iter().flat_map(|pattern| pattern.captures_iter(text)) {
        let whole = found.get_match();
        number += text[std::mem::replace(&mut done, whole.start())..done].matches('\n').count();
        let follows_header =
            lines.last().and_then(|line| line.tokens.last()).is_none_or(|last| last.text == ":");
        let (kind, inner) = match (1..=5).find(|group| found.get(*group).is_some()) {
            // Python's documentation.
            Some(2) if whole.as_str().starts_with("\"\"\"") && follows_header => continue,
            Some(2) => (Kind::Value, whole.as_str().trim_matches(['"', '\'', '`'])),
            Some(3) => (Kind::Value, whole.as_str()),
            Some(4) => (Kind::Name, whole.as_str()),
            Some(5) => (Kind::Sign, whole.as_str()),
            _ => continue,
        };
        // Formatters choose the quotes, and with them what is escaped.
        for (number, part) in (number..).zip(inner.split('\n')) {
            let text = if inner.contains('\n') { part.trim() } else { part }
                .replace("\\'", "'")
                .replace("\\\"", "\"");
            match lines.last_mut().filter(|line| line.number == number) {
                Some(line) => line.tokens.push(Token { kind, text }),
                None => lines.push(Line { number, tokens: vec![Token { kind, text }] }),
            }
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layout_quotes_and_comments_make_no_difference_and_values_do() {
        let tokens =
            |text, style| Vec::from_iter(lines(text, style).into_iter().flat_map(|line| line.tokens));
        for (style, one, same, other) in [
            (
                Style::Slashes,
                "eq(f('a'), 1); // it's",
                "/* b */ eq(\r\n f(\"a\"),\n 1,\n)",
                "eq(f('a'), 1.5)",
            ),
            (
                Style::Hashes,
                "def t():\n assert f('#')",
                "def t():\n \"\"\"Doc.\"\"\"\n assert f(\"#\") # c",
                "def t():\n assert f('')",
            ),
            (Style::Commands, "grep -q a b", "grep  -q 'a' \\\n b # c", "grep -q a c"),
            (Style::Data, "{\"a\": [1]}", "{\n \"a\": [\n1\n]\n}", "{\"a\": [1]} #"),
        ] {
            assert_eq!(tokens(one, style), tokens(same, style), "{same}");
            assert_ne!(tokens(one, style), tokens(other, style), "{other}");
        }
    }
}
