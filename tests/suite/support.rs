//! A world for each test: a project, a home with made-up secrets, and a state folder.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub const KEY: &str = "made-up-key-material";
pub const TOKEN: &str = "made-up-token-0123456789";
pub const BACKENDS: [&str; 2] = ["overlay", "copy"];

/// The variable lets a copy of the tests run as another user.
fn located(variable: &str, default: impl Into<PathBuf>) -> PathBuf {
    std::env::var_os(variable).map_or(default.into(), PathBuf::from)
}

pub fn binary() -> PathBuf {
    located("SANDBOX_TEST_BINARY", env!("CARGO_BIN_EXE_sandbox"))
}

pub fn source() -> PathBuf {
    located("SANDBOX_TEST_SOURCE", env!("CARGO_MANIFEST_DIR"))
}

pub fn tools() -> PathBuf {
    located("SANDBOX_TOOLS", source().join("target/tools"))
}

pub struct World {
    dir: tempfile::TempDir,
    pub project: PathBuf,
}

pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
    line: String,
}

/// Each path's mode, bytes or target, and mtime.
pub type Tree = BTreeMap<PathBuf, (u32, Vec<u8>, (i64, i64))>;

impl World {
    pub fn new(files: &[(&str, &str)]) -> Self {
        Self::at("project", files)
    }

    pub fn at(name: &str, files: &[(&str, &str)]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let world = Self { project: dir.path().join(name), dir };
        for folder in [&world.project, &world.path("bin"), &world.path("shared"), &world.path("home/.ssh")] {
            fs::create_dir_all(folder).unwrap();
        }
        symlink(binary(), world.path("bin/sandbox")).unwrap();
        fs::write(world.path("home/.ssh/id_test"), KEY).unwrap();
        fs::write(
            world.path("home/.gitconfig"),
            "[user]\nname = tests\nemail = tests@example.invalid\n[init]\ndefaultBranch = main\n",
        )
        .unwrap();
        files.iter().for_each(|(name, text)| world.write(name, text));
        world
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// A text that starts with `#!` becomes a script. The name is relative to the project.
    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        let path = self.project.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        if text.as_ref().starts_with(b"#!") {
            // Written by a child, since a file that one of our threads has open cannot be run.
            let mut cat = Command::new("sh")
                .args(["-c", "cat >\"$0\" && chmod +x \"$0\""])
                .arg(path)
                .stdin(Stdio::piped())
                .spawn()
                .unwrap();
            cat.stdin.take().unwrap().write_all(text.as_ref()).unwrap();
            assert!(cat.wait().unwrap().success());
        } else {
            fs::write(path, text).unwrap();
        }
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.project.join(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub fn records(&self, name: &str) -> Vec<Value> {
        self.read(name).lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.project.join(name).symlink_metadata().is_ok()
    }

    /// `$W` is the world, and `$SHARED` a folder to grant with `--write`.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new("bash");
        let rustup = std::env::var_os("RUSTUP_HOME")
            .map(PathBuf::from)
            .or(std::env::home_dir().map(|home| home.join(".rustup")));
        let path = format!(
            "{}:/usr/local/bin:/usr/bin:/bin:{}",
            self.path("bin").display(),
            std::env::var("PATH").unwrap()
        );
        command
            .args(["-o", "pipefail", "-c", line])
            .current_dir(&self.project)
            .env_clear()
            .stdin(Stdio::null());
        command.envs([
            ("HOME", self.path("home")),
            ("SANDBOX_STATE_DIR", self.path("state")),
            ("W", self.path("")),
            ("SHARED", self.path("shared")),
        ]);
        command
            .envs([("SOURCE", source()), ("TOOLS", tools())])
            .envs(rustup.map(|home| ("RUSTUP_HOME", home)));
        command.envs([("PATH", &*path), ("LANG", "C.UTF-8"), ("MADE_UP_TOKEN", TOKEN)]);
        command
    }

    pub fn sh(&self, line: &str) -> Ran {
        Ran::of(self.spawn(line), line)
    }

    /// Runs a line that has to succeed, and gives its output.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.sh(line).exits(0).out
    }

    pub fn spawn(&self, line: &str) -> Child {
        self.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// Runs `line`, one of whose commands is `$PAUSE`, and does `meanwhile` on the host at that point.
    pub fn during(&self, line: &str, meanwhile: impl FnOnce(&Child)) -> Ran {
        let _ = ["paused", "resume"].map(|name| fs::remove_file(self.path("shared").join(name)));
        let pause = "touch $SHARED/paused; for i in \\$(seq 3000); do [ -e $SHARED/resume ] && break; sleep 0.01; done";
        let child = self.spawn(&format!("PAUSE=\"{pause}\"; {line}"));
        until("the pause", || self.path("shared/paused").exists());
        meanwhile(&child);
        fs::write(self.path("shared/resume"), "").unwrap();
        Ran::of(child, line)
    }

    pub fn git(self) -> Self {
        self.ok("git init -q && git add -A && git commit -qm base --allow-empty");
        self
    }

    pub fn tree(&self) -> Tree {
        tree(&self.project)
    }

    /// Runs `work`, and sees that the project keeps its bytes, modes and mtimes.
    #[track_caller]
    pub fn untouched<T>(&self, work: impl FnOnce() -> T) -> T {
        let before = self.tree();
        let result = work();
        assert_eq!(before, self.tree(), "the project changed");
        result
    }

    /// Writes `deny`, which runs a command with these system calls failing, as a container does.
    pub fn denying(self, calls: &[libc::c_long]) -> Self {
        let script = format!(
            "#!/usr/bin/python3\nimport ctypes, os, struct, sys\n\
             ops = [(0x20, 0, 0, 0)] + [op for n in {calls:?} for op in [(0x15, 0, 1, n), (6, 0, 0, 0x50001)]] + [(6, 0, 0, 0x7fff0000)]\n\
             code = ctypes.create_string_buffer(b''.join(struct.pack('HBBI', *op) for op in ops))\n\
             libc = ctypes.CDLL(None)\n\
             assert libc.prctl(38, 1, 0, 0, 0) == 0 == libc.prctl(22, 2, struct.pack('HP', len(ops), ctypes.addressof(code)))\n\
             os.execvp(sys.argv[1], sys.argv[1:])\n"
        );
        self.write(self.path("bin/deny").to_str().unwrap(), script);
        self
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let _ = Command::new("sh")
            .args(["-c", "chmod -R u+rwx \"$0\"; rm -rf \"$0\""])
            .arg(self.dir.path())
            .stderr(Stdio::null())
            .status();
    }
}

/// All but `.git`, the top folder included.
pub fn tree(top: &Path) -> Tree {
    let (mut tree, mut pending) = (Tree::new(), vec![top.to_owned()]);
    while let Some(path) = pending.pop() {
        let meta = path.symlink_metadata().unwrap();
        let link = || fs::read_link(&path).unwrap().into_os_string().into_encoded_bytes();
        let bytes = if meta.is_symlink() {
            link()
        } else if meta.is_file() {
            fs::read(&path).unwrap()
        } else {
            Vec::new()
        };
        if meta.is_dir() {
            pending.extend(
                fs::read_dir(&path)
                    .unwrap()
                    .map(|entry| entry.unwrap().path())
                    .filter(|path| !path.ends_with(".git")),
            );
        }
        tree.insert(
            path.strip_prefix(top).unwrap().to_owned(),
            (meta.mode(), bytes, (meta.mtime(), meta.mtime_nsec())),
        );
    }
    tree
}

/// Without times.
pub fn content(tree: Tree) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    tree.into_iter().map(|(path, (mode, bytes, _))| (path, (mode, bytes))).collect()
}

impl Ran {
    pub fn of(child: Child, line: &str) -> Self {
        use std::os::unix::process::ExitStatusExt;
        let output = child.wait_with_output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self {
            code: output.status.code().or(output.status.signal().map(|signal| 128 + signal)).unwrap(),
            out,
            err,
            line: line.into(),
        }
    }

    #[track_caller]
    fn require(self, holds: bool, what: String) -> Self {
        assert!(holds, "expected {what}\n$ {}\nexit {}\n{}\n{}", self.line, self.code, self.out, self.err);
        self
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        let holds = self.code == code;
        self.require(holds, format!("exit {code}"))
    }

    #[track_caller]
    pub fn fails(self) -> Self {
        let holds = self.code != 0;
        self.require(holds, "a failure".into())
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let holds = self.out.contains(text) || self.err.contains(text);
        self.require(holds, format!("{text:?}"))
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        let holds = !self.out.contains(text) && !self.err.contains(text);
        self.require(holds, format!("no {text:?}"))
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out)
            .unwrap_or_else(|error| panic!("{error}\n$ {}\n{}\n{}", self.line, self.out, self.err))
    }

    /// Sees that the JSON on standard output has this value at this pointer.
    #[track_caller]
    pub fn has(self, pointer: &str, value: impl Into<Value>) -> Self {
        let value = value.into();
        let holds = self.json().pointer(pointer) == Some(&value);
        self.require(holds, format!("{pointer} = {value}"))
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A command that sleeps, and that no other test runs.
pub fn sleeper() -> String {
    format!("sleep 100.{}", fastrand::u32(1_000_000..))
}

pub fn is_running(command: &str) -> bool {
    let wanted = command.replace(' ', "\0") + "\0";
    fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .any(|entry| fs::read(entry.path().join("cmdline")).is_ok_and(|line| line == wanted.as_bytes()))
}

pub fn signal(child: &Child, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_child(child), signal).unwrap();
}

/// An HTTP server on loopback that gives `body` to a bounded number of requests. Gives its port.
pub fn serve(body: impl Into<Vec<u8>>) -> u16 {
    let (listener, body) = (TcpListener::bind("127.0.0.1:0").unwrap(), body.into());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().take(100).flatten() {
            let _ = client.read(&mut [0; 4096]);
            let _ = client.write_all(
                &[format!("HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n", body.len()).as_bytes(), &body]
                    .concat(),
            );
        }
    });
    port
}

pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', "'\\''"))
}

/// A proposal that writes these files.
pub fn writes(files: &[(&str, &str)]) -> String {
    let edits: Vec<_> = files
        .iter()
        .map(|(path, content)| serde_json::json!({"op": "write_file", "path": path, "content": content}))
        .collect();
    format!("--proposal <(printf %s {})", quote(&serde_json::json!({"edits": edits}).to_string()))
}

/// A shell line that starts the MCP server with these flags, and prints its answer to one call.
pub fn mcp_call(flags: &str, call: &serde_json::Value) -> String {
    use serde_json::json;
    let opening = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    let requests = [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": opening}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call}),
    ];
    let requests = requests.map(|request| quote(&request.to_string())).join(" ");
    format!(
        "coproc sandbox mcp {flags}; printf '%s\\n' {requests} >&${{COPROC[1]}}; grep -m 1 '\"id\":2' <&${{COPROC[0]}}"
    )
}
