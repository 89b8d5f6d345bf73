//! The table of `status`: a row for each entry, problems first.

use console::{Style, measure_text_width};
use jiff::Timestamp;

use super::{
    gather::Standing,
    story::{ago, colour},
};
use crate::{
    cli::Out,
    model::{App, Health, printable, shorten},
    plan::summary::{State, Stop, Summary},
};

const HEADER: [&str; 4] = ["ENVIRONMENT", "VERSION", "HEALTH", "STATE"];
/// The longest label that is shown whole, and the longest reason.
const LABEL: usize = 16;
const REASON: usize = 40;
/// The least room in which details stand beside their row. With less, they go below it.
const NARROWEST: usize = 30;

struct Row {
    cells: [String; 4],
    health: Option<Health>,
    state: State,
    is_a_problem: bool,
    details: String,
}

/// `unread` is what could not be read, each with its application.
pub fn show(out: &Out, all: &[Standing], unread: &[(&App, String)], now: Timestamp) {
    let mut rows = Vec::from_iter(unread.iter().map(|(app, error)| Row::of_trouble(app, error)));
    for standing in all {
        let app = &standing.report.application;
        rows.extend(standing.troubles().iter().map(|trouble| Row::of_trouble(app, trouble)));
        rows.extend(standing.entries.iter().map(|summary| Row::of_entry(summary, now)));
    }
    if rows.is_empty() {
        return;
    }
    rows.sort_by_key(|row| (!row.is_a_problem, row.state));
    let width = |at: usize| {
        rows.iter().map(|row| measure_text_width(&row.cells[at])).fold(HEADER[at].len(), usize::max)
    };
    let widths: [usize; 4] = std::array::from_fn(width);
    let lead = widths.iter().map(|width| width + 2).sum::<usize>();
    let is_beside = lead + NARROWEST <= out.width();
    let dim = Style::new().dim();
    let header = HEADER.iter().zip(widths).map(|(cell, width)| (*cell, width, dim.clone()));
    out.columns(header, if is_beside { "DETAILS" } else { "" }, &dim);
    for Row { cells, health, state, details, .. } in &rows {
        let of_health = match health {
            Some(Health::Red) => Style::new().red().bold(),
            Some(Health::Yellow) => Style::new().yellow(),
            Some(Health::Green) => Style::new().green(),
            _ => Style::new(),
        };
        let styles = [Style::new(), Style::new(), of_health, colour(*state)];
        let cells = cells
            .iter()
            .zip(widths)
            .zip(styles)
            .map(|((cell, width), style)| (&**cell, width, style));
        out.columns(cells, if is_beside { details } else { "" }, &Style::new());
        if !is_beside && !details.is_empty() {
            out.columns([("", 2, Style::new())], details, &Style::new());
        }
    }
    out.line("");
    out.line(footer(all, &rows));
}

fn footer(all: &[Standing], rows: &[Row]) -> String {
    let mode = if all.iter().any(|it| it.report.observe_only) {
        "beanpole only observes (observe-only). "
    } else {
        ""
    };
    let problems = match rows.iter().filter(|row| row.is_a_problem).count() {
        0 => "No problems".into(),
        1 => "1 problem".into(),
        count => format!("{count} problems"),
    };
    format!("{mode}{problems}. `beanpole status ENV` says what to do next.")
}

impl Row {
    fn of_trouble(app: &App, trouble: &str) -> Self {
        let state = State::NeedsAttention;
        let cells = [format!("{}/", printable(app)), "-".into(), "-".into(), state.words().into()];
        Self { cells, health: None, state, is_a_problem: true, details: trouble.into() }
    }

    fn of_entry(summary: &Summary, now: Timestamp) -> Self {
        let Summary { name, version, health, state, queued, .. } = summary;
        let mut details = summary.problems.clone();
        let release = summary
            .release
            .as_ref()
            .filter(|_| *state == State::Unhealthy && summary.coming.is_none());
        details.extend(release.map(|it| format!("last release {}", ago(it.time, now))));
        details.extend(summary.next.clone());
        details.extend(summary.stops.iter().map(|stop| brief(stop, now)));
        details.extend((!queued.is_empty()).then(|| format!("queued: {queued}")));
        details.extend(summary.waits.iter().map(|wait| wait.brief()));
        details.extend(summary.remarks.clone());
        details.dedup();
        let cells = [
            name.to_string(),
            version.as_ref().map_or("-".into(), |label| abridged(&printable(label))),
            health.map_or("-".into(), |health| format!("{health:?}")),
            state.words().into(),
        ];
        Self {
            cells,
            health: *health,
            state: *state,
            is_a_problem: state.is_a_problem() || !summary.problems.is_empty(),
            details: details.join("; "),
        }
    }
}

/// Such as "held by alice 3h ago (checkout fails)".
fn brief(stop: &Stop, now: Timestamp) -> String {
    let who = stop
        .actor
        .as_ref()
        .map(|actor| format!(" by {}", actor.rsplit(['/', ':']).next().unwrap_or(actor)));
    let when = stop.since.map(|since| format!(" {}", ago(since, now)));
    let until = stop.until.map(|until| until.strftime(" until %b %-d %H:%M UTC").to_string());
    let why = stop.reason.as_ref().map(|reason| format!(" ({})", shorten(reason, REASON)));
    [Some(stop.word().into()), who, when, until, why].into_iter().flatten().collect()
}

/// A label without its middle, since builds differ at either end.
fn abridged(label: &str) -> String {
    let letters = Vec::from_iter(label.chars());
    if letters.len() <= LABEL {
        return label.into();
    }
    let half = LABEL / 2 - 1;
    letters[..half].iter().chain(&['.', '.']).chain(&letters[letters.len() - half..]).collect()
}
