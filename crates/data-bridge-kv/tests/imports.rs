//! Holds the direction of imports in every crate, and keeps the architecture page true.
//!
//! An import counts against the file that defines the item, whichever way it was re-exported.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use syn::visit::{self, Visit};
use syn::{Attribute, ItemMod, ItemUse, UseTree, Visibility};

/// A module's or an item's path within its crate.
type Name = Vec<String>;
/// For each part of a folder, the parts that it imports.
type Imports = BTreeMap<String, BTreeSet<String>>;
/// The part of a folder that is its own `mod.rs` or `lib.rs`.
const OWN_FILE: &str = "mod.rs";

#[derive(Default)]
struct Module {
    children: Vec<String>,
    /// The paths that it uses, as written.
    uses: Vec<Name>,
    /// What each imported or re-exported name stands for.
    aliases: BTreeMap<String, Name>,
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let mut lists = attributes.iter().filter_map(|it| it.meta.require_list().ok());
    lists.any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}

fn flatten(tree: &UseTree, prefix: &[String]) -> Vec<(String, Name)> {
    let with = |name: &syn::Ident| match name == "self" && !prefix.is_empty() {
        true => prefix.to_vec(),
        false => [prefix, &[name.to_string()]].concat(),
    };
    match tree {
        UseTree::Path(path) => flatten(&path.tree, &with(&path.ident)),
        UseTree::Group(group) => group.items.iter().flat_map(|it| flatten(it, prefix)).collect(),
        UseTree::Name(it) => vec![(with(&it.ident).pop().unwrap(), with(&it.ident))],
        UseTree::Rename(it) => vec![(it.rename.to_string(), with(&it.ident))],
        UseTree::Glob(_) => vec![("*".into(), prefix.to_vec())],
    }
}

impl Visit<'_> for Module {
    fn visit_item_mod(&mut self, item: &ItemMod) {
        if item.content.is_none() && !is_for_tests(&item.attrs) {
            self.children.push(item.ident.to_string());
        }
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        for (alias, path) in flatten(&item.tree, &[]) {
            if matches!(item.vis, Visibility::Inherited) {
                self.uses.push(path.clone());
            }
            self.aliases.insert(alias, path);
        }
    }

    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.uses.push(path.segments.iter().map(|it| it.ident.to_string()).collect());
        visit::visit_path(self, path);
    }
}

#[derive(Default)]
struct Crate(BTreeMap<Name, Module>);

impl Crate {
    fn read(src: &Path) -> Crate {
        let mut modules = Crate::default();
        let root = ["lib.rs", "main.rs"].map(|it| src.join(it)).into_iter().find(|it| it.exists());
        modules.add(Vec::new(), &root.unwrap(), src);
        modules
    }

    fn add(&mut self, name: Name, file: &Path, dir: &Path) {
        let mut module = Module::default();
        module.visit_file(&syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap());
        for child in &module.children {
            let (dir, flat) = (dir.join(child), dir.join(format!("{child}.rs")));
            let file = if flat.exists() { flat } else { dir.join(OWN_FILE) };
            self.add([&name[..], std::slice::from_ref(child)].concat(), &file, &dir);
        }
        self.0.insert(name, module);
    }

    /// The module that defines `path`, as it is written in the module `at`.
    fn home(&self, at: &[String], path: &[String]) -> Name {
        let (Some((first, rest)), module) = (path.split_first(), &self.0[at]) else {
            return at.to_vec();
        };
        match first.as_str() {
            "crate" => self.home(&[], rest),
            "self" => self.home(at, rest),
            "super" => self.home(&at[..at.len() - 1], rest),
            _ if module.children.contains(first) => self.home(&[at, &path[..1]].concat(), rest),
            _ => match module.aliases.get(first).filter(|alias| alias[0] != *first) {
                Some(alias) => self.home(at, &[alias, rest].concat()),
                None => at.to_vec(),
            },
        }
    }

    fn folders(&self) -> BTreeMap<Name, Imports> {
        let mut folders = BTreeMap::<Name, Imports>::new();
        for (from, module) in &self.0 {
            for to in module.uses.iter().map(|path| self.home(from, path)).filter(|to| to != from) {
                let depth = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
                let part = |name: &Name| name.get(depth).cloned().unwrap_or(OWN_FILE.into());
                let imports = folders.entry(from[..depth].to_vec()).or_default();
                imports.entry(part(from)).or_default().insert(part(&to));
            }
        }
        folders
    }
}

/// The parts that lie on a circle, or import one that does.
fn tangled(mut imports: Imports) -> Imports {
    while let Some(free) =
        imports.keys().find(|part| imports[*part].iter().all(|it| !imports.contains_key(it)))
    {
        imports.remove(&free.clone());
    }
    imports
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

#[test]
fn no_folder_of_any_crate_has_a_circle_of_imports() {
    let mut circles = Vec::new();
    for dir in fs::read_dir(root().join("crates")).unwrap().map(|it| it.unwrap()) {
        for (folder, imports) in Crate::read(&dir.path().join("src")).folders() {
            let tangled = tangled(imports);
            if !tangled.is_empty() {
                circles.push(format!("{:?} {}/: {tangled:?}", dir.file_name(), folder.join("/")));
            }
        }
    }
    assert!(circles.is_empty(), "{}", circles.join("\n"));
}

#[test]
fn each_part_imports_only_those_above_it_on_the_architecture_page() {
    let page = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let library = Crate::read(&root().join("crates/data-bridge-kv/src"));
    for (folder, heading) in
        [(vec![], "| In `src/` |"), (vec!["engine".into()], "| In `engine/` |")]
    {
        let rows = page.lines().skip_while(|line| !line.starts_with(heading)).skip(2);
        let cells = rows.map_while(|row| row.split('`').nth(1));
        let listed = Vec::from_iter(cells.map(|it| it.trim_end_matches(".rs").replace('/', "")));
        let parts = BTreeSet::from_iter(&library.0[&folder].children);
        assert_eq!(BTreeSet::from_iter(&listed), parts, "the table {heading}");
        let imports = &library.folders()[&folder];
        for (place, part) in listed.iter().enumerate() {
            let mut imported = imports.get(part).into_iter().flatten();
            let from_below = imported.find(|it| !listed[..place].contains(it));
            assert_eq!(from_below, None, "{part} imports a part that is not above it");
        }
    }
}

#[test]
fn a_circle_through_a_re_export_is_found() {
    let src = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(src.path().join(name), text).unwrap();
    write("lib.rs", "mod a; mod b; pub use a::A;");
    write("a.rs", "pub struct A(super::b::B);");
    write("b.rs", "pub struct B;");
    let circle = || tangled(Crate::read(src.path()).folders().remove(&vec![]).unwrap());
    assert!(circle().is_empty());
    write("b.rs", "use crate::A; pub struct B;");
    assert_eq!(Vec::from_iter(circle().into_keys()), ["a", "b"]);
}
