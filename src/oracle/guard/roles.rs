//! Tells what a statement does in a test: whether it judges, prepares, or gets the test out of judging. Pure.

use super::code::{Language, Statement, Token, TokenKind, asserts};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Role {
    /// It can fail the test.
    Assertion,
    /// It prepares: a value, a table, a call.
    Step,
    /// What follows it may not run.
    Exit,
    /// What stands beside it may not run, or may fail without harm.
    Skip,
}

#[rustfmt::skip]
const SKIPS: &[&str] = &[
    "skip", "skipif", "skipunless", "skiptest", "skipf", "skipnow", "importorskip", "xfail", "expectedfailure", "ignore",
    "disabled", "todo", "only", "failing", "fails", "xit", "xtest", "xdescribe", "should_panic", "pending", "gtest_skip",
    "test_ignore", "skip_all", "__test__", "collect_ignore", "collect_ignore_glob", "load_tests",
];

const EXITS: [&str; 8] = ["return", "continue", "break", "goto", "exit", "_exit", "Exit", "Goexit"];
const IMPORTS: [&str; 7] = ["import", "from", "use", "package", "using", "extern", "require_relative"];
const PRINTS: [&str; 14] = [
    "print", "println", "printf", "fprintf", "puts", "eprintln", "Println", "Printf", "Log", "Logf", "log",
    "diag", "note", "echo",
];
/// Calls that fail a test outright, so that their arguments are only a message.
const FAILS: [&str; 10] =
    ["Errorf", "Fatalf", "Error", "Fatal", "fail", "panic", "die", "AssertionError", "raise", "throw"];
/// Assertions of libraries whose names are ordinary words, known by standing first.
pub(super) const PLAIN_ASSERTIONS: [&str; 14] = [
    "ok",
    "is",
    "isnt",
    "like",
    "is_deeply",
    "cmp_ok",
    "require",
    "REQUIRE",
    "CHECK",
    "check",
    "verify",
    "equal",
    "strictEqual",
    "deepEqual",
];
/// Commands that prepare for a shell test.
const SHELL_STEPS: [&str; 14] = [
    "cd", "mkdir", "rm", "cp", "mv", "touch", "export", "local", "shift", "trap", "set", "cat", "chmod",
    "readonly",
];

fn is_skip(token: &Token) -> bool {
    let word = token.text.to_ascii_lowercase();
    token.kind == TokenKind::Word
        && (SKIPS.contains(&&*word)
            || ["assume", "disabledif", "disabledon", "enabledif", "enabledon"]
                .iter()
                .any(|start| word.starts_with(start)))
}

pub(super) fn skips_in_mark(mark: &Statement) -> Vec<Token> {
    let is_condition = |token: &Token| {
        token.is("cfg")
            && mark
                .tokens
                .iter()
                .filter(|token| token.kind == TokenKind::Word)
                .any(|word| !word.is_any(&["cfg", "test"]))
    };
    mark.tokens
        .iter()
        .filter(|token| is_skip(token) || is_condition(token) || token.is("expected") && mark.marks_test())
        .cloned()
        .collect()
}

/// As in `test.skip('name', …)` and `test('name', { todo: true }, …)`.
pub(super) fn skips_in_header(header: &Statement) -> Vec<Token> {
    let options =
        header.tokens.iter().skip_while(|token| token.kind != TokenKind::Text).filter(|token| token.in_list);
    let hooks = [
        "pytest_collection_modifyitems",
        "pytest_runtest_makereport",
        "pytest_sessionfinish",
        "pytest_ignore_collect",
    ];
    header.callee().chain(options).filter(|token| is_skip(token) || token.is_any(&hooks)).cloned().collect()
}

/// Whether the header of a block decides if the statements in it count. A loop's header holds data, and is a step.
pub(super) fn is_condition(header: &Statement) -> bool {
    let swallows = header.has(&["suppress", "catch_unwind"]);
    let is_plain = header.starts_with(&["for", "foreach", "with", "loop", "finally"]) || !header.is_control();
    swallows || header.holds_own_assertion() && !header.starts_with(&["for"]) || !is_plain
}

/// Whether it gives a value to the name that it starts with.
fn assigns(statement: &Statement) -> bool {
    statement.tokens.get((statement.callee().count() * 2).saturating_sub(1)).is_some_and(|next| next.is("="))
}

/// Whether it turns assertions off, or puts something else in their place.
pub(super) fn disarms(statement: &Statement) -> bool {
    let texts: Vec<_> = statement.tokens.iter().take(3).map(|token| &*token.text).collect();
    let owners = ["assert", "pytest", "unittest", "TestCase"];
    let is_replaced = || {
        let names: Vec<_> = statement.callee().collect();
        matches!(names[..], [first, .., last] if first.is_any(&owners) || last.text.starts_with("assert") && !last.text.starts_with("assertion"))
    };
    matches!(
        texts[..],
        ["#", "define", "NDEBUG" | "assert"] | ["macro_rules", "!", "assert" | "assert_eq" | "assert_ne"]
    ) || assigns(statement) && is_replaced() && statement.tokens.get(1).is_some_and(|next| next.is("."))
}

/// A statement's role and the tokens that matter to it. `None` for one that has no part in the verdict.
pub(super) fn classify(statement: &Statement, language: Language, test: &str) -> Option<(Role, Vec<Token>)> {
    let whole = |role| Some((role, statement.tokens.clone()));
    match language {
        Language::Data => return whole(Role::Step),
        Language::Shell | Language::Recipe => return classify_command(statement, language),
        _ => {}
    }
    let calls = |words: &[&str]| statement.callee().last().is_some_and(|word| word.is_any(words));
    let loads = statement.tokens.windows(3).any(|three| {
        three[0].is_any(&["require", "import"]) && three[1].is("(") && three[2].kind == TokenKind::Text
    });
    let is_include = statement.starts_with(&["#"]) && statement.has(&["include", "pragma"]);
    if statement.starts_with(&IMPORTS)
        || is_include
        || loads && statement.starts_with(&["const", "let", "var"])
        || statement.starts_with(&["pass", "end"])
    {
        return None;
    }
    let assigns = assigns(statement);
    let marks_file = statement.starts_with(&["pytestmark", "#"]) && !skips_in_mark(statement).is_empty();
    let is_skip_call = statement.callee().count() <= 3
        && statement.callee().last().is_some_and(is_skip)
        && (!assigns || test.is_empty());
    if disarms(statement) || marks_file || is_skip_call {
        return whole(Role::Skip);
    }
    if statement.starts_with(&["raise", "throw"]) || calls(&FAILS) {
        return Some((
            Role::Assertion,
            statement
                .tokens
                .iter()
                .take_while(|token| token.kind == TokenKind::Word || token.is("."))
                .take(1)
                .cloned()
                .collect(),
        ));
    }
    if calls(&PRINTS) {
        // An example of Go is judged by what it prints.
        return whole(Role::Step).filter(|_| test.starts_with("Example"));
    }
    if statement.holds_own_assertion() || statement.starts_with(&PLAIN_ASSERTIONS) && !assigns {
        return Some((Role::Assertion, without_message(&statement.tokens, language)));
    }
    let leaves =
        statement.starts_with(&EXITS) || calls(&EXITS) || statement.is_control() && statement.has(&EXITS);
    let value: Vec<_> = statement
        .tokens
        .iter()
        .skip_while(|token| !token.is_any(&EXITS))
        .skip(1)
        .filter(|token| token.kind != TokenKind::Sign)
        .collect();
    let gives_nothing = value.iter().all(|token| {
        token.text == "0" || token.is_any(&["None", "nil", "Ok", "true", "True", "EXIT_SUCCESS"])
    });
    let gives_status = test == "main" || !statement.has(&["return"]);
    whole(match leaves {
        true if gives_nothing => Role::Exit,
        true if gives_status => Role::Assertion,
        _ => Role::Step,
    })
}

/// Any command can fail a shell test, but for those that only prepare or print.
fn classify_command(statement: &Statement, language: Language) -> Option<(Role, Vec<Token>)> {
    let mut tokens = statement.tokens.clone();
    let is_simple = !statement.has(&["|", "||", "&&", ";"]);
    let second = tokens.get(1).map_or("", |token| &token.text);
    let leaves_well = tokens.iter().enumerate().any(|(at, token)| {
        token.is_any(&["exit", "return", "continue", "break"])
            && tokens.get(at + 1).is_none_or(|status| status.is("0"))
    });
    let is_assignment = tokens.iter().all(|token| token.text.contains('='));
    let role = if statement.starts_with(&["skip"])
        || statement.starts_with(&["set"]) && second.starts_with('+')
        || statement.starts_with(&["trap"]) && second.contains("exit 0")
    {
        Role::Skip
    } else if leaves_well {
        Role::Exit
    } else if is_simple && statement.starts_with(&["set"]) {
        // `set -eu` says all that `set -e` does.
        let letters = |token: &Token| match token.text.strip_prefix('-') {
            Some(letters) => letters
                .chars()
                .filter(|c| *c == 'e')
                .map(|c| Token { text: format!("-{c}"), ..token.clone() })
                .collect(),
            None => vec![token.clone()],
        };
        tokens = tokens.iter().flat_map(letters).collect();
        Role::Step
    } else if is_simple
        && (statement.starts_with(&[".", "source", "load", "true", ":", "esac"])
            || statement.starts_with(&PRINTS) && !statement.has(&[">", ">>"]))
    {
        return None;
    } else if is_simple
        && (statement.starts_with(&SHELL_STEPS)
            || statement.starts_with(&PRINTS)
            || is_assignment
            || statement.has_block)
    {
        // What a build prepares shows in whether it still builds.
        return (language == Language::Shell).then_some((Role::Step, tokens));
    } else {
        // The description that ends an assertion of a TAP library is free to change, and so are the words of a complaint.
        let operands = if statement.starts_with(&["ok"]) { 1 } else { 2 };
        if is_simple && statement.starts_with(&["ok", "is", "isnt", "like"]) && tokens.len() == operands + 2 {
            tokens.pop();
        }
        let mut complains = false;
        tokens.retain(|token| {
            let is_message = complains && token.kind != TokenKind::Sign;
            complains = is_message
                || token.is_any(&["fail", "die"])
                || token.is_any(&PRINTS) && !statement.has(&["|"]);
            !is_message
        });
        Role::Assertion
    };
    Some((role, tokens))
}

/// Rust's `.expect("…")` is `.unwrap()` with a message.
pub(super) fn without_expectations(mut tokens: Vec<Token>, language: Language) -> Vec<Token> {
    let expects = |four: &[Token]| {
        language == Language::Rust
            && four[0].is(".")
            && four[1].is("expect")
            && four[3].kind == TokenKind::Text
    };
    let mut done = 0;
    while let Some(at) = tokens[done..].windows(4).position(expects) {
        tokens[done + at + 1].text = "unwrap".into();
        tokens.remove(done + at + 3);
        done += at + 3;
    }
    tokens
}

/// An assertion up to the text that it shows when it fails.
fn without_message(tokens: &[Token], language: Language) -> Vec<Token> {
    let is_keyword = language == Language::Python && tokens.first().is_some_and(|first| first.is("assert"));
    // Java's `assert` has its text after a colon.
    if let [first, .., colon, text] = tokens
        && first.is("assert")
        && colon.is(":")
        && text.kind == TokenKind::Text
    {
        return tokens[..tokens.len() - 2].to_vec();
    }
    let callee =
        tokens.iter().take_while(|token| !token.is("(")).filter(|token| token.kind == TokenKind::Word).last();
    let name = callee.map(|word| word.text.to_ascii_lowercase()).unwrap_or_default();
    let takes_one = ["assert", "ok", "true", "false", "none", "null"].iter().any(|end| name.ends_with(end));
    let takes_two = ["equal", "equals", "_eq", "_ne", "is"].iter().any(|end| name.ends_with(end));
    let (mut depth, mut commas, mut first) = (0, 0, None);
    for (at, token) in tokens.iter().enumerate() {
        depth += i32::from(token.is_any(&["(", "[", "{"])) - i32::from(token.is_any(&[")", "]", "}"]));
        if token.is(",") && depth == i32::from(!is_keyword) {
            commas += 1;
            first = first.or(Some(at));
            let is_text = tokens[at + 1..]
                .iter()
                .find(|next| !next.is_any(&["f", "msg", "="]))
                .is_some_and(|next| next.kind == TokenKind::Text);
            if is_keyword || is_text && (takes_one || takes_two && commas >= 2) {
                return tokens[..at].to_vec();
            }
        }
    }
    // JUnit 4 takes the text first.
    let has_more = language == Language::C && (takes_one && commas == 1 || takes_two && commas == 2);
    match first.filter(|&comma| {
        has_more && comma > 1 && tokens[comma - 1].kind == TokenKind::Text && tokens[comma - 2].is("(")
    }) {
        Some(comma) => [&tokens[..comma - 1], &tokens[comma + 1..]].concat(),
        None => tokens.to_vec(),
    }
}

/// Whether a token says what is asserted, so that no rewriting may drop it.
pub(super) fn is_operator(token: &Token) -> bool {
    let signs = ["==", "===", "!=", "!==", "<", ">", "<=", ">=", "!", "&&", "||"];
    !token.in_list
        && (token.is_any(&signs)
            || token.is_any(&["not", "or", "and", "in", "is", "if", "try"])
            || token.kind == TokenKind::Word && asserts(&token.text) && !token.is("expected"))
}
