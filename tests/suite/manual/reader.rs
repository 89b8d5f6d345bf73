//! Someone who follows a page of the manual: they save its files, and type its commands.

use std::{fs, path::PathBuf};

use beanpole::local;
use serde_json::json;
use tempfile::TempDir;

use super::page::{Block, Page, assert_shows};
use crate::world::{Run, World, bundle};

pub struct Reader<'a> {
    /// The stacks, each with the `--profile` that leads to it. The first is the default.
    stacks: Vec<(&'a str, &'a World)>,
    folder: TempDir,
    /// The blocks of the page that are yet to be followed.
    left: Vec<Block>,
}

/// No command of a page goes untried.
impl Drop for Reader<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.assert_finished();
        }
    }
}

impl<'a> Reader<'a> {
    pub fn new(page: &str, world: &'a World) -> Self {
        Self::with_profiles(page, vec![("default", world)])
    }

    pub fn with_profiles(page: &str, stacks: Vec<(&'a str, &'a World)>) -> Self {
        Self { stacks, folder: tempfile::tempdir().unwrap(), left: Page::open(page).blocks }
    }

    /// Goes on to another page, with the files that the reader has.
    pub fn turn_to(&mut self, page: &str) {
        self.left = Page::open(page).blocks;
    }

    /// Follows every block under a heading. Returns what the commands printed.
    pub async fn follow(&mut self, heading: &str) -> String {
        let mut printed = String::new();
        for block in self.take(heading) {
            match block.language.as_str() {
                "yaml" => self.save(block.file(), &block.text),
                "sh" => {
                    for line in block.text.lines() {
                        printed += &self.run(line).await;
                    }
                }
                "console" => {
                    for exchange in format!("\n{}", block.text).split("\n$ ").skip(1) {
                        let (line, shown) = exchange.split_once('\n').unwrap();
                        assert_shows(shown, &self.run(line).await);
                    }
                }
                _ => {}
            }
        }
        printed
    }

    /// Passes over the blocks under a heading, which need a shell or another program.
    pub fn skip(&mut self, heading: &str) {
        self.take(heading);
    }

    pub fn save(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Replaces some text in one of the reader's files.
    pub fn edit(&self, name: &str, old: &str, new: &str) {
        let text = fs::read_to_string(self.folder.path().join(name)).unwrap();
        assert!(text.contains(old), "{name} lacks {old}");
        self.save(name, text.replace(old, new));
    }

    /// Runs one line, which must exit with 0 or with the code that its comment names.
    pub async fn run(&self, line: &str) -> String {
        let words = shlex::split(line).unwrap();
        let words = Vec::from_iter(words.iter().map(String::as_str));
        let run = match words[..] {
            ["beanpole", ..] => self.beanpole(&words[1..]).await,
            ["aws", "elasticbeanstalk", "terminate-environment", "--environment-name", name] => {
                let params = json!({ "EnvironmentName": name });
                self.stacks[0].1.eb().call("TerminateEnvironment", params).unwrap();
                return String::new();
            }
            _ => panic!("`{line}` needs a shell: run it in tests/interop/test_docs.py"),
        };
        let code = line.split_once("# exits with ").map_or("0", |(_, rest)| &rest[..1]);
        assert_eq!(run.code.to_string(), code, "{line}\n{}{}", run.out, run.err);
        run.out + &run.err
    }

    async fn beanpole(&self, words: &[&str]) -> Run {
        let profile = words.windows(2).find(|pair| pair[0] == "--profile").map(|pair| pair[1]);
        let mut stacks = self.stacks.iter();
        let (_, world) = stacks.find(|(name, _)| profile.is_none_or(|it| it == *name)).unwrap();
        let mut arguments = Vec::new();
        for (at, word) in words.iter().enumerate() {
            let is_profile = at > 0 && words[at - 1] == "--profile";
            let path = self.path_of(word).filter(|_| !is_profile);
            arguments.push(path.map_or(word.to_string(), |it| it.display().to_string()));
        }
        if words[0] == "install" {
            // A release has the functions beside the program.
            let functions = self.folder.path().join("functions");
            local::write_placeholder_functions(&functions).unwrap();
            arguments.extend(["--from".into(), functions.display().to_string()]);
        }
        let caller = if words[0].ends_with("install") { "admin" } else { "operator" };
        world.cli_with(caller, arguments).await
    }

    /// Where an argument leads, if it names a file. A bundle is built when it is first named.
    fn path_of(&self, word: &str) -> Option<PathBuf> {
        let path = self.folder.path().join(word);
        if word.ends_with(".zip") && !path.exists() {
            self.save(word, bundle(word));
        }
        (word == "config" || path.exists()).then_some(path)
    }

    fn take(&mut self, heading: &str) -> Vec<Block> {
        let taken = Vec::from_iter(self.left.extract_if(.., |block| block.heading == heading));
        assert!(!taken.is_empty(), "no block is left under `{heading}`");
        taken
    }

    fn assert_finished(&self) {
        let commands = self.left.iter().filter(|it| matches!(&*it.language, "sh" | "console"));
        let headings = Vec::from_iter(commands.map(|block| &block.heading));
        assert!(headings.is_empty(), "the commands under {headings:?} were not run");
    }
}
