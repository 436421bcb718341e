//! Ranks by words and by meaning together.

use std::collections::HashMap;
use std::time::Duration;

use caesar_store::{AuditRow, StoreError};
use caesar_types::{Audience, AuditId};
use sqlx::AssertSqlSafe;
use tokio::time::timeout;

use super::full_text;
use crate::embed::{EmbedError, InputType};
use crate::{Memory, audience};

const MAX_CANDIDATES: usize = 100;
/// Larger, because other audiences' matches are filtered out afterwards and must not crowd out the caller's.
const MAX_CANDIDATES_OF_ALL_AUDIENCES: usize = 2000;
/// What the best match by words is worth, as a cosine. It lifts an exact name or number over a vague
/// likeness, but one shared word does not outrank a paraphrase.
const FULL_TEXT_WEIGHT: f64 = 0.15;
/// Episodes are added to prompts automatically, so weak matches are left out.
const MIN_EPISODE_COSINE: f32 = 0.25;
const EMBED_TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) struct Hit {
    pub(crate) row: AuditRow,
    pub(crate) text: String,
    /// 0 is the best possible match.
    pub(crate) distance: f64,
}

pub(crate) struct SearchHits {
    pub(crate) hits: Vec<Hit>,
    /// Why the vector search failed, if it is enabled and did.
    pub(crate) embed_error: Option<EmbedError>,
}

impl Memory {
    /// Searches only the episodes if `searches_episodes`, and otherwise only the audit rows.
    pub(crate) async fn search(
        &self,
        query: &str,
        searches_episodes: bool,
        limit: usize,
        audience: &Audience,
    ) -> Result<SearchHits, StoreError> {
        let max = if self.has_decisions_with_limited_audience().await? {
            MAX_CANDIDATES_OF_ALL_AUDIENCES
        } else {
            MAX_CANDIDATES
        };
        let (reader, candidate_limit) = (self.store.reader(), max.max(limit));
        let vector_hits = async {
            let Some(embedder) = &self.embedder else { return Ok(Ok(Vec::new())) };
            let embedded =
                timeout(EMBED_TIMEOUT, embedder.embed(vec![query.to_owned()], InputType::Query)).await;
            match embedded.unwrap_or_else(|_| Err(EmbedError::Unavailable("the embedder is too slow".into())))
            {
                Ok(vectors) => self
                    .vector_cache
                    .nearest(reader, embedder.name(), &vectors.concat(), searches_episodes, candidate_limit)
                    .await
                    .map(Ok),
                Err(error) => Ok(Err(error)),
            }
        };
        let (full_text_hits, vector_hits) = tokio::try_join!(
            full_text::search(reader, query, searches_episodes, candidate_limit),
            vector_hits
        )?;
        let (mut similar, embed_error) = match vector_hits {
            Ok(similar) => (similar, None),
            Err(error) => (Vec::new(), Some(error)),
        };
        similar.retain(|&(_, cosine)| !searches_episodes || cosine >= MIN_EPISODE_COSINE);

        let mut hits = Vec::new();
        for (chunk_id, score) in combine_scores(&full_text_hits, &similar) {
            if hits.len() == limit {
                break;
            }
            let hit_query = sqlx::query_as(AssertSqlSafe(format!(
                "SELECT text, audit_log.id, ts, event_type, payload FROM recall_chunks
                 JOIN audit_log ON audit_log.id = audit_log_id
                 WHERE recall_chunks.id = ? AND {} IN (?, ?)",
                audience::row_audience_sql()
            )));
            hits.extend(
                hit_query
                    .bind(chunk_id)
                    .bind(audience.to_string())
                    .bind(audience.without_agent().to_string())
                    .fetch_optional(reader.pool())
                    .await?
                    .map(|(text, id, ts, event_type, payload)| Hit {
                        row: AuditRow { id: AuditId(id), ts, event_type, payload },
                        text,
                        distance: 1.0 - score / (1.0 + FULL_TEXT_WEIGHT),
                    }),
            );
        }
        Ok(SearchHits { hits, embed_error })
    }
}

/// Chunk ids and scores, best first.
fn combine_scores(full_text_hits: &[i64], similar: &[(i64, f32)]) -> Vec<(i64, f64)> {
    let mut scores: HashMap<_, _> = similar.iter().map(|&(id, cosine)| (id, f64::from(cosine))).collect();
    // A chunk with no cosine, perhaps because it is not embedded yet, gets the lowest one that was found.
    let default_cosine = similar.last().map_or(0.5, |&(_, cosine)| f64::from(cosine));
    for (rank, &id) in (0..).zip(full_text_hits) {
        *scores.entry(id).or_insert(default_cosine) += FULL_TEXT_WEIGHT * 3.0 / f64::from(3 + rank);
    }
    let mut ranked: Vec<_> = scores.into_iter().collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1).then(b.0.cmp(&a.0)));
    ranked
}
