//! Watches how much a view's folder grows, for the `scratch` limit.

use std::time::{Duration, Instant};

use super::View;
use crate::tree::{Root, disk_usage};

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
        let start = Instant::now();
        // What cannot be measured must not pass for small.
        let bytes = self.root.as_ref().map_or(0, |root| disk_usage(root).unwrap_or(u64::MAX));
        // Measuring takes at most a tenth of the time.
        self.next = Instant::now() + (start.elapsed() * 9).max(Duration::from_millis(50));
        bytes
    }

    pub fn is_over(&mut self) -> bool {
        self.measure() > self.most
    }
}
