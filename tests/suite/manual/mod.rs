//! The manual says what beanpole does. docs/dev/testing.md gives the rules for its blocks.

mod guides;
mod links;
mod matrix;
pub mod page;
mod reader;
