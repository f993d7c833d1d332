//! `show`: the receipt, which says what a change is and how it was judged. It runs no check.

use schemars::JsonSchema;
use serde::Serialize;

use super::attention::{self, Attention};
use super::note::Note;
use super::{FileStat, Keep, Outcome, Report, SCHEMA, Slot, load_scratch};
use crate::commit::{Landed, Landings, PastLanding};
use crate::fence::Hosts;
use crate::oracle::{Finding, GuardReport, Summary};
use crate::project::{Options, Project};
use crate::scratch::{HostBook, Kept, Runner};
use crate::support::control::Control;
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::tree::{Change, FileDiff, Globs};

/// What `sandbox show --json` prints.
#[derive(Clone, Serialize, JsonSchema)]
pub(crate) struct Receipt {
    schema: u32,
    pub scratch: Option<String>,
    /// The branch that the work began on.
    pub branch: Option<String>,
    pub verdict: Outcome,
    /// Present once it has landed.
    pub landing: Option<Landed>,
    pub digest: String,
    #[serde(flatten)]
    pub summary: Summary,
    /// Those that need a reader most come first.
    pub files: Vec<ReceiptFile>,
    #[serde(skip)]
    pub change: Change,
}

#[derive(Clone, Serialize, JsonSchema)]
pub(crate) struct ReceiptFile {
    #[serde(flatten)]
    pub stat: FileStat,
    pub attention: Attention,
    #[serde(skip)]
    pub diff: FileDiff,
}

impl Receipt {
    fn new(
        project: &Project,
        change: Change,
        verdict: Outcome,
        mut summary: Summary,
        hosts: &Hosts,
    ) -> Result<Self> {
        summary.hosts.add(hosts);
        // A config that cannot be read must not keep a user from their work.
        let tests = project.read_config().ok().and_then(|config| Globs::new(config.tests?).ok());
        let files = FileDiff::all(&change).context("read the change")?;
        let (attention, diffs): (Vec<_>, Vec<_>) =
            attention::ordered(&change, files, &summary, tests.as_ref()).into_iter().unzip();
        let files = FileStat::of(&change, &diffs)?.into_iter().zip(attention).zip(diffs);
        let files = files.map(|((stat, attention), diff)| ReceiptFile { stat, attention, diff }).collect();
        Ok(Self {
            schema: SCHEMA,
            scratch: None,
            branch: None,
            verdict,
            landing: None,
            digest: change.digest().to_string(),
            summary,
            files,
            change,
        })
    }

    /// That of the scratch of this name, of the landing with this id, or of the last landing from a scratch of this name.
    /// Without a name it is the newest scratch's, or else the newest landing's.
    pub fn find(project: &Project, name: Option<&str>) -> Result<Self> {
        let missing = match load_scratch(project, name) {
            Err(error) if matches!(error.code, ErrorCode::ScratchNotFound | ErrorCode::BadScratchName) => {
                error
            }
            kept => return Self::of_scratch(project, kept?),
        };
        let landings = Landings(&project.store);
        let is_meant = |past: &PastLanding| {
            name.is_none_or(|name| past.id == name || past.provenance.scratch.as_deref() == Some(name))
        };
        let ids = landings
            .ids()
            .into_iter()
            .rev()
            .skip_while(|id| name.is_some_and(|name| landings.has(name) && id != name));
        let past = ids.filter_map(|id| landings.load(&id).ok()?).find(is_meant);
        let hint = "`sandbox list` shows the scratches, and `sandbox log` the landings".into();
        Self::of_landing(project, past.ok_or(Error { hint, ..missing })?)
    }

    pub fn of_scratch(
        project: &Project,
        Kept { name, folder, change, note, .. }: Kept<Note>,
    ) -> Result<Self> {
        let receipt = Self::new(
            project,
            change,
            note.verdict,
            note.summary.unwrap_or_default(),
            &HostBook::in_folder(&folder).read().asked,
        )?;
        Ok(Self {
            scratch: Some(name),
            branch: note.line.and_then(|line| line.place().branch.clone()),
            ..receipt
        })
    }

    fn of_landing(
        project: &Project,
        PastLanding { id, change, provenance, .. }: PastLanding,
    ) -> Result<Self> {
        let landing = Some(Landed::new(&id, &provenance));
        let receipt = Self::new(project, change, Outcome::Green, provenance.summary, &provenance.hosts)?;
        Ok(Self {
            scratch: provenance.scratch,
            branch: provenance.home.and_then(|home| home.branch),
            landing,
            ..receipt
        })
    }

    /// That of the verdict in a report, whether or not its change was kept.
    pub fn of_report(project: &Project, report: &Report) -> Result<Self> {
        if let Some(past) =
            report.landing.as_ref().and_then(|landed| Landings(&project.store).load(&landed.id).ok()?)
        {
            return Self::of_landing(project, past);
        }
        let kept = report.scratch.as_ref().and_then(|name| load_scratch(project, Some(name)).ok());
        let ((change, summary), hosts) =
            (report.judged.clone(), kept.as_ref().map(|kept| HostBook::in_folder(&kept.folder).read().asked));
        let branch = kept.and_then(|kept| kept.note.line?.place().branch.clone());
        Ok(Self {
            scratch: report.scratch.clone(),
            branch,
            ..Self::new(project, change, report.verdict, summary, &hosts.unwrap_or_default())?
        })
    }

    /// The findings that wait for a yes.
    pub fn holds(&self) -> impl Iterator<Item = &Finding> {
        self.summary.guard.iter().flat_map(GuardReport::holds)
    }

    /// Notes that the user has now seen its holds, so that `commit --accept` means these.
    pub fn mark_shown(&self, project: &Project, control: &Control) -> Result<()> {
        let Some(name) = self.scratch.as_ref().filter(|_| self.holds().next().is_some()) else {
            return Ok(());
        };
        let runner = Runner::new(project.clone(), Options::default(), control.clone())?;
        let mut slot = Slot::open_beside(&runner, Keep::Named(name), Default::default())?.existing()?;
        let shown = self.holds().filter_map(|finding| finding.id).collect();
        if slot.shown == shown {
            return Ok(());
        }
        slot.shown = shown;
        slot.save_view()
    }
}
