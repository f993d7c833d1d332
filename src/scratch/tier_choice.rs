//! Chooses the tier and the back end. Nothing is probed ahead: the best way is tried, and one that fails before
//! its command starts gives way to the next, with the reason kept for the verdict.

use super::base::Base;
use crate::fence::{Backend, Tier};
use crate::project::{BackendChoice, LeastTier, Options, Project};
use crate::support::error::{Error, ErrorCode, Result};
use crate::tree::{Manifest, RelPath};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct TierChoice {
    pub tier: Tier,
    pub backend: Backend,
    pub reason: Option<String>,
}

impl TierChoice {
    pub fn first(options: &Options, project: &Project) -> Result<Self> {
        let tier = options.via.as_deref().map_or(Tier::Namespaces, Tier::of_wrapper);
        let copy = tier != Tier::Namespaces || options.backend == Some(BackendChoice::Copy);
        let way = Self { tier, backend: if copy { Backend::Copy } else { Backend::Overlay }, reason: None };
        if copy && options.backend == Some(BackendChoice::Overlay) {
            return Err(Error::usage("--via works in a copy, not an overlay", "drop --backend overlay"));
        }
        if tier == Tier::Delegated
            && matches!(options.require_tier, Some(LeastTier::Namespaces | LeastTier::Landlock))
        {
            return Err(Error::new(
                ErrorCode::TierTooLow,
                "what the --via wrapper enforces is unknown",
                "drop --require-tier or --via",
            ));
        }
        let old_tmpfs = || {
            rustix::fs::statfs(project.store.top())
                .is_ok_and(|fs| fs.f_type == libc::TMPFS_MAGIC as rustix::fs::FsWord)
        };
        if !copy && options.picks_backend() && !crate::support::host::kernel_is(6, 6) && old_tmpfs() {
            return Ok(way.in_a_copy(
                "the state folder is on a tmpfs, which holds no overlay attributes before Linux 6.6",
            ));
        }
        Ok(way)
    }

    pub fn in_a_copy(&self, reason: impl ToString) -> Self {
        Self { tier: self.tier, backend: Backend::Copy, reason: Some(reason.to_string()) }
    }

    /// An overlay in a user namespace cannot write a file whose owner or group is not the caller's. Without a
    /// manifest, the root folder stands for the project.
    pub fn for_base(&self, base: &Base, options: &Options) -> Self {
        let ours = crate::support::host::owner();
        let top = || {
            base.project()
                .stat(&RelPath::ROOT)
                .ok()
                .flatten()
                .filter(|stat| (stat.st_uid, stat.st_gid) != ours)
                .map(|_| RelPath::ROOT)
        };
        match base.manifest().map_or_else(|_| top(), |manifest| Manifest::foreign(manifest).cloned()) {
            Some(path) if self.backend == Backend::Overlay && options.picks_backend() => self.in_a_copy(
                format_args!("`{path}` has another owner or group, which an overlay cannot write"),
            ),
            _ => self.clone(),
        }
    }

    /// The way to try after this one failed, or the error to give.
    pub fn after(&self, error: Error, options: &Options) -> Result<Self> {
        let reason = self
            .reason
            .iter()
            .filter(|_| self.tier != Tier::Namespaces)
            .map(|earlier| format!("{earlier}; "))
            .collect::<String>()
            + &error.message;
        let (tier, allowed) = match (error.code, self.tier) {
            (ErrorCode::NoOverlay, _) if self.backend == Backend::Overlay && options.picks_backend() => {
                return Ok(self.in_a_copy(reason));
            }
            (ErrorCode::NoNamespaces, Tier::Namespaces) => {
                (Tier::Landlock, options.require_tier != Some(LeastTier::Namespaces))
            }
            (ErrorCode::NoLandlock, Tier::Landlock) => {
                (Tier::None, options.allow_unsafe_host && options.require_tier != Some(LeastTier::Landlock))
            }
            _ => return Err(error),
        };
        if !allowed {
            let hint = "`sandbox check` names the fix; --via WRAPPER uses another sandbox, and --allow-unsafe-host goes without one";
            return Err(Error::new(
                ErrorCode::NoIsolation,
                format_args!("no adequate isolation: {reason}"),
                hint,
            ));
        }
        if options.backend == Some(BackendChoice::Overlay) {
            return Err(Error::new(
                ErrorCode::NoIsolation,
                format_args!("an overlay needs namespaces: {reason}"),
                "drop --backend overlay",
            ));
        }
        Ok(Self { tier, ..self.in_a_copy(reason) })
    }
}
