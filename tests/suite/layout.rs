//! The files of a folder must not import each other in a circle.
//!
//! A file depends on the file that defines a name, whichever re-exports the name came through and
//! whether it is in a `use` line or in a path in the code. `mod` and `pub use` lines do not count.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// A module is its path from the crate's root, such as `["sandbox", "eb"]`.
type Module = Vec<String>;

/// A source is what one file defines and mentions.
#[derive(Default)]
struct Source {
    file: String,
    /// Its items, with whether each is `pub`.
    items: BTreeMap<String, bool>,
    imports: Vec<Import>,
    /// The paths and the names of types in its code.
    paths: Vec<Vec<String>>,
}

/// An import is one leaf of a `use` tree. The name of a glob is `*`.
struct Import {
    name: String,
    path: Vec<String>,
    public: bool,
}

/// A target is what a path leads to.
enum Target {
    Module(Module),
    ItemOf(Module),
}

/// Splits code into words, `::` and single signs, leaving out comments and literals.
fn tokens(mut rest: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = rest.chars().next() {
        let after = |from: usize, end: &str| from + rest[from..].find(end).unwrap() + end.len();
        let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
        let hashes = rest[word..].len() - rest[word..].trim_start_matches('#').len();
        let raw = ["r", "br"].contains(&&rest[..word]) && rest[word + hashes..].starts_with('"');
        let length = if rest.starts_with("//") {
            rest.find('\n').unwrap_or(rest.len())
        } else if rest.starts_with("/*") {
            after(2, "*/")
        } else if raw {
            after(word + hashes + 1, &format!("\"{}", "#".repeat(hashes)))
        } else if first == '"' {
            let mut end = 1;
            while rest.as_bytes()[end] != b'"' {
                end += if rest.as_bytes()[end] == b'\\' { 2 } else { 1 };
            }
            end + 1
        } else if rest.starts_with("'\\") {
            after(3, "'")
        } else if first == '\'' && rest.chars().nth(2) == Some('\'') {
            after(1, "'")
        } else {
            let length = if rest.starts_with("::") { 2 } else { word.max(first.len_utf8()) };
            if !first.is_whitespace() {
                tokens.push(&rest[..length]);
            }
            length
        };
        rest = &rest[length..];
    }
    tokens
}

/// Lists the leaves of a `use` tree.
fn leaves(tree: &[&str], public: bool) -> Vec<Import> {
    let (mut imports, mut path, mut groups) = (Vec::new(), Vec::<String>::new(), vec![0]);
    let mut alias = None;
    let mut tree = tree.iter().copied().chain([","]);
    while let Some(token) = tree.next() {
        match token {
            "::" => {}
            "{" => groups.push(path.len()),
            "as" => alias = tree.next(),
            "," | "}" => {
                let stem = groups[groups.len() - 1];
                if path.len() > stem {
                    let mut path = path.clone();
                    let glob = path.pop_if(|last| last == "*" || last == "self");
                    let name = glob.filter(|last| last == "*").or(path.last().cloned()).unwrap();
                    let name = alias.take().map_or(name, str::to_owned);
                    imports.push(Import { name, path, public });
                }
                if token == "}" {
                    groups.pop();
                }
                path.truncate(groups[groups.len() - 1]);
            }
            name => path.push(name.into()),
        }
    }
    imports
}

fn parse(file: &str, text: &str) -> Source {
    const ITEMS: [&str; 7] = ["fn", "struct", "enum", "type", "const", "static", "trait"];
    let tokens = tokens(text.split("\n#[cfg(test)]\nmod tests {").next().unwrap());
    let mut source = Source { file: file.into(), ..Source::default() };
    let (mut at, mut depth, mut public) = (0, 0, false);
    while let Some(&token) = tokens.get(at) {
        at += 1;
        match token {
            "{" => (depth, public) = (depth + 1, false),
            "}" => (depth, public) = (depth - 1, false),
            ";" => public = false,
            "pub" => public = true,
            "use" if tokens[at] != "<" => {
                let end = at + tokens[at..].iter().position(|token| *token == ";").unwrap();
                source.imports.extend(leaves(&tokens[at..end], public));
                at = end;
            }
            _ if depth == 0 && ITEMS.contains(&token) => {
                source.items.insert(tokens[at].into(), public);
            }
            _ => {
                let mut path = vec![token.to_owned()];
                while tokens.get(at) == Some(&"::") {
                    path.push(tokens[at + 1].into());
                    at += 2;
                }
                if path.len() > 1 || token.starts_with(char::is_uppercase) {
                    source.paths.push(path);
                }
            }
        }
    }
    source
}

/// A tree is the crate's files, tests aside.
struct Tree(BTreeMap<Module, Source>);

impl Tree {
    /// Takes each file's text and its path under `src`.
    fn new(files: &[(impl AsRef<str>, impl AsRef<str>)]) -> Self {
        let sources = files.iter().map(|(file, text)| {
            let file = file.as_ref();
            let steps = file.trim_end_matches(".rs").split('/');
            let module = steps.filter(|step| !["mod", "lib"].contains(step)).map(str::to_owned);
            (module.collect(), parse(file, text.as_ref()))
        });
        Self(sources.collect())
    }

    fn read() -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        let (mut files, mut unread) = (Vec::new(), vec![root.clone()]);
        while let Some(path) = unread.pop() {
            if path.file_stem().is_some_and(|stem| stem == "tests" || stem == "fixture") {
                continue;
            }
            if path.is_dir() {
                unread.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let file = path.strip_prefix(&root).unwrap().to_string_lossy().replace('\\', "/");
                files.push((file, fs::read_to_string(path).unwrap()));
            }
        }
        Self::new(&files)
    }

    /// Follows a path that is written in `from`. `open` holds the look-ups that are under way.
    fn resolve(&self, from: &Module, path: &[String], open: &mut Vec<Module>) -> Vec<Target> {
        let mut targets = vec![Target::Module(from.clone())];
        for (step, name) in path.iter().enumerate() {
            // A module and a function may share a name, and only the module has anything in it.
            let Some(Target::Module(module)) =
                targets.iter().find(|target| matches!(target, Target::Module(_)))
            else {
                break;
            };
            let module = module.clone();
            targets = self.look_up(from, &module, name, open);
            if targets.is_empty() && step > 0 {
                // A macro defined it.
                targets.push(Target::ItemOf(module));
            }
        }
        targets
    }

    fn look_up(
        &self,
        from: &Module,
        at: &Module,
        name: &str,
        open: &mut Vec<Module>,
    ) -> Vec<Target> {
        let child = [at.as_slice(), &[name.to_owned()]].concat();
        let source = match (name, self.0.get(at)) {
            ("crate", _) => return vec![Target::Module(Vec::new())],
            ("self", _) => return vec![Target::Module(at.clone())],
            ("super", _) => return vec![Target::Module(at[..at.len().saturating_sub(1)].into())],
            (_, source) => source,
        };
        let mut targets = Vec::new();
        if self.0.contains_key(&child) {
            targets.push(Target::Module(child.clone()));
        }
        let Some(source) = source else { return targets };
        let visible = |public: bool| public || from.starts_with(at);
        if source.items.get(name).is_some_and(|public| visible(*public)) {
            targets.push(Target::ItemOf(at.clone()));
        }
        if open.contains(&child) {
            return targets;
        }
        open.push(child);
        let imports = source.imports.iter().filter(|import| visible(import.public));
        for import in imports.clone().filter(|import| import.name == name) {
            targets.extend(self.resolve(at, &import.path, open));
        }
        if targets.is_empty() {
            for glob in imports.filter(|import| import.name == "*") {
                for target in self.resolve(at, &glob.path, open) {
                    if let Target::Module(module) = target {
                        targets.extend(self.look_up(at, &module, name, open));
                    }
                }
            }
        }
        open.pop();
        targets
    }

    /// Lists the other modules that define what a module imports or mentions.
    fn needs(&self, module: &Module) -> BTreeSet<Module> {
        let source = &self.0[module];
        let imports = source.imports.iter().filter(|import| !import.public);
        let imports = imports.map(|import| (&import.path, import.name == "*"));
        let mut needs = BTreeSet::new();
        for (path, glob) in imports.chain(source.paths.iter().map(|path| (path, false))) {
            for target in self.resolve(module, path, &mut Vec::new()) {
                match target {
                    Target::ItemOf(other) => needs.insert(other),
                    Target::Module(other) => glob && needs.insert(other),
                };
            }
        }
        needs.remove(module);
        needs
    }

    /// Names the files of a shortest circle in a folder, if there is any.
    fn circle(&self, folder: &str) -> Option<String> {
        let folder: Module = folder.split('/').map(str::to_owned).collect();
        let inside = self.0.keys().filter(|module| module.starts_with(&folder));
        let graph: BTreeMap<_, _> = inside.map(|module| (module, self.needs(module))).collect();
        assert!(!graph.is_empty(), "src/{} has no files", folder.join("/"));
        let mut trails: Vec<Vec<&Module>> = graph.keys().map(|module| vec![*module]).collect();
        let mut reached = BTreeSet::new();
        while !trails.is_empty() {
            for trail in std::mem::take(&mut trails) {
                for next in &graph[trail[trail.len() - 1]] {
                    let longer = [trail.as_slice(), &[next]].concat();
                    if next == trail[0] {
                        let files = longer.into_iter().map(|module| self.0[module].file.as_str());
                        return Some(Vec::from_iter(files).join(" -> "));
                    }
                    if graph.contains_key(next) && reached.insert((trail[0], next)) {
                        trails.push(longer);
                    }
                }
            }
        }
        None
    }
}

fn assert_no_circle(folder: &str) {
    if let Some(circle) = Tree::read().circle(folder) {
        panic!("these files import each other in a circle: {circle}");
    }
}

#[test]
fn the_sandbox_has_no_circle() {
    assert_no_circle("sandbox");
}

#[test]
fn the_planner_has_no_circle() {
    assert_no_circle("plan");
}

#[test]
fn the_option_rules_have_no_circle() {
    assert_no_circle("model/options");
}

#[test]
fn a_circle_is_found_however_it_is_spelt() {
    let circle = |b: &str| {
        let root = "mod a; mod b; mod c; pub use a::*; pub use self::c::{C as Renamed}; \
            use b::B; fn helper() {}";
        let files = [
            ("lib.rs", "mod x;"),
            ("x/mod.rs", root),
            ("x/a.rs", "use super::b::B; pub struct A; pub fn make() {}"),
            ("x/b.rs", &format!("pub struct B; {b}")),
            ("x/c.rs", "use super::A; pub struct C;"),
        ];
        Tree::new(&files).circle("x")
    };
    let direct = Some("x/a.rs -> x/b.rs -> x/a.rs");
    for (b, expected) in [
        ("use super::a::A;", direct),
        ("use crate::{x::{a::{self, A}}};", direct),
        ("use super::make;", direct),
        ("use super::a::*;", direct),
        ("use super::a::{self as other}; fn f() { other::make() }", direct),
        ("fn f() { crate::x::make() }", direct),
        ("use super::Renamed;", Some("x/a.rs -> x/b.rs -> x/c.rs -> x/a.rs")),
        ("use super::helper;", Some("x/mod.rs -> x/b.rs -> x/mod.rs")),
        ("use std::{fmt, io::Read as _};", None),
        ("pub use super::a::A;", None),
        ("const S: (char, &str) = ('\"', r#\"\" super::A\"#); // use super::A;", None),
        ("\n#[cfg(test)]\nmod tests { use crate::x::A; }", None),
    ] {
        assert_eq!(circle(b).as_deref(), expected, "{b}");
    }
}
