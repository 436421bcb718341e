//! The task that each of memory's background jobs runs in. With nothing to do, it reads and writes nothing.

use std::time::Duration;

use caesar_store::{Memo, StoreError};
use caesar_supervisors::{Child, Fault, Heartbeat};
use caesar_types::AuditId;
use tokio::time::{sleep, timeout};

use crate::Memory;

pub(crate) trait BackgroundJob: Clone + Send + Sync + 'static {
    const NAME: &'static str;

    /// How long to wait before each pass, so that work is batched.
    fn delay(&self, memory: &Memory) -> Duration;

    /// Whether a new row of this type means work.
    fn is_woken_by(&self, memory: &Memory, event_type: &str) -> bool;

    /// Does the pending work. Returns how long to sleep, unless a new row wakes the job first.
    fn catch_up(
        &self,
        memory: &Memory,
        heartbeat: &Heartbeat,
    ) -> impl Future<Output = Result<Duration, Fault>> + Send;
}

pub(crate) fn child<J: BackgroundJob>(memory: &Memory, job: J) -> Child {
    Child::task(J::NAME, (memory.clone(), job), run)
}

async fn run((memory, job): (Memory, impl BackgroundJob), heartbeat: Heartbeat) -> Result<(), Fault> {
    heartbeat.ready_unless_retrying();
    loop {
        heartbeat.wait(sleep(job.delay(&memory))).await;
        let mut new_rows = memory.store.subscribe_rows();
        let pause = job.catch_up(&memory, &heartbeat).await?;
        heartbeat.ready();
        let woken = async {
            while new_rows.recv().await.is_ok_and(|row| !job.is_woken_by(&memory, &row.event_type)) {}
        };
        let _ = heartbeat.wait(timeout(pause, woken)).await;
    }
}

const CURSOR_MEMO_TOPIC: &str = "cursor";

/// The last audit row that a job has dealt with.
pub(crate) async fn cursor(memory: &Memory, job: &str) -> Result<AuditId, StoreError> {
    Ok(memory.store.reader().memos(CURSOR_MEMO_TOPIC).await?.remove(job).unwrap_or_default())
}

pub(crate) fn move_cursor(job: &str, to: AuditId) -> Memo {
    Memo::set(CURSOR_MEMO_TOPIC, job, to)
}
