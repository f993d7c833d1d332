//! Prints a change as a diff that `git apply` accepts.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use sha1::{Digest, Sha1};

use super::file_diff::{FileDiff, Hunk};
use super::{Blob, Change, Mode};
use crate::support::error::Context;

/// The digits of git's binary patches.
pub(crate) const BASE85: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

fn blob_hasher(size: u64) -> Sha1 {
    Sha1::new_with_prefix(format!("blob {size}\0"))
}

/// The name that git gives these bytes.
pub(crate) fn git_blob_id(bytes: &[u8]) -> String {
    hex::encode(blob_hasher(bytes.len() as u64).chain_update(bytes).finalize())
}

pub(crate) fn write_patch(change: &Change, out: &mut dyn Write) -> io::Result<()> {
    for file in FileDiff::all(change)? {
        match (file.old, file.new) {
            (Some(old), Some(new)) if (old.mode == Mode::Link) != (new.mode == Mode::Link) => {
                write_file(change, &FileDiff { new: None, ..file.clone() }, out)?;
                write_file(change, &FileDiff { old: None, ..file }, out)?;
            }
            // Git records no permission but the owner's right to run.
            (Some(old), Some(new))
                if file.from.is_none() && old.sha256 == new.sha256 && old.mode.git() == new.mode.git() => {}
            _ => write_file(change, &file, out)?,
        }
    }
    Ok(())
}

fn write_file(change: &Change, file: &FileDiff, out: &mut dyn Write) -> io::Result<()> {
    let (&FileDiff { old, new, ref path, .. }, from) = (file, file.from.as_ref().unwrap_or(&file.path));
    writeln!(out, "diff --git {} {}", from.git_quoted("a/"), path.git_quoted("b/"))?;
    let mut same_mode = String::new();
    match (old.map(|blob| blob.mode.git()), new.map(|blob| blob.mode.git())) {
        (None, Some(mode)) => writeln!(out, "new file mode {mode}")?,
        (Some(mode), None) => writeln!(out, "deleted file mode {mode}")?,
        (Some(from), Some(to)) if from != to => writeln!(out, "old mode {from}\nnew mode {to}")?,
        (_, mode) => same_mode = format!(" {}", mode.unwrap_or_default()),
    }
    if from != path {
        writeln!(out, "rename from {}\nrename to {}", from.git_quoted(""), path.git_quoted(""))?;
    }
    if old.map(|blob| blob.sha256) == new.map(|blob| blob.sha256) {
        return Ok(());
    }
    writeln!(out, "index {}..{}{same_mode}", blob_id(change, old)?, blob_id(change, new)?)?;
    let Some([before, after]) = file.texts(change)? else { return write_binary(change, new, out) };
    if before != after {
        for (mark, prefix, path, side) in [("---", "a/", from, old), ("+++", "b/", path, new)] {
            let tab = if side.is_some() && path.bytes().contains(&b' ') { "\t" } else { "" };
            writeln!(out, "{mark} {}{tab}", side.map_or("/dev/null".into(), |_| path.git_quoted(prefix)))?;
        }
        Hunk::between(&before, &after).iter().try_for_each(|hunk| write_hunk(hunk, out))?;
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

fn write_hunk(hunk: &Hunk, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}", hunk.header())?;
    for (tag, line) in &hunk.lines {
        write!(out, "{tag}")?;
        out.write_all(line)?;
        if !line.ends_with(b"\n") {
            out.write_all(b"\n\\ No newline at end of file\n")?;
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
