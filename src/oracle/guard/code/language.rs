//! Families of languages, by how they write comments and end statements.

use crate::tree::RelPath;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Language {
    Python,
    /// Blocks close with `end`, and are indented all the same.
    Ruby,
    Perl,
    Shell,
    /// Lines that each go to a shell of their own, as make's recipes and npm's scripts do.
    Recipe,
    Rust,
    Go,
    /// Braces, and a line's end may end a statement.
    JavaScript,
    /// Braces and semicolons.
    C,
    /// Fixtures, snapshots and all else that is no known code.
    Data,
}

impl Language {
    pub fn of(path: &RelPath, text: &str) -> Self {
        let extension = path.as_path().extension().and_then(|extension| extension.to_str());
        match extension.unwrap_or_default() {
            "py" => Self::Python,
            "rb" | "ex" | "exs" => Self::Ruby,
            "pl" | "pm" => Self::Perl,
            "t" if !text.contains("\n  $ ") && !text.starts_with("#!/bin/") => Self::Perl,
            "sh" | "bash" | "zsh" | "bats" => Self::Shell,
            "rs" => Self::Rust,
            "go" => Self::Go,
            "js" | "mjs" | "cjs" | "jsx" | "ts" | "mts" | "cts" | "tsx" | "kt" | "swift" | "scala"
            | "groovy" => Self::JavaScript,
            "c" | "h" | "cc" | "cpp" | "cxx" | "hpp" | "java" | "cs" | "php" | "dart" | "zig" => Self::C,
            _ => Self::of_script(text),
        }
    }

    fn of_script(text: &str) -> Self {
        let first = text.lines().next().filter(|line| line.starts_with("#!")).unwrap_or_default();
        let known = [
            ("python", Self::Python),
            ("node", Self::JavaScript),
            ("perl", Self::Perl),
            ("ruby", Self::Ruby),
            ("sh", Self::Shell),
            ("bats", Self::Shell),
        ];
        known
            .into_iter()
            .find(|(program, _)| first.contains(program))
            .map_or(Self::Data, |(_, language)| language)
    }

    pub fn is_shell(self) -> bool {
        matches!(self, Self::Shell | Self::Recipe)
    }

    pub fn is_compiled(self) -> bool {
        matches!(self, Self::Rust | Self::Go | Self::C)
    }

    pub(super) fn is_indented(self) -> bool {
        matches!(self, Self::Python | Self::Ruby)
    }

    pub(super) fn has_slash_comments(self) -> bool {
        matches!(self, Self::Rust | Self::Go | Self::JavaScript | Self::C)
    }

    pub(super) fn needs_semicolons(self) -> bool {
        matches!(self, Self::Rust | Self::C | Self::Perl)
    }
}
