//! Small generated trees, the edits between them, and their form on disk. Few distinct lines make many twins.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use fastrand::Rng;

const PLAIN: &str = "100644";
const EXECUTABLE: &str = "100755";
const LINK: &str = "120000";

/// Each path's git mode, and its bytes or target.
pub(super) type TreeListing = BTreeMap<String, (&'static str, Vec<u8>)>;

const PATHS: [&str; 8] = ["a", "b.txt", "with space", "é's", "d", "d/a", "d/e/b.txt", "old/new"];
const LINES: [&str; 14] = [
    "one",
    "two",
    "three",
    "    four",
    "\tfive ",
    "",
    "}",
    "def six():",
    "-- x",
    "++ y",
    "@@ z",
    "```",
    "“é”",
    "cr\r",
];

pub(super) struct Grower {
    pub random: Rng,
    /// No links, modes, binary or empty files, which `diff` cannot show.
    only_text: bool,
    variety: usize,
}

impl Grower {
    pub fn new(seed: u64, only_text: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        Self { variety: random.usize(2..=LINES.len()), random, only_text }
    }

    fn lines(&mut self, count: std::ops::Range<usize>) -> Vec<u8> {
        let count = self.random.usize(count);
        (0..count)
            .flat_map(|_| [LINES[self.random.usize(..self.variety)], "\n"])
            .collect::<String>()
            .into_bytes()
    }

    fn file(&mut self) -> (&'static str, Vec<u8>) {
        match self.random.u8(if self.only_text { 4 } else { 0 }..16) {
            0 => (LINK, PATHS[self.random.usize(..PATHS.len())].into()),
            1 => (EXECUTABLE, self.lines(1..20)),
            2 => (PLAIN, [&b"\0"[..], &self.lines(0..60)].concat()),
            3 => (PLAIN, Vec::new()),
            4 | 5 => (PLAIN, [self.lines(0..20), b"no line end".to_vec()].concat()),
            _ => (PLAIN, self.lines(1..40)),
        }
    }

    /// Puts a file somewhere, in place of whatever is in its way.
    fn plant(&mut self, tree: &mut TreeListing, file: (&'static str, Vec<u8>)) {
        let path = PATHS[self.random.usize(..PATHS.len())];
        if !self.only_text || path != "d" {
            tree.retain(|other, _| {
                !Path::new(other).starts_with(path) && !Path::new(path).starts_with(other)
            });
            tree.insert(path.into(), file);
        }
    }

    pub fn tree(&mut self) -> TreeListing {
        let mut tree = TreeListing::new();
        for _ in 0..self.random.usize(1..4) {
            let file = self.file();
            self.plant(&mut tree, file);
        }
        tree
    }

    /// Replaces a few whole lines. A last line without its line end stays the last.
    fn edit(&mut self, bytes: &mut Vec<u8>) {
        let starts: Vec<_> =
            [0].into_iter().chain(memchr::memchr_iter(b'\n', bytes).map(|at| at + 1)).collect();
        let first = match self.random.u8(..6) {
            0 => 0,
            1 => starts.len() - 1,
            _ => self.random.usize(..starts.len()),
        };
        let last = (first + self.random.usize(..3)).min(starts.len() - 1);
        let new = self.lines(usize::from(self.only_text)..4);
        bytes.splice(starts[first]..starts[last], new);
    }

    pub fn changed(&mut self, tree: &TreeListing, steps: usize) -> TreeListing {
        let mut tree = tree.clone();
        for _ in 0..steps {
            let Some(path) = self.random.choice(tree.keys()).cloned() else { break };
            let (mode, mut bytes) = tree.remove(&path).unwrap();
            match self.random.u8(..16) {
                0 => {}
                1 | 2 => self.plant(&mut tree, (mode, bytes)),
                3..=5 => {
                    let file = if self.random.bool() { self.file() } else { (mode, bytes.clone()) };
                    tree.insert(path, (mode, bytes));
                    self.plant(&mut tree, file);
                }
                6 if !self.only_text && mode != LINK => {
                    tree.insert(path, (if mode == PLAIN { EXECUTABLE } else { PLAIN }, bytes));
                }
                _ if mode == LINK => drop(tree.insert(path, self.file())),
                _ => {
                    self.edit(&mut bytes);
                    tree.insert(path, (mode, bytes));
                }
            }
        }
        tree
    }
}

pub(super) fn write(top: &Path, tree: &TreeListing) {
    let _ = fs::remove_dir_all(top);
    fs::create_dir(top).unwrap();
    for (name, (mode, bytes)) in tree {
        let path = top.join(name);
        if name.contains('/') {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
        }
        if *mode == LINK {
            symlink(str::from_utf8(bytes).unwrap(), path).unwrap();
        } else {
            fs::write(&path, bytes).unwrap();
            if *mode == EXECUTABLE {
                fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
            }
        }
    }
}

pub(super) fn read(top: &Path) -> TreeListing {
    let (mut tree, mut pending) = (TreeListing::new(), vec![top.to_owned()]);
    while let Some(folder) = pending.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let (meta, name) =
                (path.symlink_metadata().unwrap(), path.strip_prefix(top).unwrap().display().to_string());
            if meta.is_dir() {
                pending.push(path);
            } else if meta.is_symlink() {
                tree.insert(name, (LINK, fs::read_link(path).unwrap().into_os_string().into_encoded_bytes()));
            } else {
                let mode = if meta.permissions().mode() & 0o100 == 0 { PLAIN } else { EXECUTABLE };
                tree.insert(name, (mode, fs::read(path).unwrap()));
            }
        }
    }
    tree
}
