//! The ledger: the DynamoDB table's format, and the protocol by which it is read and written.

mod item;
mod pace;
mod table;
mod transaction;

pub use item::FORMAT;
pub use pace::Pacer;
pub use table::{Ledger, Listing};
pub use transaction::Transaction;
