//! How a command ends.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Fine = 0,
    Failed = 1,
    Usage = 2,
    Pending = 3,
    Superseded = 4,
}

/// Why a command stopped, in one line that names the fix.
#[derive(Debug)]
pub struct Stop(pub Exit, pub String);

impl Stop {
    pub fn failed(message: impl Into<String>) -> Self {
        Self(Exit::Failed, message.into())
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self(Exit::Usage, message.into())
    }
}

impl<E: std::error::Error> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::failed(error.to_string())
    }
}

pub type Exited = Result<Exit, Stop>;
