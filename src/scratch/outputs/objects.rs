//! The one output of a hand-written makefile that can stay warm and right: an object that a verdict has compiled from the
//! file of its name. Whatever its rule omits, it holds while nothing has changed but other such files. It only reads.

use std::io::Read;

use crate::scratch::Base;
use crate::tree::{RelPath, Root};

const UNITS: [&str; 4] = ["c", "cc", "cpp", "cxx"];
/// What may include a unit, besides another.
const HEADERS: [&str; 6] = ["h", "hh", "hpp", "hxx", "inc", "def"];

fn ends_in(path: &RelPath, ends: &[&str]) -> bool {
    path.as_path().extension().is_some_and(|end| ends.iter().any(|known| end == *known))
}

/// Those of a run's outputs that are objects; none unless the rest are programs, libraries or lists of headers, from which no
/// object is made.
pub(super) fn among(layer: &Root, source: &Root, outputs: &[RelPath]) -> Vec<RelPath> {
    let has_unit = |path: &RelPath| {
        UNITS.iter().any(|end| source.path().join(path.as_path()).with_extension(end).is_file())
    };
    let is_linked = |path: &RelPath| {
        let mut start = [0; 4];
        layer.file(path).and_then(|(mut file, _)| file.read_exact(&mut start)).is_ok()
            && [b"\x7fELF", b"!<ar"].contains(&&start)
    };
    let is_plain = outputs.iter().all(|path| ends_in(path, &["d", "log"]) || is_linked(path));
    outputs.iter().filter(|path| is_plain && ends_in(path, &["o"]) && has_unit(path)).cloned().collect()
}

/// Whether objects outlast a change to these paths: each is a unit that no other file includes, or a text for people.
pub(super) fn outlast<'a>(base: &Base, changed: impl Iterator<Item = &'a RelPath>) -> bool {
    let changed = Vec::from_iter(changed.filter(|path| !ends_in(path, &["md", "rst"])));
    let includes_one = |file: &RelPath| {
        let Ok(content) = base.tree().read(file) else { return true };
        let text = content.map(|content| content.bytes).unwrap_or_default();
        let mut lines =
            text.split(|&byte| byte == b'\n').filter(|line| line.trim_ascii_start().starts_with(b"#"));
        lines.any(|line| changed.iter().any(|unit| memchr::memmem::find(line, unit.name()).is_some()))
    };
    changed.iter().all(|path| ends_in(path, &UNITS))
        && (changed.is_empty()
            || !base
                .files()
                .iter()
                .filter(|file| ends_in(file, &UNITS) || ends_in(file, &HEADERS))
                .any(includes_one))
}
