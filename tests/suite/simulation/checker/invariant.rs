//! The rules that every history must keep.

#[derive(Clone, Copy, Debug)]
pub enum Invariant {
    /// No version is deleted that an environment or instance runs or is moving to, that is pinned
    /// or held, or that retention does not cover; nor such a version's bundle. A need that arose
    /// after cleanup's mark and last look is the documented window, and must heal.
    NeededStays,
    /// A label's bytes are those of its upload, for as long as it or its trash exists.
    BytesNeverChange,
    /// Each deploy and template revision was desired during that invocation, and no older than the
    /// last one sent; or else a rollback after trouble. No excluded upload is followed. A promotion
    /// has soaked on every source, and has any approval that it needs.
    NeverBackwards,
    /// Under `follow`, no upload is deployed while a later one lies in the bucket, yet to be
    /// registered.
    NewestGoes,
    /// No update is sent twice, nor a failed version again, unless someone has intervened.
    SentOnce,
    /// Nothing is sent to an unmanaged or suspended environment, to another application, or for an
    /// option that is not ours. Under a broken manifest only rollbacks and commands go.
    OnlyWhatIsManaged,
    /// No swap is doubled or makes an older desired state live, but for a swap back. Releases go to
    /// the idle side.
    SwapOnce,
    /// A template change keeps to `after` and `max_parallel`, and stops when it fails. A first binding
    /// and a change of layers are such changes.
    WavesInOrder,
    /// While a template's change is known to have harmed one environment, a revision that has run
    /// well nowhere goes to no environment that is unharmed.
    SpreadsOnProof,
    /// A rollback of settings has a cause, is sent once, and sends only values that the environment
    /// had before we changed them.
    TakesBackOurs,
    /// After faults stop, no environment is Red from our version, revision or platform, unless there
    /// was no way back and a person was told of the failure.
    NotLeftHarmed,
    /// No change fails unless something went wrong after it was sent. Red in passing is nothing.
    GoodStays,
    /// No deploy to a lone environment succeeds once it has set off an alarm.
    AlarmsFail,
    /// Twenty minutes of "Must be Ready" take at most 15 calls.
    BacksOff,
    /// The side that a swap left takes nothing but a rollback or an operator's command for five
    /// minutes.
    Drains,
    /// The side that a swap left takes nothing until the swap's verdict, but for an operator's deploy
    /// or rollback.
    KeepsWayBack,
    /// No swap brings users old settings or the idle side's drift, or loses the live side's, unless it
    /// is a way back. Under a hold it changes no setting. What one `apply` changed arrives together.
    OnlyWhatWasAskedFor,
    /// A hold that names settings brings just those, with no later edit. A release that an operator
    /// brings back has the values that users had with it.
    ComesBackWhole,
    /// No promotion starts while a source has rolled the version back, runs an older one, or is harmed
    /// by it. No revision follows an entry that has rolled it back. A pair keeps its turn until its
    /// swap's verdict.
    ProofStands,
    /// A freeze, a suspension or a hold lasts until the `resume` that ends it. What failed or was
    /// rolled back by hand stays out until `retry`, or a hold on that version, whatever is edited.
    StopsLast,
    /// No rejected version is deployed, launched or swapped to, unless `deploy` forces it. An entry that
    /// serves one goes back, or a person is told that it cannot.
    RejectedStaysOut,
    /// A success after a failure is told as a recovery, and no other success is.
    RecoveryIsTold,
    /// Only a rollback or an operator's hold starts outside a window, or without an approval of that
    /// very version and those settings. A version may follow its settings past the window.
    /// `NotLeftHarmed` holds under gates that never open.
    GatesHold,
    /// Each restart answers a command or a rotation since the last one.
    UpkeepHasACause,
    /// A platform version or a rotation keeps to `after` and `max_parallel`, and stops at harm. The
    /// other invariants hold for both too, and a platform goes back only after our own update did
    /// harm.
    UpkeepInOrder,
    /// No platform update ends all instances of an environment that has users, unless its entry
    /// allows that.
    NoDowntime,
    /// No swap takes users to another platform branch unless the manifest names it, or it is a way back.
    /// A branch that they were taken off comes again only after `retry`.
    UsersKeepTheirBranch,
    /// Only an idle side is moved: to the branch that users have, or to the one that is asked for, once
    /// the entry before it has soaked there. No version or settings go live ahead of that move, and one
    /// that Beanstalk refused is not sent again unasked.
    MovesAsAsked,
    /// No release is swapped to, promoted, followed `after` or offered until each check of its entry has
    /// a pass for that very release: the first valid answer, in time, to a request that was still open.
    ChecksHold,
    /// A check that fails or times out is told as a failure, and its version goes back if it can.
    FailedCheckGoesBack,
    /// No rollback waits for a check, or is given one.
    WayBackNeedsNoCheck,
    /// A member takes a version after those before it have their verdict and their passes. It leaves one
    /// with its group only after those behind it have. A version is no proof until every member has had it.
    GroupInOrder,
    /// No member is the first to take a version while a gate keeps it from another.
    GroupStartsTogether,
    /// After faults stop, the members run one version, unless someone parted them or a person was told.
    /// None keeps a version that has failed on a later one, if it has a way back.
    GroupStaysTogether,
    /// An offer vouches only for bytes that ran well for as long as it says, passed their checks, and
    /// have not been rejected or rolled back.
    OffersAreTrue,
    /// No promotion from another stack starts unless an offer that could be read just then, and was not
    /// silent, vouched for those bytes for the soak. A withdrawal stops the entries further down too.
    SourceVouches,
    /// A follower is told once that the version that it runs has been withdrawn, and is told of a source
    /// that is silent or cannot be read.
    WithdrawalIsTold,
    /// An application with no checks, offers or imports makes none of their calls.
    UnusedCostsNothing,
    /// No setting's value is in the ledger, an event, a queued message, a log line or an error.
    NoSecret,
    /// After faults stop, one resync and one cleanup leave every upload registered, every running
    /// version present, and each entry on its version, settings, platform and, unless an event was
    /// lost, secret. Of a secret that cannot arrive, a person has been told.
    Converges,
    /// In a wide wave, one more edit then reaches every environment with no resync.
    NoneMissed,
    /// The tick then stops calling Beanstalk, unless an alarm is firing on the source of another entry,
    /// or an entry that shares has alarms.
    /// The next resync and cleanup change nothing there.
    StaysAtRest,
    NoPanic,
}
