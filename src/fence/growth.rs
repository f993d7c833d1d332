//! Watches how much a view's folder grows, for the `scratch` limit.

use std::time::{Duration, Instant};

use super::View;
use crate::tree::{RelPath, Root, walk};

pub(super) struct Growth {
    root: Option<Root>,
    most: u64,
    /// When to measure again.
    pub next: Instant,
}

impl Growth {
    pub fn new(view: &View, limit: u64) -> Self {
        let mut scratch = Self { root: Root::open(view.home()).ok(), most: 0, next: Instant::now() };
        scratch.most = scratch.measure().saturating_add(limit);
        scratch
    }

    fn measure(&mut self) -> u64 {
        let (start, mut bytes) = (Instant::now(), 0);
        if let Some(root) = &self.root {
            let _ = walk(root, &RelPath::ROOT, |_, stat| {
                bytes += (stat.st_blocks as u64).max(1) * 512;
                Ok(true)
            });
        }
        // Measuring takes at most a tenth of the time.
        self.next = Instant::now() + (start.elapsed() * 9).max(Duration::from_millis(50));
        bytes
    }

    pub fn is_over(&mut self) -> bool {
        self.measure() > self.most
    }
}
