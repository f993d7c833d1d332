//! The one type that every proposal format is parsed into. Plain data.

/// One step on one file.
#[derive(Debug)]
pub(crate) struct Edit<'a> {
    /// As the proposal writes it.
    pub path: Vec<u8>,
    /// What else the proposal may mean, tried in order if `path` does not exist.
    pub other_names: Vec<Vec<u8>>,
    pub op: Op<'a>,
}

impl<'a> Edit<'a> {
    pub(super) fn new(path: impl Into<Vec<u8>>, op: Op<'a>) -> Self {
        Self { path: path.into(), other_names: Vec::new(), op }
    }
}

#[derive(Debug)]
pub(crate) enum Op<'a> {
    Replace(Replace),
    /// Unless `overwrite`, the file must be absent or empty.
    Write {
        content: Vec<u8>,
        overwrite: bool,
    },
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

impl Op<'_> {
    /// Its name in results.
    pub fn name(&self) -> &str {
        match self {
            Self::Replace(_) => "search_replace",
            Self::Write { .. } | Self::Patch(Patch { kind: PatchKind::Create, .. }) => "write_file",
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

#[derive(Debug, Default)]
pub(crate) struct Hunk<'a> {
    /// How many lines of the old file come before it, by its header.
    pub stated: Option<usize>,
    /// Lines that come before it, outermost first.
    pub headings: Vec<&'a [u8]>,
    /// In an envelope a heading has to be there, and a hunk with no anchor at all goes to the end.
    pub in_envelope: bool,
    pub at_end: bool,
    pub lines: Vec<Line<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Line<'a> {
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
    pub fn without(&self, tag: Tag) -> impl DoubleEndedIterator<Item = &Line<'a>> {
        self.lines.iter().filter(move |line| line.tag != tag)
    }

    pub fn tagged(&self, tag: Tag) -> impl Iterator<Item = &'a [u8]> {
        self.lines.iter().filter(move |line| line.tag == tag).map(|line| line.text)
    }
}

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
