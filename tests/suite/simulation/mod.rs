//! Random histories under faults, judged by a checker of its own. docs/dev/testing.md has the method.

mod blight;
mod branches;
mod checker;
mod coverage;
mod edits;
mod faults;
mod features;
mod finds;
mod groups;
mod history;
mod orders;
mod path;
mod requests;
mod run;
mod scene;
mod steps;
mod team;
mod tester;
mod upkeep;
mod upstream;

use std::{
    env,
    ops::Range,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
    thread,
};

use coverage::Coverage;
use path::Path;

const FIXED: Range<u64> = 0..36;

/// Every situation must be reached by one seed in this many, in a run of at least so many.
const RAREST: u64 = 240;

/// `SEEDS=17` or `SEEDS=0..10000`.
fn chosen() -> Range<u64> {
    let Ok(text) = env::var("SEEDS") else { return FIXED };
    let number = |text: &str| text.parse::<u64>().expect("SEEDS is a number, or FIRST..END");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

#[test]
fn histories() {
    let seeds = chosen();
    let count = seeds.clone().count() as u64;
    assert!(count > 0, "SEEDS names no seed");
    let (next, totals) = (AtomicU64::new(seeds.start), Mutex::new(Coverage::default()));
    let failures = Mutex::new(Vec::new());
    let most =
        env::var("MAX_FAILURES").map_or(20, |n| n.parse().expect("MAX_FAILURES is a number"));
    let part = env::var("USING").ok();
    let work = || {
        while let seed = next.fetch_add(1, Ordering::Relaxed)
            && seed < seeds.end
            && failures.lock().unwrap().len() < most
        {
            if part.as_ref().is_some_and(|part| !Path::of(seed).uses(part)) {
                continue;
            }
            let report = run::run(seed);
            totals.lock().unwrap().merge(&report.coverage);
            if count == 1 {
                println!("{}", report.story.join("\n"));
            }
            if let Some(violation) = report.violation {
                println!("seed {seed} broke {violation}");
                println!("  replay: SEEDS={seed} cargo test --test suite histories -- --nocapture");
                failures.lock().unwrap().push(seed);
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            thread::Builder::new().stack_size(16 << 20).spawn_scoped(scope, work).unwrap();
        }
    });
    let (totals, failures) = (totals.into_inner().unwrap(), failures.into_inner().unwrap());
    if count > 1 {
        println!("seeds {seeds:?}\n{totals}");
    }
    assert_eq!(failures, [0_u64; 0], "these seeds failed");
    if part.is_some() {
        return;
    }
    if seeds == FIXED {
        assert_eq!(totals.lacking(coverage::PATH), [], "no fixed seed reaches these");
    }
    if count >= RAREST {
        assert_eq!(totals.rarer_than(count.div_ceil(RAREST)), [], "too few histories reach these");
        let apart = totals.never_together();
        assert!(apart.is_empty(), "no history uses these together: {apart:?}");
    }
}

/// The second run shares its thread, and so the SDK's statics and generator, with earlier ones.
#[test]
fn a_seed_is_repeatable() {
    let first = [1, 2, 3].map(run::run);
    assert_ne!(first[0].fingerprint, first[1].fingerprint);
    for seed in [3, 1, 2] {
        let (first, again) = (&first[seed - 1], run::run(seed as u64));
        assert_eq!((first.fingerprint, &first.coverage), (again.fingerprint, &again.coverage));
    }
}
