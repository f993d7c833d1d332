//! Random changes to small projects, whose rules may be sloppy and whose outputs stale: the warm verdict is that of a clean build.
//!
//! The suite tries a sample. `scripts/warm-or-clean` sets `WARM_HISTORIES` and `WARM_SEED` for a long run.

use fastrand::Rng;

use crate::support::*;

/// A program that is made of the parts `a`, `b` and `c`. Its check passes while `a` is there and no part holds 0.
struct Kind {
    files: &'static [(&'static str, &'static str)],
    /// With `NAME` for the part's name.
    path: &'static str,
    /// With `N` for its digit.
    text: &'static str,
    check: &'static str,
    /// The steps of the quick sample.
    steps: usize,
}

const MAKE: Kind = Kind {
    files: &[
        (
            "Makefile",
            "test: prog\n\t./prog\nprog: $(patsubst %.c,%.o,$(wildcard *.c))\n\tcc -o $@ $^\n\
             %.o: %.c\n\tcc -c -DPART=$* $<\n",
        ),
        (".gitignore", "*.o\nprog\n"),
        ("main.c", "extern int a; int failed; int main(void) { return failed || !a; }"),
    ],
    path: "NAME.c",
    text: "extern int failed; int PART = N; __attribute__((constructor)) static void look(void) { failed |= !N; }",
    check: "make",
    steps: 6,
};

/// Its makefile names each object, so one whose source is deleted has no rule and passes for current.
const LISTED: Kind = Kind {
    files: &[
        (
            "Makefile",
            "test: prog\n\t./prog\nprog: target/main.o target/a.o target/b.o target/c.o\n\tcc -o $@ $^\n\
             target/%.o: %.c\n\tmkdir -p target; cc -c -DPART=$* -o $@ $<\n",
        ),
        (".gitignore", "target\nprog\n"),
        MAKE.files[2],
    ],
    steps: 4,
    ..MAKE
};

/// Its parts are headers, which no rule names.
const SLOPPY: Kind = Kind {
    files: &[
        ("Makefile", "test: prog\n\t./prog\nprog: main.o\n\tcc -o $@ $^\n"),
        MAKE.files[1],
        ("main.c", "int main(void) {\n#include \"a.h\"\n#include \"b.h\"\n#include \"c.h\"\n}"),
    ],
    path: "NAME.h",
    text: "if (!N) return 1;",
    steps: 4,
    ..MAKE
};

/// What it has generated from a part outlives that, under another name.
const GENERATOR: Kind = Kind {
    files: &[
        (
            "Makefile",
            "test: $(patsubst src/%.in,target/%.sh,$(wildcard src/*.in))\n\tcat target/a.sh target/*.sh >prog && sh -e prog\n\
             target/%.sh: src/%.in\n\tmkdir -p target; cp $< $@\n",
        ),
        LISTED.files[1],
        ("src/keep", ""),
    ],
    path: "src/NAME.in",
    text: "test N != 0",
    steps: 4,
    ..MAKE
};

const CARGO: Kind = Kind {
    files: &[
        ("Cargo.toml", "[package]\nname = 'parts'\nedition = '2021'\n[profile.dev]\ndebug = false"),
        (".gitignore", "target\n"),
        ("src/lib.rs", "mod a; mod b; mod c;"),
    ],
    path: "src/NAME.rs",
    text: "const _: () = assert!(N > 0);",
    check: "cargo check -q --offline",
    steps: 4,
};

const PYTHON: Kind = Kind {
    files: &[("main.py", "import a, glob\nassert all(__import__(f[0]).x for f in glob.glob('?.py'))")],
    path: "NAME.py",
    text: "x = N",
    check: "python3 -S main.py",
    steps: 5,
};

impl Kind {
    fn part(&self, name: &str) -> String {
        self.path.replace("NAME", name)
    }

    fn holding(&self, digit: u8) -> String {
        quote(&self.text.replace('N', &digit.to_string()))
    }

    /// A shell line that changes the source. It always succeeds.
    fn edit(&self, random: &mut Rng) -> String {
        let [one, other] = [(); 2].map(|()| self.part(random.choice(["a", "b", "c"]).unwrap()));
        let (digit, up) = (random.u8(0..3), if self.path.contains('/') { "../" } else { "" });
        let write = format!("rm -f {one}; echo {} >{one}", self.holding(digit));
        match random.u8(0..7) {
            0 => format!("rm -f {one}"),
            1 => format!("mv {one} {other} || true"),
            2 => format!("ln -sf {up}spare{digit} {one}"),
            3 => format!("{write}; touch -d 2001-01-01 {one}"),
            4 => format!("echo {} >README", random.u32(..)),
            _ => write,
        }
    }

    fn world(&self) -> World {
        let world = World::new(self.files).git();
        let parts = ["a", "b", "c"].map(|name| format!("echo {} >{}", self.holding(1), self.part(name)));
        let spares = [0, 1, 2].map(|digit| format!("echo {} >spare{digit}", self.holding(digit)));
        world.ok(&format!(
            "{}; touch -d 2001-01-01 spare?; {}",
            [parts, spares].concat().join("; "),
            self.check
        ));
        world
    }

    /// Whether a build without any outputs passes after this edit.
    fn passes_clean(&self, world: &World, edit: &str) -> bool {
        let clean = "rm -rf ../twin; cp -a . ../twin; cd ../twin; rm -rf *.o prog target __pycache__";
        world.sh(&format!("{clean}; {edit}; {}", self.check)).code == 0
    }

    /// Gives how many verdicts were green and red.
    fn try_history(&self, seed: u64, steps: usize) -> [usize; 2] {
        let (world, mut random, mut counts) = (self.world(), Rng::with_seed(seed), [0, 0]);
        let mut history = format!("seed {seed}");
        for _ in 0..steps {
            let backend = random.choice(BACKENDS).unwrap();
            let edit = self.edit(&mut random);
            let expected = self.passes_clean(&world, &edit);
            let apply =
                format!("sandbox apply --backend {backend} --allow-edit '*' --check {}", quote(self.check));
            let commit = format!("sandbox commit --backend {backend} s || sandbox discard s");
            let line = match random.bool() {
                true => format!("{apply} --commit -- sh -c {}", quote(&edit)),
                false => format!(
                    "sandbox discard s; {apply} --scratch s -- sh -c {} && {{ {commit}; true; }}",
                    quote(&edit)
                ),
            };
            let ran = world.sh(&line);
            history += &format!("\n{line}: {}", ran.code);
            assert_eq!(ran.code, i32::from(!expected), "{history}\n{}\n{}", ran.out, ran.err);
            counts[usize::from(!expected)] += 1;
            history += &format!("\n{}", self.disturb(&world, &mut random));
        }
        counts
    }

    /// Does what a user might between two verdicts, and gives that line.
    fn disturb(&self, world: &World, random: &mut Rng) -> String {
        let clean = "rm -rf *.o prog target __pycache__";
        let line = match random.u8(0..7) {
            0 => "sandbox undo".into(),
            1 => self.edit(random),
            2 => format!("{}; find *.o prog target -exec touch -d '+1 hour' {{}} +", self.check),
            3 | 4 => self.check.into(),
            5 => clean.into(),
            _ => "true".into(),
        };
        world.sh(&line);
        line
    }

    /// It goes on until it has seen both verdicts, since either alone would show too little.
    fn try_histories(&self) {
        let asked = |name| std::env::var(name).ok().map(|number| number.parse::<u64>().unwrap());
        let (count, first) = (asked("WARM_HISTORIES"), asked("WARM_SEED").unwrap_or(2));
        let (steps, mut seen) = (if count.is_some() { 12 } else { self.steps }, [0, 0]);
        for (seed, tried) in (first..).zip(1..=count.unwrap_or(1) + 10) {
            let [greens, reds] = self.try_history(seed, steps);
            seen = [seen[0] + greens, seen[1] + reds];
            if tried >= count.unwrap_or(1) && !seen.contains(&0) {
                return println!("{}: {} greens and {} reds agree", self.check, seen[0], seen[1]);
            }
        }
        panic!("{} greens and {} reds show too little", seen[0], seen[1]);
    }
}

#[test]
fn a_warm_make_agrees_with_a_clean_one() {
    MAKE.try_histories();
}

#[test]
fn a_warm_make_with_listed_objects_agrees_with_a_clean_one() {
    LISTED.try_histories();
}

#[test]
fn a_make_whose_rules_omit_headers_agrees_with_a_clean_one() {
    SLOPPY.try_histories();
}

#[test]
fn a_generator_agrees_with_a_clean_run() {
    GENERATOR.try_histories();
}

#[test]
fn a_warm_cargo_agrees_with_a_clean_one() {
    CARGO.try_histories();
}

#[test]
fn a_warm_python_agrees_with_a_clean_one() {
    PYTHON.try_histories();
}
