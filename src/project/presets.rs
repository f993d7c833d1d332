//! Agent programs as data: how to start each, what it needs, and how its stop hook is set. `presets.toml` explains the
//! keys. Pure.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::support::error::{Error, Result};
use crate::support::host::Host;
use crate::support::{document, text};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Preset {
    pub program: String,
    command: String,
    interactive: String,
    resume: String,
    prompt: String,
    /// A file that its command line puts in place.
    plugin: String,
    pub home: Vec<String>,
    pub history: Option<String>,
    pub tokens: Vec<String>,
    pub errors: Vec<String>,
    pub waits: Option<String>,
    base_urls: Vec<String>,
    extra_hosts: Vec<String>,
    pub ignore: Vec<String>,
    pub hook: Option<StopHook>,
}

/// Each agent that has one takes the same two answers, as JSON on standard output with the exit code 0:
/// `{"decision": "block", "reason": …}` sends it back to work, and `{"systemMessage": …}` lets it stop.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StopHook {
    /// The `hook_event_name` on standard input.
    pub event: String,
    /// The project's settings file.
    pub file: String,
    /// The JSON to merge into it.
    pub settings: String,
    /// The further events that tell `sandbox agent` what it does, as JSON.
    #[serde(default)]
    activity: String,
}

/// How an agent starts on a terminal.
#[derive(Clone, Copy)]
pub(crate) struct Start {
    /// It goes on with its last conversation.
    pub resume: bool,
    /// Its first prompt is in the file of comments.
    pub has_comments: bool,
}

/// The `HOST:PORT` of a URL.
fn address(url: &str) -> Option<String> {
    let (scheme, rest) = url.trim().split_once("://")?;
    let host = rest.split(['/', '?', '#']).next()?.rsplit('@').next().filter(|host| !host.is_empty())?;
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    Some(match (has_port, scheme) {
        (true, _) => host.into(),
        (_, "http") => format!("{host}:80"),
        _ => format!("{host}:443"),
    })
}

impl Preset {
    pub fn all() -> Result<BTreeMap<String, Self>> {
        document::toml("the presets", include_str!("presets.toml"))
    }

    pub fn named(name: &str) -> Result<Self> {
        let mut all = Self::all()?;
        let hint = format!("name one of {}", text::some(all.keys()));
        all.remove(name).ok_or_else(|| Error::usage(format_args!("there is no preset `{name}`"), hint))
    }

    /// The stop hook of the preset of this name.
    pub fn stop_hook(name: &str) -> Result<StopHook> {
        let all = Self::all()?;
        let hooked = all.iter().filter(|(_, preset)| preset.hook.is_some()).map(|(name, _)| name);
        let hint = format!("name one of {}", text::some(hooked));
        Self::named(name)?.hook.ok_or_else(|| Error::usage(format_args!("{name} has no stop hook"), hint))
    }

    /// The shell line for one unattended run. `model_flag` is `--model NAME`, or empty.
    pub fn unattended(&self, model_flag: &str) -> String {
        self.command.replace("{model}", model_flag)
    }

    /// The shell line for a terminal, with the user's own arguments at its end.
    pub fn interactive(&self, start: Start, args: &[String]) -> String {
        let settings =
            self.hook.as_ref().map_or(self.plugin.clone(), |hook| match hook.settings.strip_suffix("}}") {
                Some(open) if !hook.activity.is_empty() => format!("{open},{}}}}}", hook.activity),
                _ => hook.settings.clone(),
            });
        let line = self.interactive.replace("{resume}", if start.resume { &self.resume } else { "" });
        let prompt = if start.has_comments { format!(" {}", self.prompt) } else { String::new() };
        let args: String = args.iter().map(|arg| format!(" {}", text::quote(arg))).collect();
        format!("settings={}; {line}{prompt}{args}", text::quote(&settings))
    }

    /// Where the user's environment sends it for its model.
    pub fn own_hosts(&self, host: &Host) -> Vec<String> {
        self.base_urls.iter().filter_map(|name| address(host.var(name)?.to_str()?)).collect()
    }

    /// Whether it works as well without this `HOST:PORT`.
    pub fn does_without(&self, address: &str) -> bool {
        let host = format!(".{}", address.split(':').next().unwrap_or_default());
        self.extra_hosts.iter().any(|domain| host.ends_with(&format!(".{domain}")))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;
    use std::process::Command;

    use serde_json::Value;

    use super::*;

    #[test]
    fn a_base_url_names_one_host_and_port() {
        for (url, expected) in [
            ("https://gateway.invalid/v1", Some("gateway.invalid:443")),
            ("http://name:word@gateway.invalid?a=b", Some("gateway.invalid:80")),
            ("http://[::1]:4000/", Some("[::1]:4000")),
            ("https://[::1]", Some("[::1]:443")),
            ("gateway.invalid", None),
            ("", None),
        ] {
            assert_eq!(address(url).as_deref(), expected, "{url}");
        }
    }

    #[test]
    fn only_a_listed_domain_and_what_lies_below_it_can_be_done_without() {
        let preset = Preset::named("claude-code").unwrap();
        assert!(preset.does_without("sentry.io:443") && preset.does_without("o1.ingest.sentry.io:443"));
        assert!(!preset.does_without("notsentry.io:443") && !preset.does_without("api.anthropic.com:443"));
    }

    /// `echo` stands in for each agent.
    #[test]
    fn each_interactive_line_resumes_passes_arguments_and_wires_its_hook() {
        for (name, preset) in Preset::all().unwrap() {
            let home = tempfile::tempdir().unwrap();
            for program in [&preset.program, "git"] {
                symlink("/bin/echo", home.path().join(program)).unwrap();
            }
            let output = Command::new("/bin/sh")
                .args([
                    "-c",
                    &preset.interactive(Start { resume: true, has_comments: false }, &["it's $mine".into()]),
                ])
                .env_clear()
                .env("HOME", home.path())
                .env("PATH", format!("{}:/usr/bin:/bin", home.path().display()))
                .current_dir(home.path())
                .output()
                .unwrap();
            let said = String::from_utf8(output.stdout).unwrap();
            assert!(said.contains(&preset.resume) && said.ends_with(" it's $mine\n"), "{name}: {said}");
            let Some(hook) = preset.hook else { continue };
            let extension = home.path().join(".gemini/extensions/sandbox/hooks/hooks.json");
            let wired = std::fs::read_to_string(extension).unwrap_or(said);
            let settings = match wired.split_once("-c hooks.") {
                Some((_, flags)) => toml::from_str(&format!(
                    "hooks.{}",
                    flags.split(" it's").next().unwrap().replace(" -c ", "\n")
                ))
                .unwrap(),
                None => serde_json::from_str::<Value>(
                    &wired[wired.find('{').unwrap()..=wired.rfind('}').unwrap()],
                )
                .unwrap(),
            };
            let event = &settings["hooks"][&hook.event];
            assert_eq!(*event, serde_json::from_str::<Value>(&hook.settings).unwrap()["hooks"][&hook.event]);
            assert_eq!(event[0]["hooks"][0]["command"], format!("sandbox hook {name}"));
            assert!(settings["hooks"].to_string().contains("sandbox activity working"), "{name}");
        }
    }
}
