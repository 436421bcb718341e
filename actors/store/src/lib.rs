//! SQLite: migrations, the one writer, the audit log and the run queue.
//!
//! Every write is a [`Change`] that the writer applies in a synced transaction. Queued changes share one
//! transaction. Reads use connections of their own and never wait for the writer.

mod audit;
mod backup;
mod change;
mod error;
mod file;
mod health;
mod intent;
mod job;
mod memo;
mod migrate;
mod prompts;
mod query;
mod reader;
mod reserve;
pub mod runs;
mod search;
mod setting;
mod store;
mod tokens;
mod writer;

pub use audit::{AuditRow, NewAuditRow, is_truncated, timestamp};
pub use backup::{back_up, restore};
pub use change::{AndThen, Change, Tx};
pub use error::{OpenError, StoreError};
pub use intent::Intent;
pub use memo::Memo;
pub use migrate::{Migrated, SCHEMA_VERSION};
pub use query::{DECISION_OF_ROW, Query};
pub use reader::Reader;
pub use search::SearchPage;
pub use setting::SetSetting;
pub use store::Store;
pub use tokens::TokenUse;
