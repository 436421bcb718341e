//! A value that is computed from the whole house and the policy, and cached until either changes.

use std::sync::Arc;

use caesar_config::Policy;
use parking_lot::RwLock;
use tokio::sync::Mutex;

use super::{Mirror, Snapshot};

pub(crate) struct MetadataCache<T>(Arc<Mutex<Option<Cached<T>>>>);

struct Cached<T> {
    metadata_version: u64,
    policy: Arc<Policy>,
    value: Arc<T>,
}

impl<T: Send + Sync + 'static> MetadataCache<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    /// In a large house `compute` is slow. It runs on a snapshot and off the async threads, so that
    /// events are not held up. Callers that come meanwhile share its result.
    pub(crate) async fn get(
        &self,
        mirror: &RwLock<Mirror>,
        policy: &Arc<Policy>,
        compute: impl FnOnce(&Snapshot, &Policy) -> T + Send + 'static,
    ) -> Arc<T> {
        let mut cached = self.0.clone().lock_owned().await;
        let (metadata_version, snapshot) = {
            let mirror = mirror.read();
            if let Some(cached) = &*cached
                && cached.metadata_version == mirror.metadata_version()
                && Arc::ptr_eq(&cached.policy, policy)
            {
                return cached.value.clone();
            }
            (mirror.metadata_version(), mirror.snapshot())
        };
        let policy = policy.clone();
        super::run_blocking(move || {
            let value = Arc::new(compute(&snapshot, &policy));
            *cached = Some(Cached { metadata_version, policy, value: value.clone() });
            value
        })
        .await
    }
}
