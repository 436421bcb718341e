//! Where each run in progress has got to, and which of its calls have been sent.

use std::ops::RangeInclusive;
use std::sync::Arc;

use caesar_types::RunId;

use crate::{Change, Reader, StoreError, Tx};

/// Writes a run's state. It must be committed before any call that it records is made.
pub struct SaveRunState {
    pub id: RunId,
    pub definition_hash: Arc<str>,
    /// Needed only the first time that the run is saved.
    pub definition_source: Option<Arc<str>>,
    pub state_json: String,
    /// The numbers of the calls that it may make. Whether earlier ones were sent is forgotten.
    pub call_numbers: RangeInclusive<u32>,
}

impl Change for SaveRunState {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        let save = sqlx::query(
            "INSERT OR IGNORE INTO definitions SELECT ?1, ?2 WHERE ?2 NOT NULL;
             INSERT INTO run_states (definition, id, last_call, state) VALUES (?1, ?3, ?4, ?5)
             ON CONFLICT DO UPDATE SET last_call = ?4, state = ?5, sent_calls =
                 (SELECT json_group_array(DISTINCT value) FROM json_each(sent_calls) WHERE value >= ?6)",
        );
        let save = save
            .bind(&*self.definition_hash)
            .bind(self.definition_source.as_deref())
            .bind(self.id.as_str())
            .bind(self.call_numbers.end())
            .bind(&self.state_json)
            .bind(self.call_numbers.start());
        save.execute(&mut *tx.db).await.map(drop)
    }
}

pub struct RemoveRunState(pub RunId);

impl Change for RemoveRunState {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        sqlx::query("DELETE FROM run_states WHERE id = ?")
            .bind(self.0.as_str())
            .execute(&mut *tx.db)
            .await
            .map(drop)
    }
}

/// Deletes the definitions that no run needs.
pub struct PruneDefinitions;

impl Change for PruneDefinitions {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        let prune =
            sqlx::query("DELETE FROM definitions WHERE hash NOT IN (SELECT definition FROM run_states)");
        prune.execute(&mut *tx.db).await.map(drop)
    }
}

/// The precondition of an intent. For a call of a run, with its number, it marks that call as sent.
pub struct MarkCallSent(pub Option<(RunId, u32)>);

/// The run has ended, or its state is not on disk. After a crash its call could be repeated.
#[derive(Debug, thiserror::Error)]
#[error("its run is not on disk")]
pub struct RunNotSaved;

impl Change for MarkCallSent {
    type Output = Result<(), RunNotSaved>;

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<Self::Output> {
        let Some((run, number)) = &self.0 else { return Ok(Ok(())) };
        let mark = sqlx::query(
            "UPDATE run_states SET sent_calls = json_insert(sent_calls, '$[#]', ?1)
             WHERE id = ?2 AND last_call >= ?1",
        );
        let marked = mark.bind(number).bind(run.as_str()).execute(&mut *tx.db).await?;
        Ok(if marked.rows_affected() == 1 { Ok(()) } else { Err(RunNotSaved) })
    }
}

/// A run as it was last saved.
pub struct StoredRunState {
    pub id: RunId,
    pub definition_hash: Arc<str>,
    pub definition_source: Arc<str>,
    pub state_json: String,
    /// The numbers of the calls that [`MarkCallSent`] marked, which must not be made again.
    pub sent_calls: Vec<u32>,
}

impl Reader {
    pub async fn has_run_state(&self, id: &RunId) -> Result<bool, StoreError> {
        let exists = sqlx::query_scalar("SELECT EXISTS (SELECT 1 FROM run_states WHERE id = ?)");
        Ok(exists.bind(id.as_str()).fetch_one(self.pool()).await?)
    }
    pub async fn run_states(&self) -> Result<Vec<StoredRunState>, StoreError> {
        let definitions = sqlx::query_as::<_, (String, String)>("SELECT hash, source FROM definitions")
            .fetch_all(self.pool())
            .await?;
        let sources: std::collections::HashMap<_, Arc<str>> =
            definitions.into_iter().map(|(hash, source)| (hash, source.into())).collect();
        let rows = sqlx::query_as::<_, (String, String, String, String)>(
            "SELECT id, definition, state, sent_calls FROM run_states",
        );
        let read = |(id, hash, state, sent): (String, String, String, String)| StoredRunState {
            id: id.into(),
            definition_source: sources.get(&hash).cloned().unwrap_or_default(),
            definition_hash: hash.into(),
            state_json: state,
            sent_calls: serde_json::from_str(&sent).unwrap_or_default(),
        };
        Ok(rows.fetch_all(self.pool()).await?.into_iter().map(read).collect())
    }
}
