//! Checks the imports of `src` against the rules in `docs/architecture.md`. Test code is exempt.

#![allow(clippy::unwrap_used)]

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{
    Attribute, Expr, ItemMod, ItemUse, Token, UseTree, Visibility, punctuated::Punctuated,
    visit::Visit,
};

/// Lowest first.
const LAYERS: [&str; 6] = ["support", "domain", "services", "runtime", "server", "cli"];
const FORBIDDEN_IN_DOMAIN: [&str; 8] = [
    "pingora",
    "tokio",
    "std::fs",
    "support::fs",
    "Timestamp::now",
    "MonotonicTime::now",
    "ClockReading::now",
    "Instant::now",
];

type ItemPath = Vec<String>;
type ImportGraph = BTreeMap<ItemPath, BTreeSet<ItemPath>>;

/// The paths in one source file, as written.
#[derive(Default)]
struct Module {
    children: Vec<String>,
    references: Vec<ItemPath>,
    /// The target of each name that a `use` declaration brings into scope.
    aliases: BTreeMap<String, ItemPath>,
}

impl Module {
    fn add_use_tree(&mut self, mut path: ItemPath, tree: &UseTree, is_reexport: bool) {
        let (name, alias) = match tree {
            UseTree::Path(prefix) => {
                path.push(prefix.ident.to_string());
                return self.add_use_tree(path, &prefix.tree, is_reexport);
            }
            UseTree::Group(group) => {
                for item in &group.items {
                    self.add_use_tree(path.clone(), item, is_reexport);
                }
                return;
            }
            UseTree::Glob(_) => return self.references.push(path),
            UseTree::Name(leaf) => (&leaf.ident, &leaf.ident),
            UseTree::Rename(leaf) => (&leaf.ident, &leaf.rename),
        };
        if name != "self" {
            path.push(name.to_string());
        }
        let alias = if alias == "self" { path.last().unwrap().clone() } else { alias.to_string() };
        // Re-exporting a child's item makes no dependency; using it does.
        if !is_reexport || matches!(&*path[0], "crate" | "super") {
            self.references.push(path.clone());
        }
        if path.len() > 1 {
            self.aliases.insert(alias, path);
        }
    }
}

/// Matches `cfg(test)` and the conditions that enable the fuzz checks.
fn is_test_only(attributes: &[Attribute]) -> bool {
    attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok()).any(|list| {
        let condition = list.tokens.to_string();
        list.path.is_ident("cfg") && (condition == "test" || condition.contains("fuzzing"))
    })
}

impl Visit<'_> for Module {
    fn visit_item_mod(&mut self, item: &ItemMod) {
        if !is_test_only(&item.attrs) && item.content.is_none() {
            self.children.push(item.ident.to_string());
        }
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        if !is_test_only(&item.attrs) {
            self.add_use_tree(Vec::new(), &item.tree, !matches!(item.vis, Visibility::Inherited));
        }
    }

    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.references.push(path.segments.iter().map(|part| part.ident.to_string()).collect());
        syn::visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, invocation: &syn::Macro) {
        self.visit_path(&invocation.path);
        let arguments = invocation.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated);
        for argument in arguments.iter().flatten() {
            self.visit_expr(argument);
        }
    }
}

/// Every module of a crate, by path.
struct ModuleTree(BTreeMap<ItemPath, Module>);

impl ModuleTree {
    fn from_directory(source_directory: &Path) -> Self {
        let mut modules = BTreeMap::new();
        let mut pending = vec![ItemPath::new()];
        while let Some(path) = pending.pop() {
            let stem =
                source_directory.join(if path.is_empty() { "lib".into() } else { path.join("/") });
            let source = fs::read_to_string(stem.with_extension("rs"))
                .or_else(|_| fs::read_to_string(stem.join("mod.rs")));
            let mut module = Module::default();
            module.visit_file(&syn::parse_file(&source.unwrap()).unwrap());
            pending.extend(
                module.children.iter().map(|child| [&path[..], &[child.clone()][..]].concat()),
            );
            modules.insert(path, module);
        }
        Self(modules)
    }

    /// Returns the module that defines `path`, as seen from `scope`, following re-exports. For a
    /// local or external item that is `scope` itself.
    fn find_defining_module(&self, scope: &[String], path: &[String]) -> ItemPath {
        let Some((first, rest)) = path.split_first() else { return scope.to_vec() };
        let module = &self.0[scope];
        match first.as_str() {
            "crate" => self.find_defining_module(&[], rest),
            "self" => self.find_defining_module(scope, rest),
            "super" => self.find_defining_module(&scope[..scope.len() - 1], rest),
            _ if module.children.contains(first) => {
                self.find_defining_module(&[scope, &path[..1]].concat(), rest)
            }
            _ => match module.aliases.get(first).filter(|target| target[0] != *first) {
                Some(target) => self.find_defining_module(scope, &[target, rest].concat()),
                None => scope.to_vec(),
            },
        }
    }

    fn list_imports(&self) -> BTreeSet<(ItemPath, ItemPath)> {
        let imports = self.0.iter().flat_map(|(importer, module)| {
            let targets =
                module.references.iter().map(|path| self.find_defining_module(importer, path));
            targets.map(|target| (importer.clone(), target))
        });
        imports.filter(|(importer, target)| importer != target).collect()
    }

    fn find_upward_imports(&self) -> Vec<String> {
        let get_rank = |module: &ItemPath| {
            let index =
                LAYERS.iter().position(|layer| module.first().is_some_and(|name| name == layer));
            index.unwrap_or(LAYERS.len())
        };
        let imports = self.list_imports().into_iter();
        imports
            .filter(|(importer, target)| get_rank(importer) < get_rank(target))
            .map(|(importer, target)| format_import(&importer, &target))
            .collect()
    }

    /// Returns each import that is part of a cycle between files or between sibling modules.
    fn find_cyclic_imports(&self) -> BTreeSet<String> {
        let (mut files, mut siblings) = (ImportGraph::new(), ImportGraph::new());
        for (importer, target) in self.list_imports() {
            if let Some(depth) =
                importer.iter().zip(&target).position(|(left, right)| left != right)
            {
                siblings
                    .entry(importer[..=depth].into())
                    .or_default()
                    .insert(target[..=depth].into());
            }
            files.entry(importer).or_default().insert(target);
        }
        let mut cyclic_imports = BTreeSet::new();
        for graph in [files, siblings] {
            for (importer, targets) in &graph {
                let cyclic_targets =
                    targets.iter().filter(|target| is_reachable(&graph, target, importer));
                cyclic_imports.extend(cyclic_targets.map(|target| format_import(importer, target)));
            }
        }
        cyclic_imports
    }
}

fn is_reachable(graph: &ImportGraph, start: &ItemPath, end: &ItemPath) -> bool {
    let (mut visited, mut pending) = (BTreeSet::new(), vec![start]);
    while let Some(module) = pending.pop() {
        pending
            .extend(graph.get(module).into_iter().flatten().filter(|&next| visited.insert(next)));
    }
    visited.contains(end)
}

fn format_import(importer: &ItemPath, target: &ItemPath) -> String {
    format!("{} -> {}", importer.join("::"), target.join("::"))
}

fn load_project() -> ModuleTree {
    ModuleTree::from_directory(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"))
}

#[test]
fn no_module_imports_a_higher_layer() {
    assert_eq!(load_project().find_upward_imports(), [""; 0]);
}

#[test]
fn no_import_is_part_of_a_cycle() {
    let cyclic_imports = load_project().find_cyclic_imports();
    assert!(cyclic_imports.is_empty(), "{cyclic_imports:#?}");
}

#[test]
fn domain_uses_no_io_clock_or_async_runtime() {
    let project = load_project();
    for (path, module) in project.0.iter().filter(|(path, _)| path.starts_with(&["domain".into()]))
    {
        for reference in module.references.iter().map(|reference| reference.join("::")) {
            let is_forbidden = FORBIDDEN_IN_DOMAIN.iter().any(|name| reference.contains(name));
            assert!(!is_forbidden, "{} uses {reference}", path.join("::"));
        }
    }
}

#[test]
fn detects_upward_imports_and_cycles_through_reexports() {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join("server")).unwrap();
    for (name, source) in [
        ("lib.rs", "mod domain; mod server;"),
        ("domain.rs", "fn run() { println!(\"{}\", crate::server::A); }"),
        ("server/mod.rs", "mod a; mod b; pub use {a::A, b::B};"),
        ("server/a.rs", "use super::B;"),
        ("server/b.rs", "use crate::server::{A as Alias};"),
    ] {
        fs::write(directory.path().join(name), source).unwrap();
    }
    let tree = ModuleTree::from_directory(directory.path());
    assert_eq!(tree.find_upward_imports(), ["domain -> server::a"]);
    let expected = ["server::a -> server::b", "server::b -> server::a"];
    assert_eq!(Vec::from_iter(tree.find_cyclic_imports()), expected);
}
