//! Where the command's words go. Results go to standard output, and progress to standard error.

use std::{
    io::{self, IsTerminal, Write},
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use console::{Alignment, Style, Term, measure_text_width, pad_str};
use serde::Serialize;
use textwrap::{Options, WordSplitter};

use super::exit::Stop;
use crate::model::printable;

/// The width of output that goes to no terminal.
const WIDTH: usize = 100;

/// A text, the width that it is padded to, and its style.
pub type Cell<'a> = (&'a str, usize, Style);

#[derive(Clone)]
pub struct Out {
    pub json: bool,
    /// Standard output and standard error, when they are kept and not printed.
    kept: Option<Arc<Mutex<[String; 2]>>>,
    /// Why standard output could not be written.
    lost: Arc<OnceLock<io::Error>>,
}

impl Out {
    pub fn terminal(json: bool) -> Self {
        Self { json, kept: None, lost: Arc::default() }
    }

    pub fn keeping(json: bool) -> Self {
        Self { json, kept: Some(Arc::default()), lost: Arc::default() }
    }

    pub fn kept(&self) -> [String; 2] {
        let Some(kept) = &self.kept else { return Default::default() };
        kept.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Why results were lost. A reader that has gone, as `head` does, has lost nothing.
    pub fn failure(&self) -> Option<&io::Error> {
        self.lost.get().filter(|error| error.kind() != io::ErrorKind::BrokenPipe)
    }

    /// Whether there is someone at a terminal to ask.
    pub fn is_interactive(&self) -> bool {
        self.kept.is_none() && !self.json && io::stdin().is_terminal() && io::stderr().is_terminal()
    }

    /// Asks, if there is someone to ask, and stops unless the answer is yes.
    pub fn confirm(&self, question: &str) -> Result<(), Stop> {
        if !self.is_interactive() {
            return Ok(());
        }
        let answer = self.ask(&format!("{question} [y/N]"))?;
        let is_yes = matches!(answer.to_lowercase().as_str(), "y" | "yes");
        if is_yes { Ok(()) } else { Err(Stop::failed("nothing was changed")) }
    }

    /// The line with which the person at the terminal answers.
    pub fn ask(&self, question: &str) -> Result<String, Stop> {
        self.progress(question);
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        Ok(answer.trim().into())
    }

    /// As `confirm`, for what must not go ahead unasked.
    pub fn insist(&self, question: &str) -> Result<(), Stop> {
        if !self.is_interactive() {
            return Err(Stop::usage(
                "nothing was changed, since there is nobody to ask: pass --yes",
            ));
        }
        self.confirm(question)
    }

    /// Our own text, as it is.
    pub fn raw(&self, text: &str) {
        self.write(0, text);
    }

    /// A line for people. It is left out of JSON output.
    pub fn line(&self, text: impl AsRef<str>) {
        self.styled(text.as_ref(), &Style::new());
    }

    /// Someone else's lines, with their tabs but no other control. Returns them, for JSON output.
    pub fn foreign(&self, text: &str) -> String {
        let safe = |line: &str| Vec::from_iter(line.split('\t').map(printable)).join("\t") + "\n";
        let text: String = text.lines().map(safe).collect();
        if !self.json {
            self.write(0, &text);
        }
        text
    }

    pub fn heading(&self, text: impl AsRef<str>) {
        self.styled(text.as_ref(), &Style::new().bold());
    }

    pub fn trouble(&self, text: impl AsRef<str>) {
        self.styled(text.as_ref(), &Style::new().red());
    }

    pub fn progress(&self, text: impl AsRef<str>) {
        self.write(1, &format!("{}\n", printable(text.as_ref())));
    }

    pub fn error(&self, text: &str) {
        self.write(1, &format!("beanpole: {text}\n"));
    }

    /// The result for scripts. It is left out of output for people.
    pub fn value(&self, value: &impl Serialize) {
        if self.json {
            self.write(0, &(serde_json::to_string_pretty(value).unwrap_or_default() + "\n"));
        }
    }

    pub fn table<const N: usize>(
        &self,
        header: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| printable(&cell))).collect();
        let width = |at: usize| {
            rows.iter().map(|row| measure_text_width(&row[at])).fold(header[at].len(), usize::max)
        };
        let widths: [usize; N] = std::array::from_fn(width);
        let join = |cells: [&str; N]| {
            let pad = |(cell, width)| pad_str(cell, width, Alignment::Left, None);
            let padded: Vec<_> = cells.into_iter().zip(widths).map(pad).collect();
            padded.join("  ").trim_end().to_owned()
        };
        self.styled(&join(header), &Style::new().dim());
        rows.iter().for_each(|row| self.line(join(row.each_ref().map(String::as_str))));
    }

    /// How many columns a line may have.
    pub fn width(&self) -> usize {
        let terminal = Term::stdout().size_checked().filter(|_| self.kept.is_none());
        terminal.map_or(WIDTH, |(_, columns)| columns.into())
    }

    /// A line of cells, each with its width and style, and then a text that is wrapped below itself.
    pub fn columns<'a>(
        &self,
        cells: impl IntoIterator<Item = Cell<'a>>,
        text: &str,
        style: &Style,
    ) {
        let mut lead = self.cells(cells);
        let indent = measure_text_width(&lead);
        let room = Options::new(self.width().saturating_sub(indent).max(20));
        let room = room.break_words(false).word_splitter(WordSplitter::NoHyphenation);
        for line in textwrap::wrap(&printable(text), room) {
            self.end_line(&lead, &line, style);
            lead = " ".repeat(indent);
        }
    }

    /// As `columns`, for a text that is to be copied, and so stays on one line.
    pub fn unbroken<'a>(
        &self,
        cells: impl IntoIterator<Item = Cell<'a>>,
        text: &str,
        style: &Style,
    ) {
        self.end_line(&self.cells(cells), &printable(text), style);
    }

    fn cells<'a>(&self, cells: impl IntoIterator<Item = Cell<'a>>) -> String {
        let cell = |(text, width, style): Cell| {
            let text = self.paint(&printable(text), &style);
            format!("{}  ", pad_str(&text, width, Alignment::Left, None))
        };
        cells.into_iter().map(cell).collect()
    }

    fn end_line(&self, lead: &str, text: &str, style: &Style) {
        if !self.json {
            let line = format!("{lead}{}", self.paint(text, style));
            self.write(0, &format!("{}\n", line.trim_end()));
        }
    }

    fn paint(&self, text: &str, style: &Style) -> String {
        if self.kept.is_some() || text.is_empty() {
            text.into()
        } else {
            style.apply_to(text).to_string()
        }
    }

    fn styled(&self, text: &str, style: &Style) {
        self.end_line("", &printable(text), style);
    }

    /// Writes. A failure does not cut the command short, since it may be halfway through a change.
    fn write(&self, stream: usize, text: &str) {
        match (&self.kept, stream) {
            (Some(kept), _) => kept.lock().unwrap_or_else(PoisonError::into_inner)[stream] += text,
            (None, 0) => {
                let written = io::stdout().write_all(text.as_bytes()).and(io::stdout().flush());
                _ = written.map_err(|error| self.lost.set(error));
            }
            (None, _) => _ = io::stderr().write_all(text.as_bytes()),
        }
    }
}
