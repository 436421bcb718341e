//! Settings, and the files that people write. Nothing here opens a socket or a database.

mod dotenv;
mod endpoint;
pub mod policy;
mod secret;
pub mod settings;
mod spelling;
pub mod templates;
mod text;
mod yaml;

pub use endpoint::Endpoint;
pub use policy::Policy;
pub use secret::Secret;
pub use settings::Settings;
pub use spelling::nearest;
pub use text::FileError;
