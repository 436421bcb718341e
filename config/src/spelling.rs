//! "Did you mean …?"

/// The candidates that look most like `word`, best first.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>, limit: usize) -> Vec<&'a str> {
    // Nothing this long is a near miss, and the comparison is quadratic.
    if word.is_empty() || word.len() > 256 {
        return Vec::new();
    }
    let likeness = |candidate: &str| {
        let bonus = if candidate.contains(word) { 0.4 } else { 0.0 };
        strsim::normalized_damerau_levenshtein(word, candidate) + bonus
    };
    let mut scored: Vec<_> = candidates
        .into_iter()
        .map(|candidate| (likeness(candidate), candidate))
        .filter(|&(score, _)| score >= 0.6)
        .collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    scored.into_iter().take(limit).map(|(_, candidate)| candidate).collect()
}
