//! What CloudWatch reports, without the SDK's types.

use jiff::Timestamp;

/// The state of a CloudWatch alarm.
#[derive(Clone, Debug)]
pub struct Alarm {
    /// Whether the state is `ALARM`. One with insufficient data is not firing.
    pub firing: bool,
    /// When the state last changed.
    pub since: Timestamp,
}
