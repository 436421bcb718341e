//! Something worked out from the house's layout and the policy, and kept until either changes.

use std::sync::Arc;

use caesar_config::Policy;
use parking_lot::Mutex;

use super::Mirror;

pub(crate) struct Derived<T>(Mutex<Option<(u64, Arc<Policy>, T)>>);

impl<T: Clone> Derived<T> {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub(crate) fn of(&self, mirror: &Mirror, policy: &Arc<Policy>, derive: impl FnOnce() -> T) -> T {
        let mut kept = self.0.lock();
        kept.take_if(|(layout, its_policy, _)| {
            *layout != mirror.layout() || !Arc::ptr_eq(its_policy, policy)
        });
        kept.get_or_insert_with(|| (mirror.layout(), policy.clone(), derive())).2.clone()
    }
}
