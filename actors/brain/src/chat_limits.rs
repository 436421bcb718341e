//! Limits the chats in progress, by number and by bytes, so that no caller can crowd out the owner.

use std::collections::HashMap;
use std::sync::Arc;

use caesar_gate::Caller;
use caesar_types::{DecisionId, Source};
use parking_lot::Mutex;

use crate::BrainError;

/// This much of each chat is not counted, so that large chats cannot keep a small one out.
const UNCOUNTED_BYTES: usize = 16 << 10;
/// A turn takes about ten times its size in memory.
const MAX_BYTES_PER_NAMED_CALLER: usize = 4 << 20;
/// The owner may have many long conversations at once, each with its history loaded.
const MAX_BYTES_OF_OWNER: usize = 8 << 20;
/// For all callers but the owner, together.
const MAX_BYTES_OF_NAMED_CALLERS: usize = 6 << 20;

#[derive(Clone)]
pub(crate) struct Admission {
    max_chats: usize,
    /// By named caller. The owner is `None`.
    usage_by_caller: Arc<Mutex<HashMap<Option<String>, CallerUsage>>>,
}

#[derive(Clone, Copy, Default)]
struct CallerUsage {
    chats: usize,
    bytes: usize,
}

impl Admission {
    pub(crate) fn new(max_chats: u32) -> Self {
        Self { max_chats: max_chats as usize, usage_by_caller: Arc::default() }
    }

    /// A named caller may have half of the chats, and all of them together leave an eighth to the owner.
    pub(crate) fn admit(&self, caller: Caller, source: Source) -> Result<ChatSlot, BrainError> {
        let (mut usage_by_caller, caller_name) =
            (self.usage_by_caller.lock(), caller.name_unless_owner().map(str::to_owned));
        let total_chats: usize = usage_by_caller.values().map(|usage| usage.chats).sum();
        let named_callers_chats = total_chats - usage_by_caller.get(&None).map_or(0, |owner| owner.chats);
        let caller_usage = usage_by_caller.entry(caller_name.clone()).or_default();
        let max_named_callers_chats = (self.max_chats - self.max_chats.div_ceil(8)).max(1);
        let is_over_share = caller_name.is_some()
            && (caller_usage.chats >= self.max_chats.div_ceil(2)
                || named_callers_chats >= max_named_callers_chats);
        if total_chats >= self.max_chats || is_over_share {
            return Err(BrainError::TooManyChats);
        }
        caller_usage.chats += 1;
        Ok(ChatSlot {
            decision_id: DecisionId::random(),
            caller,
            source,
            admission: self.clone(),
            caller_name,
            reserved_body_bytes: 0,
        })
    }
}

/// A slot among the chats in progress. Dropping it frees the slot and its reserved bytes.
pub struct ChatSlot {
    /// The id that the chat will have.
    pub(crate) decision_id: DecisionId,
    pub(crate) caller: Caller,
    pub(crate) source: Source,
    admission: Admission,
    /// `None` for the owner.
    caller_name: Option<String>,
    reserved_body_bytes: usize,
}

impl ChatSlot {
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// How much has been [reserved](Self::reserve).
    pub fn reserved_body_bytes(&self) -> usize {
        self.reserved_body_bytes
    }

    /// The caller's whole share of memory.
    pub fn max_bytes(&self) -> usize {
        if self.caller_name.is_some() { MAX_BYTES_PER_NAMED_CALLER } else { MAX_BYTES_OF_OWNER }
    }

    /// Counts more of the chat's request or history against the caller's share of memory.
    pub fn reserve(&mut self, bytes: usize) -> Result<(), BrainError> {
        let added_bytes =
            (self.reserved_body_bytes + bytes).saturating_sub(UNCOUNTED_BYTES) - self.counted_bytes();
        if added_bytes > 0 {
            let mut usage_by_caller = self.admission.usage_by_caller.lock();
            let named_callers_bytes: usize = usage_by_caller
                .iter()
                .filter(|(caller_name, _)| caller_name.is_some())
                .map(|(_, usage)| usage.bytes)
                .sum();
            let caller_usage = usage_by_caller.entry(self.caller_name.clone()).or_default();
            let is_over_share = match self.caller_name {
                Some(_) => {
                    caller_usage.bytes + added_bytes > MAX_BYTES_PER_NAMED_CALLER
                        || named_callers_bytes + added_bytes > MAX_BYTES_OF_NAMED_CALLERS
                }
                None => caller_usage.bytes + added_bytes > MAX_BYTES_OF_OWNER,
            };
            if is_over_share {
                return Err(BrainError::ChatsTooLarge);
            }
            caller_usage.bytes += added_bytes;
        }
        self.reserved_body_bytes += bytes;
        Ok(())
    }

    fn counted_bytes(&self) -> usize {
        self.reserved_body_bytes.saturating_sub(UNCOUNTED_BYTES)
    }
}

impl Drop for ChatSlot {
    fn drop(&mut self) {
        if let Some(usage) = self.admission.usage_by_caller.lock().get_mut(&self.caller_name) {
            usage.chats -= 1;
            usage.bytes -= self.counted_bytes();
        }
    }
}
