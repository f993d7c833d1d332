//! JUnit XML, as nextest, jest, vitest, Maven, Gradle, pytest and ctest write it.

use super::results::TestOutcome::{Failed, Passed, Skipped};
use super::results::{Tally, TestResults};

/// The tests of all these documents, each named `class::name`.
pub(crate) fn read_junit<'a>(documents: impl IntoIterator<Item = &'a str>) -> Result<TestResults, String> {
    let mut results = TestResults::default();
    for text in documents {
        // Some runners write a test's name as it is, with characters that XML forbids.
        let text = text.replace(|c: char| c.is_ascii_control() && !c.is_ascii_whitespace(), "\u{fffd}");
        let document = roxmltree::Document::parse(text.trim_start())
            .map_err(|error| format!("it is not XML: {error}"))?;
        let root = document.root_element().tag_name().name();
        if !root.starts_with("testsuite") {
            return Err(format!(
                "it starts with <{root}>, and JUnit starts with <testsuites> or <testsuite>"
            ));
        }
        results.count(Tally::default());
        for case in document.descendants().filter(|node| node.has_tag_name("testcase")) {
            let has = |tag| case.children().any(|child| child.has_tag_name(tag));
            // A test that is expected to fail has both marks.
            let outcome = if has("skipped") || matches!(case.attribute("status"), Some("disabled" | "notrun"))
            {
                Skipped
            } else if has("failure") || has("error") {
                Failed
            } else {
                Passed
            };
            let name = case.attribute("name").unwrap_or("unnamed");
            match case.attribute("classname").filter(|class| !class.is_empty() && *class != name) {
                Some(class) => results.add(&format!("{class}::{name}"), outcome),
                None => results.add(name, outcome),
            }
        }
    }
    Ok(results)
}
