//! Settings, and the files that people write. Nothing here opens a socket or a database.

pub mod agents;
mod crontab;
mod dotenv;
mod endpoint;
pub mod goal;
pub mod ha_yaml;
pub mod manifest;
pub mod policy;
mod secret;
pub mod settings;
mod spelling;
pub mod starter_files;
pub mod template;
mod text;
pub mod triggers;
mod yaml;

pub use crontab::Crontab;
pub use endpoint::Endpoint;
pub use policy::Policy;
pub use secret::Secret;
pub use settings::Settings;
pub use spelling::closest_spellings;
pub use text::{FileError, read as read_text, write_atomically};
