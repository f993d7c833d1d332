//! `tell`: what the user has to say to the agent of a scratch. A comment waits beside the scratch's record until an agent
//! has shown that it ran with it, so a crash may repeat one and loses none.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::SCHEMA;
use crate::fence::Job;
use crate::project::Project;
use crate::project::store::{Store, Workroom};
use crate::project::stored::{self, Stored};
use crate::scratch::Scratches;
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::support::parallel::locked;
use crate::support::units;

/// Names the file in which a command finds them.
const VARIABLE: &str = "SANDBOX_COMMENTS";
/// Together they have to fit one argument of a program.
const MOST_BYTES: usize = 100_000;

/// What `sandbox tell --json` prints.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Commented {
    schema: u32,
    pub scratch: String,
    /// How many comments have yet to reach its agent.
    pub waiting: usize,
}

/// Each with its id, oldest first.
#[derive(Default, Serialize, Deserialize)]
struct Waiting(Vec<(String, String)>);

impl Stored for Waiting {}

pub(crate) struct Comments {
    file: PathBuf,
    /// The ids of those that this process has given to its command.
    handed: Mutex<BTreeSet<String>>,
}

pub(crate) fn tell(project: &Project, name: &str, text: &str) -> Result<Commented> {
    let (scratch, text) = (Scratches(&project.store).pick(Some(name))?, text.trim().replace('\0', ""));
    if text.is_empty() {
        return Err(Error::usage("the comment is empty", "say what the agent is to do"));
    }
    let add = |Waiting(all): &mut Waiting| {
        let fits =
            all.iter().map(|(_, earlier)| earlier).chain([&text]).map(|text| text.len() + 2).sum::<usize>()
                <= MOST_BYTES;
        fits.then(|| all.push((units::unique_name(), text))).map(|()| all.len())
    };
    let hint = "shorten it, or start the agent so that it takes those that wait";
    let waiting = stored::update(&Comments::of(project, name)?.file, add)?;
    let waiting = waiting.ok_or_else(|| {
        Error::new(ErrorCode::Limit, "the comments would be over the limit of 100 kB", hint)
    })?;
    Ok(Commented { schema: SCHEMA, scratch, waiting })
}

impl Comments {
    pub fn of(project: &Project, scratch: &str) -> Result<Self> {
        Scratches::check_name(scratch)?;
        Ok(Self {
            file: Scratches(&project.store).place(scratch).join("comments.json"),
            handed: Mutex::default(),
        })
    }

    fn load(&self) -> Result<Vec<(String, String)>> {
        Ok(stored::load::<Waiting>(&self.file)?.unwrap_or_default().0)
    }

    pub fn waiting(&self) -> Result<Vec<String>> {
        Ok(self.load()?.into_iter().map(|(_, text)| text).collect())
    }

    /// Those that this process has not handed over before, as words for an agent.
    pub fn hand_over(&self) -> Result<Option<String>> {
        let mut new = self.load()?;
        new.retain(|(id, _)| locked(&self.handed).insert(id.clone()));
        let texts: String = new.iter().map(|(_, text)| format!("\n{text}\n")).collect();
        Ok((!new.is_empty()).then(|| format!("The user has looked at your work, and says:\n{texts}")))
    }

    /// What was handed over has arrived.
    pub fn confirm(&self) {
        let handed = locked(&self.handed).clone();
        if !handed.is_empty() {
            let _ = stored::update(&self.file, |Waiting(all)| all.retain(|(id, _)| !handed.contains(id)));
        }
    }

    /// What was handed over last has not arrived.
    pub fn take_back(&self) {
        locked(&self.handed).clear();
    }

    /// Lets a job read `words`, for as long as the room lasts.
    pub fn show_to(job: &mut Job, store: &Store, words: Option<&str>) -> Result<Option<Workroom>> {
        let Some(words) = words else {
            job.env.push((VARIABLE.into(), "/dev/null".into()));
            return Ok(None);
        };
        let room = store.workroom()?;
        let file = room.path().join("comments");
        fs::write(&file, words).context("write the comments")?;
        job.read.push(room.path().into());
        job.env.push((VARIABLE.into(), file.into()));
        Ok(Some(room))
    }
}
