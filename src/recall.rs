//! Runs memory's recall tools as workers. Neither of those crates knows the other.

use async_trait::async_trait;
use caesar_gate::{Origin, ToolError};
use caesar_legion::{Legion, Worker};
use caesar_memory::{Memory, Recall};
use serde_json::Value;

struct RecallWorker(Memory, Recall);

#[async_trait]
impl Worker for RecallWorker {
    async fn work(&self, input: Value) -> Result<Value, ToolError> {
        self.work_for(input, None).await
    }

    async fn work_for(&self, input: Value, origin: Option<&Origin>) -> Result<Value, ToolError> {
        self.0.recall(self.1, &input, &origin.map(Origin::audience).unwrap_or_default()).await
    }
}

pub(crate) fn enlist(legion: &Legion, memory: &Memory) {
    for recall in Recall::ALL {
        legion.host(recall.worker_id(), recall.spec(), RecallWorker(memory.clone(), recall));
    }
}
