//! Search by words, on FTS5.

use caesar_store::{Reader, StoreError};

const MAX_TERMS: usize = 16;
/// A word in this many chunks tells little, and ranking all of them is what makes a search slow.
const COMMON: u32 = 1500;
const STOP_WORDS: &str = "\
    a about am an and any are as at be been but by can did do does for from get had has have he her him \
    his how i if in is it its me my of on or our s she should t that the their them there they this to \
    us was we were what when where which who why will with you your";

/// Chunk ids, best first.
pub(super) async fn matching(
    reader: &Reader,
    query: &str,
    is_episode: bool,
    limit: usize,
) -> Result<Vec<i64>, StoreError> {
    let (mut rare, mut common) = (Vec::new(), Vec::new());
    for term in terms(query) {
        let count = sqlx::query_scalar(
            "SELECT count(*) FROM (SELECT 1 FROM recall_words WHERE recall_words MATCH ? LIMIT ?)",
        );
        match count.bind(&term).bind(COMMON).fetch_one(reader.pool()).await? {
            0 => {}
            COMMON => common.push(term),
            _ => rare.push(term),
        }
    }
    let (sql, expression) = match (&rare[..], &common[..]) {
        ([], []) => return Ok(Vec::new()),
        ([], _) => (
            "SELECT id FROM recall_words CROSS JOIN recall_chunks ON id = recall_words.rowid
             WHERE recall_words MATCH ? AND is_episode = ? ORDER BY recall_words.rowid DESC LIMIT ?",
            common.join(" AND "),
        ),
        _ => (
            "SELECT id FROM recall_words CROSS JOIN recall_chunks ON id = recall_words.rowid
             WHERE recall_words MATCH ? AND is_episode = ? ORDER BY rank LIMIT ?",
            rare.join(" OR "),
        ),
    };
    Ok(sqlx::query_scalar(sql)
        .bind(expression)
        .bind(is_episode)
        .bind(limit as i64)
        .fetch_all(reader.pool())
        .await?)
}

/// Quoted, so that nothing in a query is FTS5's syntax.
fn terms(query: &str) -> Vec<String> {
    let query = query.to_lowercase();
    let words = query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let mut terms = Vec::new();
    for term in words
        .filter(|word| STOP_WORDS.split_whitespace().all(|stop| stop != *word))
        .map(|word| format!("\"{word}\""))
    {
        if terms.len() < MAX_TERMS && !terms.contains(&term) {
            terms.push(term);
        }
    }
    terms
}
