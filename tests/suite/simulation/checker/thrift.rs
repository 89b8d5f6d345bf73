//! An application makes no call for a feature that it does not use.

use beanpole::sandbox::{Call, Service};

use super::{Checker, Invariant, mentions};
use crate::simulation::requests::{Entry, SOURCE_BUCKET};

/// Whether an entry uses a feature, and the words that only that feature's calls have.
type Marks = (fn(&Entry) -> bool, &'static [&'static str]);

const MARKS: [Marks; 3] = [
    (|entry| !entry.checks.is_empty(), &[".beanpole/answers/"]),
    (|entry| entry.shares || entry.imports, &[".beanpole/shared/"]),
    (|entry| entry.imports, &[SOURCE_BUCKET, "OFFER#", "IMPORT#"]),
];

impl Checker {
    pub(super) fn judge_thrift(&mut self, call: &Call) {
        let Some((_, requests)) = self.requests.first() else { return };
        let unused = MARKS.iter().filter(|(uses, _)| !requests.entries.iter().any(uses));
        let mut marks = unused.flat_map(|(_, marks)| *marks);
        if matches!(call.service, Service::S3 | Service::DynamoDb)
            && let Some(mark) = marks.find(|mark| mentions(&call.params, mark))
        {
            let why = format!("{} called {} for {mark}", call.caller, call.operation);
            self.fail(Invariant::UnusedCostsNothing, why);
        }
    }
}
