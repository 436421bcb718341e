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
mod memo;
mod migrate;
mod prompts;
mod query;
mod queued_write;
mod reader;
mod reserved_disk_space;
pub mod runs;
mod search;
mod setting;
mod store;
mod token_usage;
mod writer;

pub use audit::{AuditRow, NewAuditRow, is_truncated, timestamp};
pub use backup::{back_up, restore};
pub use change::{AndThen, Change, Tx};
pub use error::{OpenError, StoreError};
pub use intent::Intent;
pub use memo::Memo;
pub use migrate::{MigrationReport, SCHEMA_VERSION};
pub use query::{DECISION_ID_SQL, Query};
pub use reader::Reader;
pub use search::SearchPage;
pub use setting::SetSetting;
pub use store::Store;
pub use token_usage::DailyTokenUsage;
