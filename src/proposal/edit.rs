//! The one type that every proposal format is parsed into. Plain data.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;

/// A whole proposal, with what its parser had to pass over.
pub(crate) struct EditList<'a> {
    pub(super) list: Vec<Edit<'a>>,
    pub(super) warnings: Vec<String>,
}

/// One step on one file.
#[derive(Debug)]
pub(crate) struct Edit<'a> {
    /// As the proposal writes it.
    pub path: Vec<u8>,
    /// What else the proposal may mean, tried in order if `path` does not exist.
    pub other_names: Vec<Vec<u8>>,
    pub op: EditOp<'a>,
}

impl<'a> Edit<'a> {
    pub(super) fn new(path: impl Into<Vec<u8>>, op: EditOp<'a>) -> Self {
        Self { path: path.into(), other_names: Vec::new(), op }
    }
}

#[derive(Debug)]
pub(crate) enum EditOp<'a> {
    Replace(Replace),
    /// Unless `overwrite`, the file must be absent or empty.
    Write {
        content: Vec<u8>,
        overwrite: bool,
    },
    Append(Append),
    Delete,
    Rename {
        to: Vec<u8>,
    },
    Patch(Patch<'a>),
    /// It is reported with the other failures.
    Invalid {
        op: String,
        problem: String,
    },
}

impl EditOp<'_> {
    /// Its name in results.
    pub fn name(&self) -> &str {
        match self {
            Self::Replace(_) => "search_replace",
            Self::Write { .. } | Self::Append(_) | Self::Patch(Patch { kind: PatchKind::Create, .. }) => {
                "write_file"
            }
            Self::Delete | Self::Patch(Patch { kind: PatchKind::Delete, .. }) => "delete_file",
            Self::Rename { .. } | Self::Patch(Patch { origin: Some(Origin { stays: false, .. }), .. }) => {
                "rename_file"
            }
            Self::Patch(_) => "patch",
            Self::Invalid { op, .. } => op,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Replace {
    pub search: Vec<u8>,
    pub replace: Vec<u8>,
    pub all: bool,
    /// Whole lines match before part of a line does.
    pub by_lines: bool,
}

/// A block with an empty SEARCH. It adds to the end of its file, or makes the file.
#[derive(Debug)]
pub(crate) struct Append {
    pub content: Vec<u8>,
    /// The name for a new file; `None` where the proposal leaves it unclear.
    pub new_name: Option<Vec<u8>>,
    /// The file has to be absent or empty.
    pub only_new: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Patch<'a> {
    pub kind: PatchKind,
    pub origin: Option<Origin>,
    /// What the file is before, and what it is to be, where the diff says.
    pub old_mode: Option<GitMode>,
    pub new_mode: Option<GitMode>,
    pub hunks: Vec<Hunk<'a>>,
    pub binary: Option<Binary<'a>>,
    /// The ids of the old and new bytes. A diff that has them was made by git, from the very bytes of the files.
    pub ids: Option<(&'a [u8], &'a [u8])>,
    /// Its names carry dates, as `diff` writes them.
    pub dated: bool,
    /// In a plain diff, the new name as it is written.
    pub plain_name: Option<Vec<u8>>,
    /// The files of one git diff share a number.
    pub group: Option<usize>,
}

impl Patch<'_> {
    pub fn in_envelope(&self) -> bool {
        self.hunks.iter().any(|hunk| hunk.in_envelope)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum PatchKind {
    #[default]
    Modify,
    Create,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GitMode {
    Plain,
    Executable,
    Link,
}

/// The file that a rename or a copy starts from.
#[derive(Debug)]
pub(crate) struct Origin {
    pub path: Vec<u8>,
    pub stays: bool,
}

#[derive(Debug)]
pub(crate) struct Binary<'a> {
    pub is_delta: bool,
    pub size: usize,
    pub lines: Vec<&'a [u8]>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Hunk<'a> {
    /// How many lines of the old file come before it, by its header.
    pub stated: Option<usize>,
    /// The old and new line numbers in its header, if its counts are right, so that git would read it.
    pub starts: Option<(usize, usize)>,
    /// Lines that come before it, outermost first.
    pub headings: Vec<&'a [u8]>,
    /// In an envelope a heading has to be there, and a hunk with no anchor at all goes to the end.
    pub in_envelope: bool,
    pub at_end: bool,
    pub lines: Vec<HunkLine<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct HunkLine<'a> {
    pub tag: Tag,
    pub text: &'a [u8],
    /// It is marked as having no line end.
    pub bare: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tag {
    Context,
    Removed,
    Added,
}

impl<'a> Hunk<'a> {
    /// The lines of one side: all but those with this tag.
    pub fn without(&self, tag: Tag) -> impl DoubleEndedIterator<Item = &HunkLine<'a>> {
        self.lines.iter().filter(move |line| line.tag != tag)
    }

    pub fn ends_in_context(&self) -> bool {
        self.lines.last().is_some_and(|line| line.tag == Tag::Context)
    }

    pub fn tagged(&self, tag: Tag) -> impl Iterator<Item = &'a [u8]> {
        self.lines.iter().filter(move |line| line.tag == tag).map(|line| line.text)
    }
}

/// Something that was overlooked so that an edit could apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Tolerance {
    /// Line ends, trailing space or the final newline differ.
    Spacing,
    /// The indentation differs.
    Indentation,
    /// Typographic punctuation or the composition of accents differs.
    Unicode,
    /// Blank lines at an end of the anchor are not in the file.
    BlankLines,
    /// A hunk's header has wrong counts, or none.
    Counts,
    /// By its context a hunk belongs at the start or the end of the file, but it matched elsewhere.
    Context,
    /// Two hunks share lines of context.
    Overlap,
    /// A hunk matches in several places, none at its stated line, and the one that git would take was taken.
    Twins,
    /// The file was found under another form of its name, or through a symlink.
    Name,
    /// The file to be changed was missing, and was made from the added lines.
    Missing,
    /// A file was deleted whose lines the diff does not show.
    Unseen,
}

pub(super) type Tolerances = BTreeSet<Tolerance>;

/// Why an edit did not apply.
#[derive(Debug)]
pub(crate) enum Failure {
    NotFound(String),
    Ambiguous(String),
    Error(String),
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::Error(error.to_string())
    }
}
