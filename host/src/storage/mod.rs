//! Moves bytes between any two stores, over the `Storage` interface.

mod journal;
pub mod packs;
mod place;
mod transfer;

pub use place::{Place, retry};
pub use transfer::{Copy, Transfer, crc_of_file};
