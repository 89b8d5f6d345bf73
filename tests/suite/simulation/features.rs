//! The features that a history uses. Most faults are where two of them meet.

use super::requests::{Entry, Requests, Source};

macro_rules! features {
    ($($(#[$doc:meta])* $kind:ident)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Feature { $($(#[$doc])* $kind,)* }

        pub const ALL: &[Feature] = &[$(Feature::$kind,)*];
    };
}

features! {
    Pair
    /// Several pairs share the template.
    PairsInWave
    /// A pair is the source or the follower of a promotion.
    PairInPromotion
    PromotionList
    Approval
    Window
    Freeze
    Suspension
    Hold
    /// A hold names settings too.
    WholeRelease
    Rejection
    Platform
    Rotation
    /// A layer is dropped or added.
    Layer
    /// An entry loses its template, or the manifest is deleted.
    LettingGo
    Apply
    KilledApply
    FaultUnderTraffic
    FaultAfterWatch
    OutsideChange
    Checks
    Group
    /// An entry promotes from another stack.
    Import
Share
/// A pair is asked to move to another platform branch.
Branch
}

/// The features that a scene has from the start.
pub fn of_scene(requests: &Requests) -> impl Iterator<Item = Feature> {
    let entries = &requests.entries;
    let pairs = entries.iter().filter(|entry| entry.is_pair()).count();
    let promotes_with_pair = |entry: &Entry| {
        entry.source == Source::Promote
            && (entry.is_pair() || requests.sources(entry).iter().any(Entry::is_pair))
    };
    let features = [
        (Feature::Pair, pairs > 0),
        (Feature::PairsInWave, pairs > 1),
        (Feature::PairInPromotion, entries.iter().any(promotes_with_pair)),
        (Feature::PromotionList, entries.iter().any(|entry| entry.joint)),
        (Feature::Approval, entries.iter().any(|entry| entry.manual || entry.always)),
        (Feature::Window, requests.windows),
        (Feature::Checks, entries.iter().any(|entry| !entry.checks.is_empty())),
        (Feature::Group, !requests.group.is_empty()),
        (Feature::Import, entries.iter().any(|entry| entry.imports)),
        (Feature::Share, entries.iter().any(|entry| entry.shares)),
    ];
    features.into_iter().filter_map(|(feature, is_used)| is_used.then_some(feature))
}

/// Every two features, each in the order of [`ALL`].
pub fn couples() -> impl Iterator<Item = [Feature; 2]> {
    let later = |first: Feature| ALL.iter().filter(move |second| first < **second);
    ALL.iter().flat_map(move |first| later(*first).map(|second| [*first, *second]))
}
