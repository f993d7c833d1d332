"""Takes one preset's real program through a loop and a day's session, against the scripted model. `scripts/test-agents` starts it."""

import json
import os
import socket
import ssl
import subprocess
import sys
import time
from pathlib import Path

from model import USED_IN, USED_OUT, Model

KEY = "made-up-key-for-a-scripted-model"
HOME, PROJECT = Path.home(), Path.home() / "project"
TEST = "grep -q right value || { echo the value is off; exit 1; }"
# What each program shows once it takes a prompt.
READY = {"claude-code": "bypass permissions", "codex": "scripted", "gemini": "Type your message", "opencode": "ctrl+p", "aider": "\n>"}


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def run(*words, code=0):
    done = subprocess.run(words, cwd=PROJECT, text=True, capture_output=True, stdin=subprocess.DEVNULL, timeout=200, check=False)
    assert code is None or done.returncode == code, f"{words}: {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def tmux(*words):
    return run("tmux", "-u", "-f", "/dev/null", "-S", str(HOME / "tmux"), *words, code=None)


def until(what, holds):
    deadline = time.monotonic() + 90
    while not holds():
        assert time.monotonic() < deadline, f"waited in vain for {what}:\n{tmux('capture-pane', '-p')}\n{run('sandbox', 'list')}"
        time.sleep(0.2)


def stands(**wanted):
    until(wanted, lambda: json.loads(run("sandbox", "list", "--json"))["scratches"][0].items() >= wanted.items())


def set_up(preset):
    """Turns off all that a program asks other hosts for. Gives the model, and the variables that its profile does not pass."""
    if preset == "codex":
        return set_up_codex(), []
    model = Model()
    url, passed = f"http://127.0.0.1:{model.server_port}", {}
    if preset == "claude-code":
        os.environ.update(ANTHROPIC_BASE_URL=url, ANTHROPIC_AUTH_TOKEN=KEY)
        put(HOME / ".claude.json", {"hasCompletedOnboarding": True, "officialMarketplaceAutoInstallAttempted": True})
        quiet = ["DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY", "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL"]
        put(HOME / ".claude/settings.json", {"env": dict.fromkeys(quiet, "1")})
    elif preset == "gemini":
        os.environ.update(GOOGLE_GEMINI_BASE_URL=url, GEMINI_API_KEY=KEY)
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "model": {"name": "gemini-2.5-pro"},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "tools": {"useRipgrep": False},
        }
        put(HOME / ".gemini/settings.json", settings)
    elif preset == "opencode":
        os.environ["ANTHROPIC_BASE_URL"] = url + "/v1"
        passed = {f"OPENCODE_DISABLE_{what}": "1" for what in ("MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")} | {
            "ANTHROPIC_API_KEY": KEY
        }
        folder = HOME / ".config/opencode"
        provider = {"anthropic": {"models": {"scripted": {}}}}
        put(
            folder / "opencode.json",
            {"model": "anthropic/scripted", "enabled_providers": ["anthropic"], "provider": provider, "share": "disabled"},
        )
        # It then takes the package for plugins as installed.
        put(folder / "package-lock.json", {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}})
        (folder / "node_modules").mkdir()
    else:
        os.environ["OPENAI_API_BASE"] = url + "/v1"
        passed = {"OPENAI_API_KEY": KEY, "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        put(HOME / ".aider.conf.yml", "model: openai/scripted\nedit-format: whole\ndetect-urls: false\nfile: [value, tests/test.sh]\n")
        for name in (".aider.model.metadata.json", ".aider/caches/model_prices_and_context_window.json"):
            put(HOME / name, {"openai/scripted": {"max_input_tokens": 100_000, "litellm_provider": "openai", "mode": "chat"}})
    os.environ.update(passed)
    return model, list(passed)


def set_up_codex():
    """Only a policy of the system's keeps it from fetching tips, and under that it speaks nothing but HTTPS."""
    put(
        Path("/etc/codex/requirements.toml"),
        '[application.network]\nenabled = true\ndomains = { localhost = "allow", "127.0.0.1" = "allow" }\n',
    )
    new = "openssl req -x509 -newkey rsa:2048 -nodes -days 1"
    signed = "-CA ca.pem -CAkey ca.key -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"
    run("sh", "-ec", f"cd; {new} -subj /CN=ca -out ca.pem -keyout ca.key; {new} -subj /CN=localhost -out own.pem -keyout own.key {signed}")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(HOME / "own.pem", HOME / "own.key")
    model = Model(tls)
    url = f"https://localhost:{model.server_port}/v1"
    os.environ.update(OPENAI_BASE_URL=url, OPENAI_API_KEY=KEY, SSL_CERT_FILE=str(HOME / "ca.pem"))
    off = "".join(f"{key} = false\n" for key in ("analytics.enabled", "feedback.enabled", "features.plugins", "features.apps"))
    provider = f'model_providers.own = {{ name = "own", base_url = "{url}", env_key = "OPENAI_API_KEY" }}'
    put(HOME / ".codex/config.toml", f'model = "scripted"\nmodel_provider = "own"\notel.metrics_exporter = "none"\n{off}{provider}\n')
    put(HOME / ".codex/app-server-daemon/settings.json", {"remoteControlEnabled": False, "updater": {"autoUpdateEnabled": False}})
    return model


def keys_in_the_fence():
    environments = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        try:
            environments.append(path.read_bytes())
        except OSError:
            continue
    inside = [KEY.encode() in variables for variables in environments if b"SANDBOX_AGENT_CHANNEL=" in variables]
    assert inside, "no process of the agent was found"
    return any(inside)


def loop(preset, model, names):
    model.turns = [{"value": "right"}]
    flags = [word for name in names for word in ("--fixer-env", name)]
    ledger = json.loads(run("sandbox", "loop", "--json", "--runner", preset, *flags, "--max-attempts", "2", "--out", "../ledger"))
    records = [json.loads(line) for line in (HOME / "ledger/journal.jsonl").read_text().splitlines()]
    tokens = sum(record.get("tokens") or 0 for record in records)
    assert ledger["final"] == "passed" and tokens >= len(model.requests) * (USED_IN + USED_OUT), (ledger, tokens, len(model.requests))
    assert "the value is off" in model.requests[0]
    run("sandbox", "discard", "--all")


def session(preset, model, names):
    def start(*words):
        model.requests.clear()
        run("sandbox", "agent", "--detach", "--scratch", "day", *words)
        tmux("new-session", "-d", "-x", "120", "-y", "40", "sandbox attach day")

    def has_heard(words):
        until(words, lambda: model.requests and words in model.requests[-1])

    def ask(prompt):
        time.sleep(2)
        tmux("send-keys", "-l", prompt)
        # An Enter that comes at once is taken for a part of a paste.
        time.sleep(1)
        tmux("send-keys", "Enter")

    # A red is sent back, and then a hold, once.
    model.turns = [{"value": "nearly"}, {"tests/test.sh": "true"}]
    start(preset, *[word for name in names for word in ("--env", name)])
    until("the prompt", lambda: READY[preset] in tmux("capture-pane", "-p"))
    assert keys_in_the_fence() == (preset == "codex"), "only a provider in Codex's own settings keeps its key inside"
    ask("Mend the first value.")
    has_heard("held until the user says yes")
    assert "the value is off" in model.requests[-1]
    stands(activity="waiting", verdict="held")

    # A comment comes through the stop hook.
    run("sandbox", "tell", "day", "a remark while it runs")
    model.turns = [{"value": "closer"}]
    ask("Go on.")
    stands(activity="working")
    has_heard("a remark while it runs")
    stands(activity="waiting")

    # The next start has the conversation, and a comment as its prompt.
    run("sandbox", "stop", "day")
    tmux("kill-server")
    run("sandbox", "tell", "day", "a remark for later")
    model.turns = [{"value": "right", "tests/test.sh": TEST}]
    start()
    has_heard("a remark for later")
    assert "Mend the first value." in model.requests[-1]
    stands(activity="waiting", verdict="green", refused_hosts=[], pinned=None)
    run("sandbox", "stop", "day")
    run("sandbox", "commit", "day")
    assert (PROJECT / "value").read_text() == "right\n"


def main(preset):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "this needs a network with nothing but loopback"
    put(PROJECT / "sandbox.toml", '[[check]]\nname = "test"\nrun = "sleep 1; sh tests/test.sh"\n')
    put(PROJECT / "tests/test.sh", TEST + "\n")
    put(PROJECT / "value", "wrong\n")
    put(HOME / ".gitconfig", "[user]\nname = tests\nemail = tests@example.invalid\n")
    run("sh", "-c", "git init -q && git add -A && git commit -qm base")
    model, names = set_up(preset)
    # Whatever else it asks for, and the fence allows, would come here.
    catcher = Model()
    os.environ.update(ALL_PROXY=f"http://127.0.0.1:{catcher.server_port}", NO_PROXY="localhost,127.0.0.1")
    loop(preset, model, names)
    session(preset, model, names)
    assert model.keys == {KEY} and not catcher.strays, (model.keys, catcher.strays)
    print(f"{preset}: passed")


if __name__ == "__main__":
    main(sys.argv[1])
