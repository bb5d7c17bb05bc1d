//! Delimited text as loggers and spreadsheets save it.
//!
//! A [`Sheet`] finds the delimiter and the header, and yields rows. A [`Table`] is a sheet whose
//! rows have times.

mod clock;
mod column;
mod feed;
mod layout;
mod number;
mod rows;
mod sheet;
mod short;
mod table;
mod writer;

pub use clock::parse_time;
pub(crate) use clock::{decimal, evident_unit, find_column};
pub use column::{Column, key};
pub(crate) use feed::TableFeed;
pub use layout::Header;
pub use rows::Next;
pub use sheet::Sheet;
pub use table::Table;
pub use writer::{Layout, Writer, cell, write_time};
