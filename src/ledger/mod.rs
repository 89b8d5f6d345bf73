//! The ledger: the DynamoDB table's format, and the protocol by which it is read and written.

mod item;
mod table;
mod transaction;

pub use table::Ledger;
pub use transaction::Transaction;
