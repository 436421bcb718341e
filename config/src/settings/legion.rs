//! Which workers run, and what they need.

use super::reader::Reader;

#[derive(Debug, Clone)]
pub struct Legion {
    /// `None` is every built-in that has its settings.
    pub inprocess_workers: Option<Vec<String>>,
}

impl Legion {
    pub(super) fn read(reader: &mut Reader) -> Self {
        Self { inprocess_workers: reader.get("LEGION__INPROCESS_WORKERS") }
    }
}
