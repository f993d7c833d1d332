//! The source keeps to the table of folders in the manual, and no files use each other in a circle.

use std::collections::{BTreeMap, BTreeSet};

use syn::visit::{self, Visit};

use crate::support::*;

/// A module, or an item, by its names from the crate's root.
type Name = Vec<String>;

#[derive(Default)]
struct Module {
    /// The paths that its code names, as they are written.
    uses: Vec<Name>,
    /// What it only passes on with `pub use`, by the new name.
    exports: BTreeMap<String, Name>,
}

fn leaves(tree: &syn::UseTree, above: &[String]) -> Vec<(String, Name)> {
    let below = |name: &syn::Ident| [above, &[name.to_string()]].concat();
    match tree {
        syn::UseTree::Path(path) => leaves(&path.tree, &below(&path.ident)),
        syn::UseTree::Name(name) => vec![(name.ident.to_string(), below(&name.ident))],
        syn::UseTree::Rename(name) => vec![(name.rename.to_string(), below(&name.ident))],
        syn::UseTree::Glob(_) => vec![(String::new(), above.to_vec())],
        syn::UseTree::Group(group) => group.items.iter().flat_map(|tree| leaves(tree, above)).collect(),
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let leaves = leaves(&item.tree, &[]);
        match item.vis {
            syn::Visibility::Inherited => self.uses.extend(leaves.into_iter().map(|(_, path)| path)),
            _ => self.exports.extend(leaves),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.uses.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    /// The only modules inside a file are its tests.
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}
}

struct Crate(BTreeMap<Name, Module>);

impl Crate {
    fn new<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let parse = |(file, text): (&str, &str)| {
            let mut module = Module::default();
            module.visit_file(&syn::parse_file(text).unwrap());
            let names = file.trim_end_matches(".rs").split('/').filter(|name| !["mod", "lib"].contains(name));
            (names.map(String::from).collect(), module)
        };
        Self(files.into_iter().map(parse).collect())
    }

    /// The module that defines what `path` names, as seen from the module `at`.
    fn home(&self, mut at: Name, path: &[String]) -> Name {
        for name in path {
            let child = [&at[..], std::slice::from_ref(name)].concat();
            match &**name {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "self" => {}
                _ if self.0.contains_key(&child) => at = child,
                _ => {
                    let export = self.0.get(&at).and_then(|module| module.exports.get(name));
                    return export.map_or(at.clone(), |path| self.home(at, path));
                }
            }
        }
        at
    }

    /// Each module with one that it uses.
    fn edges(&self) -> BTreeSet<(Name, Name)> {
        let all = self.0.iter().flat_map(|(user, module)| {
            module.uses.iter().map(|path| (user.clone(), self.home(user.clone(), path)))
        });
        all.filter(|(user, used)| user != used).collect()
    }

    fn breaches(&self, rows: &[Vec<&str>]) -> Vec<String> {
        let row = |module: &Name| rows.iter().position(|row| row.contains(&&*module[0]));
        let mut edges = self.edges();
        edges.retain(|(user, used)| !user.is_empty() && !used.is_empty() && user[0] != "main");
        let upward = |(user, used): &&(Name, Name)| {
            user[0] != used[0] && row(user).zip(row(used)).is_none_or(|(user, used)| used <= user)
        };
        let say = |what: &str, (user, used): &(Name, Name)| {
            format!("{} uses {}, {what}", user.join("::"), used.join("::"))
        };
        let mut found: Vec<_> =
            edges.iter().filter(upward).map(|edge| say("which is not below it", edge)).collect();
        // Whatever uses nothing that is left, or is used by nothing that is left, is in no circle.
        loop {
            let (users, used): (BTreeSet<_>, BTreeSet<_>) = edges.iter().cloned().unzip();
            let before = edges.len();
            edges.retain(|(from, to)| used.contains(from) && users.contains(to));
            if edges.len() == before {
                break;
            }
        }
        found.extend(edges.iter().map(|edge| say("in a circle", edge)));

        found
    }
}

#[test]
fn a_folder_uses_only_the_rows_below_it_and_no_files_form_a_circle() {
    let page = std::fs::read_to_string(source().join("docs/architecture.md")).unwrap();
    let table = page.split("## ").find(|section| section.starts_with("Folders")).unwrap();
    let cells = table.lines().filter_map(|line| line.strip_prefix("| `")?.split('|').next());
    let rows: Vec<Vec<_>> = cells.map(|cell| cell.split('`').step_by(2).collect()).collect();
    let files = tree(&source().join("src"));
    let texts = files.iter().filter_map(|(path, (_, bytes, _))| {
        Some((path.to_str().filter(|path| path.ends_with(".rs"))?, str::from_utf8(bytes).unwrap()))
    });
    let source = Crate::new(texts);
    assert!(source.edges().len() > source.0.len());
    let breaches = source.breaches(&rows);
    assert!(breaches.is_empty(), "{}", breaches.join("\n"));
}

#[test]
fn each_kind_of_breach_is_found() {
    let rows = [vec!["top"], vec!["left", "right"]];
    let breaches = |file, text| {
        let sound = [
            ("top.rs", "use crate::left::{One, two::Two};"),
            ("left/mod.rs", "pub(crate) use one::One;"),
            ("left/one.rs", "fn one() { super::two::call() }"),
            ("left/two.rs", "struct Two;"),
            ("right.rs", ""),
            ("stray.rs", ""),
        ];
        Crate::new(sound.into_iter().chain([(file, text)])).breaches(&rows).join("\n")
    };
    assert_eq!(breaches("right.rs", ""), "");
    assert!(breaches("right.rs", "use crate::top::Top;").contains("right uses top, which is not below"));
    assert!(
        breaches("right.rs", "type T = crate::left::One;").contains("right uses left::one, which is not")
    );
    assert!(breaches("left/two.rs", "use super::One;").contains("left::two uses left::one, in a circle"));
    assert!(breaches("stray.rs", "use crate::right::R;").contains("stray uses right"));
}
