//! Prints a change as a diff that `git apply` accepts.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use sha1::{Digest, Sha1};
use similar::ChangeTag;

use super::{Blob, Change, Mode, RelPath};
use crate::support::error::Context;
use crate::support::steps;

/// The digits of git's binary patches.
pub(crate) const BASE85: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

/// A larger file is streamed as a binary patch, whatever it holds.
const TEXT_LIMIT: u64 = 32 << 20;

fn blob_hasher(size: u64) -> Sha1 {
    Sha1::new_with_prefix(format!("blob {size}\0"))
}

/// The name that git gives these bytes.
pub(crate) fn git_blob_id(bytes: &[u8]) -> String {
    hex::encode(blob_hasher(bytes.len() as u64).chain_update(bytes).finalize())
}

pub(crate) fn write_patch(change: &Change, out: &mut dyn Write) -> io::Result<()> {
    for (path, delta) in change.files() {
        match (delta.old, delta.new) {
            (Some(old), Some(new)) if (old.mode == Mode::Link) != (new.mode == Mode::Link) => {
                write_file(change, path, Some(old), None, out)?;
                write_file(change, path, None, Some(new), out)?;
            }
            // Git records no permission but the owner's right to run.
            (Some(old), Some(new)) if old.sha256 == new.sha256 && old.mode.git() == new.mode.git() => {}
            (old, new) => write_file(change, path, old, new, out)?,
        }
    }
    Ok(())
}

fn write_file(
    change: &Change,
    path: &RelPath,
    old: Option<Blob>,
    new: Option<Blob>,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(out, "diff --git {} {}", path.git_quoted("a/"), path.git_quoted("b/"))?;
    let mut same_mode = String::new();
    match (old.map(|blob| blob.mode.git()), new.map(|blob| blob.mode.git())) {
        (None, Some(mode)) => writeln!(out, "new file mode {mode}")?,
        (Some(mode), None) => writeln!(out, "deleted file mode {mode}")?,
        (Some(from), Some(to)) if from != to => writeln!(out, "old mode {from}\nnew mode {to}")?,
        (_, mode) => same_mode = format!(" {}", mode.unwrap_or_default()),
    }
    if old.map(|blob| blob.sha256) == new.map(|blob| blob.sha256) {
        return Ok(());
    }
    writeln!(out, "index {}..{}{same_mode}", blob_id(change, old)?, blob_id(change, new)?)?;
    let text = |side: Option<Blob>| match side {
        None => Ok(Some(Vec::new())),
        Some(blob) if blob.size > TEXT_LIMIT => Ok(None),
        Some(blob) => {
            change.read(&blob).map(|content| Some(content.bytes).filter(|bytes| !bytes.contains(&0)))
        }
    };
    let (Some(before), Some(after)) = (text(old)?, text(new)?) else { return write_binary(change, new, out) };
    if before != after {
        for (mark, prefix, side) in [("---", "a/", old), ("+++", "b/", new)] {
            let tab = if side.is_some() && path.bytes().contains(&b' ') { "\t" } else { "" };
            writeln!(out, "{mark} {}{tab}", side.map_or("/dev/null".into(), |_| path.git_quoted(prefix)))?;
        }
        write_hunks(&before, &after, out)?;
    }
    Ok(())
}

fn blob_id(change: &Change, side: Option<Blob>) -> io::Result<String> {
    let Some(blob) = side else { return Ok("0".repeat(40)) };
    let mut hasher = blob_hasher(blob.size);
    change.stream(&blob, |chunk| {
        hasher.update(chunk);
        Ok(())
    })?;
    Ok(hex::encode(hasher.finalize()))
}

fn write_hunks(before: &[u8], after: &[u8], out: &mut dyn Write) -> io::Result<()> {
    let [old, new] = [before, after].map(steps::lines);
    let mut shift = 0isize;
    for group in similar::group_diff_ops(steps::between(&old, &new), 3) {
        let lines: Vec<_> = group.iter().flat_map(|step| step.iter_changes(&old, &new)).collect();
        let without = |tag| lines.iter().filter(|line| line.tag() != tag).count();
        let (old_count, new_count) = (without(ChangeTag::Insert), without(ChangeTag::Delete));
        let start = lines.iter().find_map(|line| line.old_index()).unwrap_or(0);
        let range = |start: usize, count: usize| format!("{},{count}", start + usize::from(count > 0));
        writeln!(
            out,
            "@@ -{} +{} @@",
            range(start, old_count),
            range(start.saturating_add_signed(shift), new_count)
        )?;
        shift += new_count as isize - old_count as isize;
        for line in lines {
            write!(out, "{}", line.tag())?;
            out.write_all(line.value())?;
            if !line.value().ends_with(b"\n") {
                out.write_all(b"\n\\ No newline at end of file\n")?;
            }
        }
    }
    Ok(())
}

fn write_binary(change: &Change, new: Option<Blob>, out: &mut dyn Write) -> io::Result<()> {
    const LINE: usize = 52;
    writeln!(out, "GIT binary patch\nliteral {}", new.map_or(0, |blob| blob.size))?;
    let mut deflated = ZlibEncoder::new(Vec::new(), Compression::fast());
    if let Some(blob) = new {
        change.stream(&blob, |chunk| {
            deflated.write_all(chunk)?;
            let ready = deflated.get_mut();
            let whole = ready.len() / LINE * LINE;
            ready.drain(..whole).as_slice().chunks(LINE).try_for_each(|line| write_base85(line, out))
        })?;
    }
    deflated.finish()?.chunks(LINE).try_for_each(|line| write_base85(line, out))?;
    writeln!(out)
}

fn write_base85(bytes: &[u8], out: &mut dyn Write) -> io::Result<()> {
    // The letters stand for the lengths 1 to 52, and they follow the ten digits in the alphabet.
    let mut line = vec![BASE85[9 + bytes.len()]];
    for group in bytes.chunks(4) {
        let number =
            (0..4).fold(0u32, |number, at| number << 8 | u32::from(group.get(at).copied().unwrap_or(0)));
        line.extend((0..5).rev().map(|power| BASE85[(number / 85u32.pow(power) % 85) as usize]));
    }
    line.push(b'\n');
    out.write_all(&line)
}

/// The same in memory.
pub(crate) fn patch(change: &Change) -> crate::support::error::Result<Vec<u8>> {
    let mut diff = Vec::new();
    write_patch(change, &mut diff).map(|()| diff).context("make the diff")
}
