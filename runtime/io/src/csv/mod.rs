//! Delimited text as loggers and spreadsheets save it.
//!
//! A [`Sheet`] finds the delimiter and the header, and yields rows. A [`Table`] is a sheet whose
//! rows have times.

mod clock;
mod column;
mod layout;
mod number;
mod rows;
mod sheet;
mod table;

pub use clock::parse_time;
pub use column::{Column, key};
pub use layout::Header;
pub use rows::Next;
pub use sheet::Sheet;
pub use table::Table;
