//! What has to be gone from a scratch before it can land. No flag lifts these. Pure.

use serde::{Deserialize, Serialize};

use crate::support::digest::Digest;
use crate::tree::Unresolved;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Blockers {
    /// The secrets that its commands were ever granted.
    pub secrets: Vec<SecretMark>,
    /// What `rebase --markers` has left to resolve.
    pub unresolved: Vec<Unresolved>,
}

/// Enough to find a secret again, and not enough to read it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SecretMark {
    pub size: usize,
    /// A hash that can be rolled along a file, so that only a likely match is hashed in earnest.
    rolling: u32,
    sha256: Digest,
}

const FACTOR: u32 = 16_777_619;

fn roll(sum: u32, byte: &u8) -> u32 {
    sum.wrapping_mul(FACTOR).wrapping_add(u32::from(*byte))
}

impl SecretMark {
    pub fn of(secret: &[u8]) -> Self {
        Self { size: secret.len(), rolling: secret.iter().fold(0, roll), sha256: Digest::of(secret) }
    }

    pub fn is_in(&self, bytes: &[u8]) -> bool {
        let Some(first) = bytes.get(..self.size) else { return false };
        let (mut sum, weight) = (first.iter().fold(0, roll), FACTOR.wrapping_pow(self.size as u32));
        for start in 0..=bytes.len() - self.size {
            if sum == self.rolling && Digest::of(&bytes[start..start + self.size]) == self.sha256 {
                return true;
            }
            if let Some(next) = bytes.get(start + self.size) {
                sum = roll(sum, next).wrapping_sub(weight.wrapping_mul(u32::from(bytes[start])));
            }
        }
        false
    }
}

impl Blockers {
    pub fn note_secrets(&mut self, granted: &[Vec<u8>]) {
        for mark in granted.iter().map(|secret| SecretMark::of(secret)) {
            if !self.secrets.contains(&mark) {
                self.secrets.push(mark);
            }
        }
    }
}
