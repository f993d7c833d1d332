//! A report as GitHub's annotations and step summary.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::Path;

use super::cases::{Case, cases};
use crate::cli::console::Brush;
use crate::cli::{receipt, render};
use crate::ops::{Receipt, Report};
use crate::support::text::{self, word};
use crate::tree::RelPath;

/// GitHub finds a file from the `top` of the repository, in which the project is the folder `project`. `files` gives the project's.
pub(super) fn annotations(
    report: &Report,
    (top, project): (&Path, &RelPath),
    files: impl FnOnce() -> Vec<RelPath>,
) -> String {
    let files = LazyCell::new(|| {
        BTreeSet::from_iter(files().into_iter().map(String::from).chain(report.paths().map(String::from)))
    });
    let data = |text: &str| text::visible(text).replace('%', "%25").replace('\n', "%0A");
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    let mut out: String = report
        .warnings
        .iter()
        .map(|warning| format!("::warning title=sandbox::{}\n", data(warning)))
        .collect();
    for Case { name, problem, loci, is_advice, .. } in cases(report) {
        let Some((_, cause, detail)) = problem else { continue };
        let place = loci.iter().filter(|locus| !locus.starts_with('/')).find_map(|locus| {
            let (file, line) = locus.rsplit_once(':')?;
            let beside =
                || crate::tree::resolve(Path::new("/"), project.join(file).bytes(), false, |_| Ok(None)).ok();
            let path = find(&files, file, &detail)
                .map(|own| project.join(own))
                .or_else(|| beside().filter(|path| top.join(path.as_path()).is_file()))?;
            Some(format!("file={},line={line},", property(&String::from(path))))
        });
        let place = place.unwrap_or_default();
        out += &format!(
            "::{} {place}title={}::{}\n",
            if is_advice { "warning" } else { "error" },
            property(&name),
            data(&format!("{cause}\n{}", text::tail(&detail, 3000)))
        );
    }
    out
}

/// A runner names a file from wherever it stands, so the end of a path counts, if only one fits or the output names its folder.
fn find<'a>(files: &'a BTreeSet<String>, named: &str, output: &str) -> Option<&'a String> {
    let named = RelPath::new(named.rsplit("../").next()?)?.to_string();
    let mut fitting = Vec::from_iter(files.iter().filter(|file| file.ends_with(&format!("/{named}"))));
    if fitting.len() > 1 {
        fitting.retain(|file| output.contains(&file[..file.len() - named.len() - 1]));
    }
    files.get(&named).or(fitting.first().copied().filter(|_| fitting.len() == 1))
}

/// The receipt, and under it what failed. That stands in one code block, whose fence is longer than any run of backticks
/// in it.
pub(super) fn summary(report: &Report, receipt: Option<&Receipt>) -> String {
    let head = receipt.map_or_else(|| format!("### sandbox: {}\n", word(&report.verdict)), receipt::markdown);
    let notes = report.warnings.iter().chain(report.error.iter().map(|error| &error.message));
    let body = render::failed_edits(Brush::default(), report)
        + &render::failures(Brush::default(), report)
        + &notes.map(|note| text::visible(note) + "\n").collect::<String>();
    if body.is_empty() {
        return head;
    }
    let body = text::head(&body, 200_000);
    let fence = "`".repeat(body.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{head}\n{fence}text\n{}\n{fence}\n", body.trim_end())
}
