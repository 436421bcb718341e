//! Search by words, on FTS5.

use caesar_store::{Reader, StoreError};
use sqlx::QueryBuilder;

const MAX_TERMS: usize = 16;
/// A word in this many chunks tells little, and ranking all of them is what makes a search slow.
const COMMON_WORD_MIN_CHUNKS: u32 = 1500;
const STOP_WORDS: &str = "\
    a about am an and any are as at be been but by can did do does for from get had has have he her him \
    his how i if in is it its me my of on or our s she should t that the their them there they this to \
    us was we were what when where which who why will with you your";

/// Chunk ids, best first.
pub(super) async fn search(
    reader: &Reader,
    query: &str,
    searches_episodes: bool,
    limit: usize,
) -> Result<Vec<i64>, StoreError> {
    if query.contains(is_unspaced_script) {
        return search_by_substring(reader, &substring_terms(query), searches_episodes, limit).await;
    }
    let (mut rare, mut common) = (Vec::new(), Vec::new());
    for term in terms(query) {
        let count = sqlx::query_scalar(
            "SELECT count(*) FROM (SELECT 1 FROM recall_words WHERE recall_words MATCH ? LIMIT ?)",
        );
        match count.bind(&term).bind(COMMON_WORD_MIN_CHUNKS).fetch_one(reader.pool()).await? {
            0 => {}
            COMMON_WORD_MIN_CHUNKS => common.push(term),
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
        .bind(searches_episodes)
        .bind(limit as i64)
        .fetch_all(reader.pool())
        .await?)
}

/// Whether a letter is of a script that puts no spaces between words: Thai, Lao, Tibetan, Burmese, Khmer,
/// Japanese or Chinese. FTS5 takes a whole sentence of those for one word.
fn is_unspaced_script(c: char) -> bool {
    matches!(
        c,
        '\u{e00}'..='\u{109f}'
            | '\u{1780}'..='\u{17ff}'
            | '\u{3040}'..='\u{30ff}'
            | '\u{3400}'..='\u{9fff}'
            | '\u{ff66}'..='\u{ff9f}'
            | '\u{20000}'..='\u{2ffff}'
    )
}

/// The query's ordinary words, and each pair of adjacent letters in its unspaced text.
fn substring_terms(query: &str) -> Vec<String> {
    let letters: Vec<char> = query.to_lowercase().chars().collect();
    let mut substring_terms = Vec::new();
    for run in letters.chunk_by(|&a, &b| {
        (is_unspaced_script(a), a.is_alphanumeric() || is_unspaced_script(a))
            == (is_unspaced_script(b), b.is_alphanumeric() || is_unspaced_script(b))
    }) {
        if is_unspaced_script(run[0]) {
            substring_terms.extend(run.windows(run.len().min(2)).map(String::from_iter));
        } else if run[0].is_alphanumeric() {
            substring_terms.push(String::from_iter(run));
        }
    }
    substring_terms.retain(|term| !is_stop_word(term));
    substring_terms.truncate(MAX_TERMS);
    substring_terms
}

/// Chunk ids, those that hold the most terms first. It scans the text, as no index helps.
async fn search_by_substring(
    reader: &Reader,
    substring_terms: &[String],
    searches_episodes: bool,
    limit: usize,
) -> Result<Vec<i64>, StoreError> {
    let mut sql = QueryBuilder::new("SELECT id, 0");
    for term in substring_terms {
        sql.push(" + (text LIKE ").push_bind(format!("%{term}%")).push(")");
    }
    sql.push(" AS hits FROM recall_chunks WHERE hits > 0 AND is_episode = ").push_bind(searches_episodes);
    sql.push(" ORDER BY hits DESC, id DESC LIMIT ").push_bind(limit as i64);
    Ok(sql.build_query_scalar().fetch_all(reader.pool()).await?)
}

fn is_stop_word(word: &str) -> bool {
    STOP_WORDS.split_whitespace().any(|stop| stop == word)
}

/// Quoted, so that nothing in a query is FTS5's syntax.
fn terms(query: &str) -> Vec<String> {
    let query = query.to_lowercase();
    let words = query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let mut terms = Vec::new();
    for term in words.filter(|word| !is_stop_word(word)).map(|word| format!("\"{word}\"")) {
        if terms.len() < MAX_TERMS && !terms.contains(&term) {
            terms.push(term);
        }
    }
    terms
}
