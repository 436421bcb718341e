//! Search by meaning: a linear scan of 8-bit vectors, which are cached in memory at the first search.

use std::sync::Arc;

use caesar_store::{Reader, StoreError};
use tokio::sync::Mutex;
use wide::{i8x16, i16x16, i32x8};

const ROWS_PER_PAGE: u32 = 2000;

#[derive(Clone, Default)]
pub(crate) struct VectorCache(Arc<Mutex<Vec<CachedVector>>>);

struct CachedVector {
    chunk_id: i64,
    is_episode: bool,
    norm: f32,
    bytes: Box<[u8]>,
}

/// Scaled to use the whole range of a signed byte. Cosines do not depend on scale.
pub(super) fn quantise(vector: &[f32]) -> Vec<u8> {
    let largest = vector.iter().fold(f32::MIN_POSITIVE, |largest, x| largest.max(x.abs()));
    vector.iter().map(|x| ((x / largest * 127.0).round() as i8).cast_unsigned()).collect()
}

/// Uses explicit SIMD, because a build that is optimised for size does not auto-vectorise.
fn dot(a: &[u8], b: &[u8]) -> f32 {
    let ((a_lanes, a_rest), (b_lanes, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let widen = |bytes: [u8; 16]| i16x16::from(bytemuck::cast::<_, i8x16>(bytes));
    let mut sums = i32x8::ZERO;
    for (a, b) in a_lanes.iter().zip(b_lanes) {
        sums += widen(*a).dot(widen(*b));
    }
    let rest =
        a_rest.iter().zip(b_rest).map(|(a, b)| i32::from(a.cast_signed()) * i32::from(b.cast_signed()));
    (sums.reduce_add() + rest.sum::<i32>()) as f32
}

impl VectorCache {
    /// Chunk ids and cosines, best first. Only vectors of `model` count, so a re-indexing never mixes two.
    pub(super) async fn nearest(
        &self,
        reader: &Reader,
        model: &str,
        query: &[f32],
        is_episode: bool,
        limit: usize,
    ) -> Result<Vec<(i64, f32)>, StoreError> {
        let mut cached = self.0.clone().lock_owned().await;
        // The indexer goes in order of chunk, so what is new is at the end.
        loop {
            let page = sqlx::query_as(
                "SELECT chunk_id, is_episode, vector FROM recall_vectors
                 CROSS JOIN recall_chunks ON id = chunk_id
                 WHERE chunk_id > ? AND model = ? ORDER BY chunk_id LIMIT ?",
            );
            let page =
                page.bind(cached.last().map_or(0, |last| last.chunk_id)).bind(model).bind(ROWS_PER_PAGE);
            let page: Vec<(i64, bool, Vec<u8>)> = page.fetch_all(reader.pool()).await?;
            if page.is_empty() {
                break;
            }
            let to_cached = |(chunk_id, is_episode, bytes): (_, _, Vec<u8>)| CachedVector {
                chunk_id,
                is_episode,
                norm: dot(&bytes, &bytes).sqrt(),
                bytes: bytes.into(),
            };
            cached.extend(page.into_iter().map(to_cached));
        }
        let query = quantise(query);
        let scan = move || {
            let norm = dot(&query, &query).sqrt();
            let comparable = cached
                .iter()
                .filter(|vector| vector.is_episode == is_episode && vector.bytes.len() == query.len());
            let mut scored: Vec<_> = comparable
                .map(|vector| (vector.chunk_id, dot(&vector.bytes, &query) / (vector.norm * norm).max(1.0)))
                .collect();
            let best_first = |a: &(i64, f32), b: &(i64, f32)| b.1.total_cmp(&a.1).then(b.0.cmp(&a.0));
            if scored.len() > limit {
                scored.select_nth_unstable_by(limit, best_first);
                scored.truncate(limit);
            }
            scored.sort_by(best_first);
            scored
        };
        Ok(tokio::task::spawn_blocking(scan).await.unwrap_or_default())
    }

    /// Call it after rows have been deleted. The next search reloads the vectors.
    pub(crate) async fn clear_cache(&self) {
        *self.0.lock().await = Vec::new();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lanes_and_leftovers_add_up_like_plain_numbers() {
        for size in [3, 16, 37, 384] {
            let (a, b): (Vec<i8>, Vec<i8>) =
                (0..size).map(|n: i32| ((n * 37) as i8, (n * -91) as i8)).unzip();
            let plain: i32 = a.iter().zip(&b).map(|(&a, &b)| i32::from(a) * i32::from(b)).sum();
            assert_eq!(dot(bytemuck::cast_slice(&a), bytemuck::cast_slice(&b)), plain as f32);
        }
    }
}
