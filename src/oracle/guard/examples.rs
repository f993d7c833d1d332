//! The tests that live in documentation: Python's `>>>` examples, and the code blocks of Rust's doc comments. Pure.

/// Each example of a docstring or a page, with the output that it expects.
pub(super) fn python_examples(text: &str) -> Vec<String> {
    let (mut examples, mut inside) = (Vec::<String>::new(), false);
    for line in text.lines().map(str::trim) {
        if line.starts_with(">>>") {
            examples.push(String::new());
            inside = true;
        }
        inside &= !line.is_empty() && !line.starts_with("```");
        if let Some(example) = examples.last_mut().filter(|_| inside) {
            *example += line;
            example.push('\n');
        }
    }
    examples
}

/// The code of the blocks that rustdoc runs.
pub(super) fn rust_examples(comment: &str) -> String {
    // Inside a block, whether it runs.
    let (mut code, mut block) = (String::new(), None);
    for line in comment.lines() {
        let line = line.trim_start();
        let line =
            ["///", "//!", "* "].iter().find_map(|lead| line.strip_prefix(lead)).unwrap_or(line).trim();
        if let Some(kind) = line.strip_prefix("```").or(line.strip_prefix("~~~")) {
            let runs = kind
                .split([',', ' ', '`'])
                .all(|word| matches!(word, "" | "rust") || word.starts_with("edition"));
            block = block.is_none().then_some(runs);
        } else if block == Some(true) {
            code += line.strip_prefix("# ").unwrap_or(line);
            code.push('\n');
        }
    }
    code
}
