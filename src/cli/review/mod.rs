//! `review`: the round from the screen to what the user has chosen there, and back. Checks run on the ordinary screen.

mod page;
mod rows;

use self::page::{Action, Marks, Page};
use super::console::Brush;
use super::invocation::Invocation;
use super::render;
use super::screen::{Event, Screen};
use crate::ops::comments::{self, Comments};
use crate::ops::commit::{Part, Selection, Yes, commit_as_remembered};
use crate::ops::review::Review;
use crate::ops::{self, Asker, ConfigOf, Inquiry, Landing, Outcome, Report};
use crate::project::Project;
use crate::scratch::Scratches;
use crate::support::error::{Error, Result};
use crate::support::text;

#[derive(clap::Args)]
pub(super) struct ReviewArgs {
    /// The scratch [default: the newest]
    name: Option<String>,
    #[command(flatten)]
    landing: Landing,
}

pub(super) enum Ending {
    /// With the report of the last landing or verdict, if there was one. That has been shown.
    Left(Option<Box<Report>>),
    /// The agent of this scratch is to go on.
    BackIn(String),
}

pub(super) fn run(context: &Invocation, args: &ReviewArgs) -> Result<Ending> {
    args.landing.check()?;
    let project = context.project()?;
    let name = Scratches(&project.store).pick(args.name.as_deref())?;
    if !Screen::is_possible() || context.console.json {
        let hint = format!(
            "`sandbox show {name}` and `sandbox diff {name}` print it, `sandbox commit {name} --only GLOB` lands a part, and `sandbox tell {name} TEXT` comments"
        );
        return Err(Error::usage("a review needs a terminal", hint));
    }
    review(context, &project, &name, &args.landing)
}

pub(super) fn review(
    context: &Invocation,
    project: &Project,
    name: &str,
    landing: &Landing,
) -> Result<Ending> {
    let (mut marks, mut last, mut tried) = (Marks::default(), None::<Report>, landing.clone());
    loop {
        let review = Review::open(project, name)?;
        review.receipt.mark_shown(project, &context.control)?;
        let news = last.as_ref().map(news).unwrap_or_default();
        let mut page = Page::new(
            &review,
            &mut marks,
            context.console.out,
            news,
            Comments::of(project, name)?.waiting()?,
        );
        let action = attend(context, &mut page, |comment| comments::tell(project, name, comment).map(drop));
        review.remember(&marks.shown)?;
        let report = match action? {
            None => return Ok(Ending::Left(last.map(Box::new))),
            Some(Action::BackIn) => return Ok(Ending::BackIn(name.into())),
            Some(Action::Verify) => verify(context, project, name),
            Some(Action::Land { accepts, message }) => {
                // A yes is to the holds on the screen: the receipt's, and those that the last landing was held for.
                let holds = review.receipt.holds().chain(last.iter().flat_map(Report::holds));
                let accept = if accepts {
                    Yes::These(holds.filter_map(|finding| finding.id).collect())
                } else {
                    Yes::None
                };
                let part = Part::Picked(review.part(|piece| !marks.dropped.contains(&piece.id))?);
                // A yes finishes the landing that was held, with its message.
                if !accepts || last.as_ref().is_none_or(|last| last.verdict != Outcome::Held) {
                    tried = Landing {
                        message: message.map_or(landing.message.clone(), |message| vec![message]),
                        ..landing.clone()
                    };
                }
                commit_as_remembered(
                    project,
                    name,
                    &tried,
                    &Selection { part, accept, ..Selection::default() },
                    &context.control,
                )
            }
        };
        render::show(context.console, &report);
        let has_more = ops::load_scratch(project, Some(name)).is_ok_and(|kept| !kept.change.is_empty());
        if !has_more || context.control.cancel.raised() {
            return Ok(Ending::Left(Some(report.into())));
        }
        last = Some(report);
    }
}

/// Shows the page until the user leaves it. A comment is stored at once, and one that is half typed when a signal comes, too.
fn attend(
    context: &Invocation,
    page: &mut Page<'_>,
    tell: impl Fn(&str) -> Result<()>,
) -> Result<Option<Action>> {
    let screen = Screen::enter(&context.control.cancel)?;
    loop {
        if !screen.has_input() {
            screen.draw(page.draw(Screen::size()));
        }
        match screen.next(None) {
            Event::End => {
                return page.unfinished_comment().map_or(Ok(()), |comment| tell(&comment)).map(|()| None);
            }
            Event::Redraw => {}
            Event::Key(key) => {
                if let std::ops::ControlFlow::Break(action) = page.press(&key, &tell) {
                    return Ok(action);
                }
            }
        }
    }
}

fn verify(context: &Invocation, project: &Project, name: &str) -> Report {
    let runner = context
        .control
        .branch()
        .and_then(|control| ops::open_as_remembered(project, name, ConfigOf::Base, &control));
    let inquiry = Inquiry { asker: Asker::Outside, recalls: false };
    runner.map_or_else(Report::from, |runner| ops::verify_scratch(&runner, name, Default::default(), inquiry))
}

/// What the last step came to, for the top of the page.
fn news(report: &Report) -> String {
    let plain = Brush::default();
    let holds = report
        .guard
        .iter()
        .filter(|_| report.verdict == Outcome::Held)
        .map(|guard| render::guard_findings(plain, guard));
    let error = report.error.iter().map(|error| format!("error: {}\nhint: {}\n", error.message, error.hint));
    let warnings = report.warnings.iter().map(|warning| format!("warning: {warning}\n"));
    let first = render::conclusion(plain, report).lines().next().unwrap_or_default().to_owned();
    text::visible(&format!(
        "{first}\n{}{}",
        holds.chain(error).chain(warnings).collect::<String>(),
        render::failures(plain, report)
    ))
}
