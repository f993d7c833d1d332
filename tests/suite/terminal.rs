//! What a person at a terminal sees. A Python script plays the terminal.

use crate::support::*;

/// Runs a line on a terminal. Each step waits for a text, then types or resizes.
pub fn on_terminal(world: &World, line: &str, steps: &[(&str, &str)]) -> Ran {
    let script = "import fcntl, json, os, pty, signal, struct, sys, termios\n\
        signal.alarm(60)\n\
        pid, fd = pty.fork()\n\
        if pid == 0: os.execvp('bash', ['bash', '-c', 'stty rows 30 cols 100; ' + sys.argv[1]])\n\
        seen, start = b'', 0\n\
        for wanted, keys in json.loads(sys.argv[2]):\n\
        \x20   while wanted.encode() not in seen[start:]: seen += os.read(fd, 4096)\n\
        \x20   start = seen.index(wanted.encode(), start) + len(wanted)\n\
        \x20   fcntl.ioctl(fd, termios.TIOCSWINSZ, struct.pack('4H', 40, 120, 0, 0)) if keys == 'RESIZE' else os.write(fd, keys.encode())\n\
        try:\n\
        \x20   while True: seen += os.read(fd, 4096)\n\
        except OSError: sys.stdout.buffer.write(seen)\n\
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))";
    world.sh(&format!(
        "TERM=xterm python3 -c {} {} {}",
        quote(script),
        quote(line),
        quote(&serde_json::json!(steps).to_string())
    ))
}

/// A shell line in a tmux of its own, at 80 by 24. Afterwards its pane shows `exit CODE`, and whether the modes are as before.
pub struct Pane<'a>(&'a World, String);

impl<'a> Pane<'a> {
    pub fn open(world: &'a World, line: &str) -> Self {
        let pane = Self(world, format!("tmux -u -f /dev/null -S $W/tmux-{}", fastrand::u32(..)));
        let line = format!(
            "before=$(stty -g); {line}; echo exit $? $(test $(stty -g) = $before && echo whole); sleep 120"
        );
        world.ok(&format!("{} new-session -d -x 80 -y 24 bash -c {}", pane.1, quote(&line)));
        pane
    }

    pub fn tmux(&self, words: &str) -> String {
        self.0.ok(&format!("{} {words}", self.1))
    }

    pub fn keys(&self, keys: &str) -> &Self {
        self.tmux(&format!("send-keys {keys}"));
        self
    }

    /// Waits until the screen shows this, and gives the screen.
    #[track_caller]
    pub fn sees(&self, text: &str) -> String {
        let start = std::time::Instant::now();
        loop {
            let screen = self.tmux("capture-pane -p");
            if screen.contains(text) {
                return screen;
            }
            assert!(start.elapsed().as_secs() < 60, "the screen never showed {text:?}:\n{screen}");
            std::thread::sleep(std::time::Duration::from_millis(30));
        }
    }
}

impl Drop for Pane<'_> {
    fn drop(&mut self) {
        self.0.sh(&format!("{} kill-server", self.1));
    }
}

#[test]
fn a_command_cannot_write_the_clipboard_and_keeps_its_colours() {
    let print = r"printf '\033[31mred\033[0m\033]52;c;aGk=\a\n'";
    let world = World::new(&[]);
    on_terminal(&world, print, &[]).says("]52;");
    on_terminal(&world, &format!("sandbox run -- {print}"), &[]).says("\x1b[31mred").never_says("]52;");
}

#[test]
fn ctrl_z_suspends_an_agent_and_its_shells_prompt_names_the_scratch() {
    let world = World::new(&[]);
    let pane = Pane::open(&world, "PS1='host>' bash --norc");
    pane.keys("'sandbox agent --check true --scratch s -- sh -c \"echo ready; read word; echo got \\$word; bash\"' Enter").sees("\nready");
    pane.keys("C-z").sees("Stopped");
    pane.keys("fg Enter").sees("bash\"\n\n");
    pane.keys("it Enter").sees("got it\n(s) ");
}

#[test]
fn an_interactive_shell_has_job_control_and_the_window_size() {
    let steps = [
        ("ready>", "stty size\n"),
        ("30 100", "RESIZE"),
        ("ready>", "until stty size | grep '40 1.0'; do :; done\n"),
        ("40 120", "sh -c 'echo $((6*7)); exec sleep 50'\n"),
        ("42", "\x1a"),
        ("Stopped", "exit 3\nexit 3\n"),
    ];
    let line = "before=$(stty -g); sandbox run --env PS1='ready>' -- bash --norc -i; code=$?; test $(stty -g) = $before && exit $code";
    on_terminal(&World::new(&[]), line, &steps).exits(3);
}

#[test]
fn a_long_paste_reaches_a_busy_command_whole() {
    let paste = "x".repeat(100_000) + "\n";
    let line = "sandbox run -- sh -c 'stty raw -echo; echo ready; sleep 0.5; head -n 1 | wc -c'";
    on_terminal(&World::new(&[]), line, &[("ready", &paste)]).exits(0).says("100001");
}

#[test]
fn a_command_never_holds_the_outer_terminal() {
    let world = World::new(&[(
        "t.py",
        "import fcntl, termios\ntry: fcntl.ioctl(0, termios.TIOCSTI, b'x')\nexcept OSError as error: print('errno', error.errno)",
    )]);
    // A kernel that has dropped this call says so in another way than the fence does.
    on_terminal(&world, "python3 t.py", &[]).exits(0).never_says("errno 1\r");
    on_terminal(&world, "sandbox run -- python3 t.py", &[]).exits(0).says("errno 1\r");
    let devices =
        on_terminal(&world, "stat -Lc %d:%i /dev/stdin; sandbox run -- stat -Lc %d:%i /dev/stdin", &[])
            .exits(0)
            .out;
    assert!(matches!(devices.lines().collect::<Vec<_>>()[..], [outer, inner] if outer != inner), "{devices}");
    on_terminal(&world, "sh -c ': </dev/tty' && ! sandbox apply --check ': </dev/tty' -- true", &[]).exits(0);
}

#[test]
fn a_terminal_gets_progress_and_colour_unless_no_color_is_set() {
    let (world, line) = (World::new(&[]), "sandbox apply --check 'sleep 1' -- true");
    on_terminal(&world, line, &[]).says("running check").says("\x1b[32mpass");
    on_terminal(&world, &format!("NO_COLOR=1 {line}"), &[]).never_says("\x1b[32m");
    world.sh(line).never_says("\x1b").never_says("running");
    on_terminal(&world, "sandbox loop --json --tests false --fix-hook true", &[])
        .says("attempt 2/3: recover: the fixer made no change (59m");
}
