//! The colours of an environment's health.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Green,
    Yellow,
    Red,
    Grey,
}

impl Health {
    pub(super) fn enhanced(self) -> &'static str {
        match self {
            Self::Green => "Ok",
            Self::Yellow => "Warning",
            Self::Red => "Severe",
            Self::Grey => "Unknown",
        }
    }
}
