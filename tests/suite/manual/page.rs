//! A page of the manual, parsed.

use std::{
    fs,
    path::{Path, PathBuf},
};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

#[derive(Default)]
pub struct Page {
    pub path: PathBuf,
    pub headings: Vec<String>,
    pub blocks: Vec<Block>,
    pub links: Vec<String>,
    pub tables: Vec<Table>,
}

/// A fenced block, and the heading that it stands under.
pub struct Block {
    pub heading: String,
    pub language: String,
    pub text: String,
}

/// The text of each cell, row by row. The first row is the head.
pub type Table = Vec<Vec<String>>;

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Every file in a folder of the project, at any depth.
pub fn files_in(folder: &str) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(root().join(folder)).into_iter().map(Result::unwrap);
    entries.filter(|it| it.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

impl Page {
    pub fn all() -> Vec<Self> {
        files_in("docs").into_iter().chain(["README.md".into()]).map(Self::open).collect()
    }

    pub fn open(path: impl AsRef<Path>) -> Self {
        let path = root().join(path);
        let markdown = fs::read_to_string(&path).unwrap();
        let mut page = Self { path, ..Self::default() };
        let mut language = String::new();
        let mut text = String::new();
        for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Text(part) | Event::Code(part) => text.push_str(&part),
                Event::Start(Tag::Link { dest_url, .. }) => page.links.push(dest_url.to_string()),
                Event::Start(Tag::Heading { .. } | Tag::TableCell) => text.clear(),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))) => {
                    language = name.to_string();
                    text.clear();
                }
                Event::Start(Tag::Table(_)) => page.tables.push(Table::new()),
                Event::Start(Tag::TableHead | Tag::TableRow) => page.table().push(Vec::new()),
                Event::End(TagEnd::TableCell) => {
                    page.table().last_mut().unwrap().push(text.clone())
                }
                Event::End(TagEnd::Heading(_)) => page.headings.push(text.clone()),
                Event::End(TagEnd::CodeBlock) => page.blocks.push(Block {
                    heading: page.headings.last().unwrap().clone(),
                    language: language.clone(),
                    text: text.clone(),
                }),
                _ => {}
            }
        }
        page
    }

    fn table(&mut self) -> &mut Table {
        self.tables.last_mut().unwrap()
    }
}

impl Block {
    /// The file that a `yaml` block is, which its first line names.
    pub fn file(&self) -> &str {
        let name = self.text.lines().next().and_then(|line| line.strip_prefix("# "));
        name.unwrap_or_else(|| panic!("this example does not name its file:\n{}", self.text))
    }
}

/// Asserts that the lines that the manual shows were printed, in that order. `...` stands for
/// lines that it leaves out. Times and the salted ids of settings may differ.
#[track_caller]
pub fn assert_shows(shown: &str, printed: &str) {
    fn words(line: &str) -> Vec<&str> {
        line.split_whitespace().map(|word| if varies(word) { "*" } else { word }).collect()
    }
    fn varies(word: &str) -> bool {
        let is_id = word.len() == 6 && word.chars().all(|it| it.is_ascii_hexdigit());
        is_id || word.parse::<jiff::Timestamp>().is_ok()
    }
    let mut rest = printed.lines().map(words);
    for line in shown.lines().filter(|line| line.trim() != "...") {
        assert!(rest.any(|it| it == words(line)), "`{line}` is not in:\n{printed}");
    }
}
