//! Applies git's binary patches: base 85 around zlib, around the new bytes or a delta. Pure.
//!
//! `diffy` can do this too, but it never returns from a patch that is cut short, and it inflates all of a patch
//! before it compares the size with the stated one.

use std::io::Read;

use super::edit::{Binary, Failure};
use crate::tree::{BASE85, git_blob_id};

const LIMIT: usize = 1 << 30;

pub(super) fn apply(
    binary: &Binary<'_>,
    ids: Option<(&[u8], &[u8])>,
    old: Option<&[u8]>,
) -> Result<Vec<u8>, Failure> {
    // The ids of a SHA-256 repository are not compared; the delta's own sizes still are.
    let differs = |id: &[u8], bytes| {
        id.len() == 40 && id.iter().any(|&digit| digit != b'0') && id != git_blob_id(bytes).as_bytes()
    };
    let other_base =
        || Failure::NotFound("the binary patch was made from other bytes than the file has".into());
    let damaged = || Failure::Error("the binary patch is damaged or cut short".into());
    if ids.zip(old).is_some_and(|((id, _), old)| differs(id, old)) {
        return Err(other_base());
    }
    if binary.size > LIMIT {
        return Err(Failure::Error("the binary patch is over the limit of 1 GiB for one file".into()));
    }
    let packed = base85(&binary.lines).ok_or_else(damaged)?;
    let mut data = Vec::new();
    flate2::read::ZlibDecoder::new(&packed[..])
        .take(binary.size as u64 + 1)
        .read_to_end(&mut data)
        .map_err(|_| damaged())?;
    if data.len() != binary.size {
        return Err(damaged());
    }
    let new =
        if binary.is_delta { delta(&data, old.unwrap_or_default()).ok_or_else(other_base)? } else { data };
    if ids.is_some_and(|(_, id)| differs(id, &new)) { Err(damaged()) } else { Ok(new) }
}

fn base85(lines: &[&[u8]]) -> Option<Vec<u8>> {
    let mut values = [None; 256];
    BASE85.iter().zip(0u32..).for_each(|(&digit, value)| values[usize::from(digit)] = Some(value));
    let mut bytes = Vec::new();
    for line in lines {
        let (&letter, digits) = line.split_first()?;
        let length = values[usize::from(letter)]?.checked_sub(9)? as usize;
        let end = bytes.len() + length;
        if digits.len() != length.div_ceil(4) * 5 {
            return None;
        }
        for group in digits.chunks(5) {
            let number = group.iter().try_fold(0u32, |number, &digit| {
                number.checked_mul(85)?.checked_add(values[usize::from(digit)]?)
            })?;
            bytes.extend(number.to_be_bytes());
        }
        bytes.truncate(end);
    }
    Some(bytes)
}

/// Two sizes, then instructions that copy from the old bytes or insert new ones.
fn delta(mut data: &[u8], old: &[u8]) -> Option<Vec<u8>> {
    let mut size = || {
        let bytes = data.split_off(..=data.iter().take(6).position(|byte| byte & 0x80 == 0)?)?;
        Some(bytes.iter().rfold(0, |size, byte| size << 7 | usize::from(byte & 0x7f)))
    };
    let (old_size, new_size) = (size()?, size()?);
    let mut new = Vec::new();
    if old_size != old.len() || new_size > LIMIT {
        return None;
    }
    while let Some(&code) = data.split_off_first() {
        // Each bit of the code says whether a byte of the offset, or of the length, follows.
        let mut field = |first: u8, count: u8| {
            let mut present = (0..count).filter(|byte| code >> (first + byte) & 1 == 1);
            present
                .try_fold(0, |value, byte| Some(value | usize::from(*data.split_off_first()?) << (8 * byte)))
        };
        let piece = if code & 0x80 == 0 {
            data.split_off(..usize::from(code))?
        } else {
            let (offset, length) = (field(0, 4)?, field(4, 3)?);
            old.get(offset..offset + if length == 0 { 0x10000 } else { length })?
        };
        if new.len() + piece.len() > new_size {
            return None;
        }
        new.extend_from_slice(piece);
    }
    (new.len() == new_size).then_some(new)
}
