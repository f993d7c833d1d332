//! Reads each format of settings, and writes the keys that pass the sieve in the same format. Comments are left out,
//! since an old token often lives on in one. What cannot be parsed gives an empty copy.

use std::fmt::Write;

use super::sieve::Sieve;
use crate::support::host::Host;
use crate::tree::GitConfig;

pub(super) fn git(config: &GitConfig, host: &Host, sieve: &mut Sieve<'_>) -> String {
    let mut settings: Vec<(String, String)> = Vec::new();
    // Git finds these two without being told, by a variable that the fence does not pass.
    for (key, name) in [("core.excludesfile", "git/ignore"), ("core.attributesfile", "git/attributes")] {
        let file = host.xdg("XDG_CONFIG_HOME", ".config").map(|folder| folder.join(name));
        settings
            .extend(file.filter(|file| file.is_file()).map(|file| (key.into(), file.display().to_string())));
    }
    // The repository's own filters count too, since it may include them from a file that the fence hides.
    for setting in
        config.settings.iter().filter(|setting| !setting.local || setting.key.starts_with("filter."))
    {
        let value = String::from_utf8_lossy(&setting.value);
        // Such an alias is a whole command line, which can hold anything.
        if !(setting.key.starts_with("alias.") && value.starts_with(['!', '-'])) {
            settings.push((setting.key.clone(), value.into()));
        }
    }
    // A filter that cannot run in the fence has to fail, or git would check out the stored form in its place.
    let filters = settings.iter().filter_map(|(key, _)| key.strip_prefix("filter.")?.rsplit_once('.'));
    let cleans = |name: &str| config.value(&format!("filter.{name}.clean")).is_some();
    let whole = filters.filter(|(name, part)| *part == "process" || *part == "smudge" && cleans(name));
    let required: Vec<_> =
        whole.map(|(name, _)| (format!("filter.{name}.required"), "true".into())).collect();

    let escape = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    let mut copy = String::new();
    for (key, value) in settings.iter().chain(&required) {
        let (Some(value), Some((head, name))) = (sieve.pass(key, value), key.rsplit_once('.')) else {
            continue;
        };
        let head = match head.split_once('.') {
            Some((section, subsection)) => format!("{section} \"{}\"", escape(subsection)),
            None => head.to_owned(),
        };
        let _ = writeln!(copy, "[{head}]\n\t{name} = \"{}\"", escape(&value));
    }
    copy
}

/// `fallback` is a key with the value that it gets if the text has none.
pub(super) fn lines(
    text: &str,
    separator: &str,
    fallback: Option<(&str, &str)>,
    sieve: &mut Sieve<'_>,
) -> String {
    let (mut copy, mut section, mut fallback) = (String::new(), None, fallback);
    // The last key, and how far it was indented.
    let mut open: Option<(String, usize)> = None;
    for line in text.split(['\n', '\r']) {
        let indent = line.len() - line.trim_start().len();
        let line =
            [" #", " ;"].iter().fold(line.trim(), |line, mark| line.split(mark).next().unwrap_or(line));
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        let nests = section.is_some() || separator != "=";
        if let Some((key, _)) = open.as_ref().filter(|(_, outer)| nests && indent > *outer) {
            copy.extend(sieve.pass(key, line).map(|more| format!("    {more}\n")));
        } else if let Some(name) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            (section, open) = (Some(name), None);
            copy.extend((!name.contains('@')).then(|| format!("{line}\n")));
        } else if let Some((name, value)) = split_setting(line) {
            let key = section.map_or(name.to_owned(), |section| format!("{section}.{name}"));
            copy.extend(sieve.pass(&key, value).map(|value| format!("{name}{separator}{value}\n")));
            fallback = fallback.filter(|(wanted, _)| *wanted != key);
            open = Some((key, indent));
        }
    }
    copy.extend(
        fallback.and_then(|(key, value)| Some(format!("{key}{separator}{}\n", sieve.pass(key, value)?))),
    );
    copy
}

/// A colon parts a name from its value too, but not in npm's `@scope:registry` and `//host/:_authToken`.
fn split_setting(line: &str) -> Option<(&str, &str)> {
    let marks: &[char] = if line.starts_with(['@', '/']) { &['='] } else { &['=', ':'] };
    line.split_once(marks).map(|(name, value)| (name.trim(), value.trim()))
}

pub(super) fn toml(text: &str, sieve: &mut Sieve<'_>) -> String {
    /// Says whether anything of the value is left.
    fn sift(key: &str, value: &mut toml::Value, sieve: &mut Sieve<'_>) -> bool {
        match value {
            toml::Value::Table(table) => {
                table.retain(|name, inner| sift(&format!("{key}.{name}"), inner, sieve));
                !table.is_empty()
            }
            toml::Value::Array(items) => {
                items.retain_mut(|item| sift(key, item, sieve));
                !items.is_empty()
            }
            toml::Value::String(text) => sieve.pass(key, text).map(|clean| *text = clean).is_some(),
            _ => sieve.lists(key),
        }
    }
    let mut table: toml::Table = text.parse().unwrap_or_default();
    table.retain(|name, value| sift(name, value, sieve));
    table.to_string()
}

/// A key is the path of an element, from the root on. Attributes are left out.
pub(super) fn xml(text: &str, sieve: &mut Sieve<'_>) -> String {
    fn sift(above: &str, element: roxmltree::Node<'_, '_>, sieve: &mut Sieve<'_>) -> Option<String> {
        let name = element.tag_name().name();
        let key = format!("{above}{name}");
        let inner: String = if element.first_element_child().is_some() {
            let children = element.children().filter(roxmltree::Node::is_element);
            children.filter_map(|child| sift(&format!("{key}."), child, sieve)).collect()
        } else {
            let value = sieve.pass(&key, element.text().unwrap_or_default().trim()).unwrap_or_default();
            value.replace('&', "&amp;").replace('<', "&lt;")
        };
        (above.is_empty() || !inner.is_empty()).then(|| format!("<{name}>{inner}</{name}>\n"))
    }
    let document = roxmltree::Document::parse(text).ok();
    document.and_then(|document| sift("", document.root_element(), sieve)).unwrap_or_default()
}
