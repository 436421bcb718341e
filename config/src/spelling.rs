//! "Did you mean …?"

/// Edit distance is slow, so of more candidates than this only the likeliest are measured.
const MAX_CANDIDATES: usize = 256;

/// The candidates that look most like `word`, best first.
pub fn closest_spellings<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
    limit: usize,
) -> Vec<&'a str> {
    // Nothing this long is a near miss, and the comparison is quadratic.
    if word.is_empty() || word.len() > 256 {
        return Vec::new();
    }
    let mut candidates: Vec<_> = candidates.into_iter().collect();
    if candidates.len() > MAX_CANDIDATES {
        candidates = most_shared_bigrams(word, candidates);
    }
    let similarity = |candidate: &str| {
        let bonus = if candidate.contains(word) { 0.4 } else { 0.0 };
        strsim::normalized_damerau_levenshtein(word, candidate) + bonus
    };
    let mut scored: Vec<_> = candidates
        .into_iter()
        .map(|candidate| (similarity(candidate), candidate))
        .filter(|&(score, _)| score >= 0.6)
        .collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    scored.into_iter().take(limit).map(|(_, candidate)| candidate).collect()
}

/// Keeps the candidates that differ least from `word` in their pairs of adjacent bytes. It takes linear time.
fn most_shared_bigrams<'a>(word: &str, candidates: Vec<&'a str>) -> Vec<&'a str> {
    let bigram_index = |pair: &[u8]| usize::from(pair[0]) << 8 | usize::from(pair[1]);
    let mut is_in_word = vec![false; 1 << 16];
    for pair in word.as_bytes().windows(2) {
        is_in_word[bigram_index(pair)] = true;
    }
    let difference = |candidate: &str| {
        let shared = candidate.as_bytes().windows(2).filter(|pair| is_in_word[bigram_index(pair)]).count();
        word.len() + candidate.len() - 2 * shared.min(word.len())
    };
    let mut ranked: Vec<_> =
        candidates.into_iter().map(|candidate| (difference(candidate), candidate)).collect();
    ranked.select_nth_unstable(MAX_CANDIDATES);
    ranked.into_iter().take(MAX_CANDIDATES).map(|(_, candidate)| candidate).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_near_name_is_found_among_many() {
        let names: Vec<_> =
            (0..5000).map(|n| format!("light.room_{n}")).chain(["light.kitchen".into()]).collect();
        assert_eq!(
            super::closest_spellings("light.kitchn", names.iter().map(String::as_str), 1),
            ["light.kitchen"]
        );
    }
}
