//! Which trigger made which recent call, so that a trigger can recognise the changes that it caused.

use std::collections::VecDeque;

use caesar_types::TriggerId;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::ChangeContext;

const REMEMBERED_CALLS: usize = 512;

/// Each call's trigger, and its context id once Home Assistant has answered.
#[derive(Default)]
pub(crate) struct CallContexts(Mutex<VecDeque<(TriggerId, watch::Receiver<Option<String>>)>>);

impl CallContexts {
    pub(crate) fn register(&self, trigger_id: &TriggerId) -> watch::Sender<Option<String>> {
        let (sender, context) = watch::channel(None);
        let mut calls = self.0.lock();
        calls.truncate(REMEMBERED_CALLS - 1);
        calls.push_front((trigger_id.clone(), context));
        sender
    }

    /// Whether one of the trigger's calls is the `cause`. A change can arrive before the answer to its call,
    /// so this waits for calls in flight, each of which has a timeout.
    pub(crate) async fn has_caused(&self, trigger_id: &TriggerId, cause: &ChangeContext) -> bool {
        let trigger_contexts: Vec<_> = self
            .0
            .lock()
            .iter()
            .filter(|(id, _)| id == trigger_id)
            .map(|(_, context)| context.clone())
            .collect();
        for mut context in trigger_contexts {
            let is_cause = |id: &Option<String>| id.as_ref() == Some(&cause.id) || *id == cause.parent_id;
            if context.wait_for(Option::is_some).await.is_ok_and(|id| is_cause(&id)) {
                return true;
            }
        }
        false
    }
}
