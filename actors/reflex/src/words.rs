//! Splits text into words, the same way for sentences, patterns and names.

use std::collections::HashMap;
use std::ops::Range;

pub(crate) struct Word {
    /// In lower case, and in its usual spelling.
    pub(crate) text: String,
    /// Its byte range in the original text.
    pub(crate) byte_range: Range<usize>,
}

/// A symbol is a word of its own, so that it is never overlooked.
pub(crate) fn split(text: &str, spellings: &HashMap<String, String>) -> Vec<Word> {
    let chars: Vec<_> = text.char_indices().collect();
    let char_is = |index: usize, test: fn(char) -> bool| chars.get(index).is_some_and(|&(_, c)| test(c));
    let is_word_char = |index: usize| {
        let is_between = |test| char_is(index.wrapping_sub(1), test) && char_is(index + 1, test);
        match chars[index].1 {
            '\'' | '’' => char_is(index.wrapping_sub(1), char::is_alphabetic),
            '.' => is_between(char::is_numeric),
            c => c.is_alphanumeric(),
        }
    };
    let (mut words, mut start) = (Vec::new(), 0);
    while let Some(&(offset, first_char)) = chars.get(start) {
        let end =
            (start..chars.len()).find(|&index| !is_word_char(index)).unwrap_or(chars.len()).max(start + 1);
        let byte_range = offset..chars.get(end).map_or(text.len(), |&(offset, _)| offset);
        // "-5" and ".5" are not 5.
        let is_sign = "-.".contains(first_char)
            && char_is(end, char::is_numeric)
            && !char_is(start.wrapping_sub(1), char::is_alphanumeric);
        if is_sign || !(first_char.is_whitespace() || "-_,.!?;:".contains(first_char)) {
            let lowercased = text[byte_range.clone()].to_lowercase().replace('’', "'");
            let without_apostrophes =
                if first_char.is_alphanumeric() { lowercased.replace('\'', "") } else { lowercased.clone() };
            // "The oven's on" must not read as "the ovens on".
            let with_s_split_off = lowercased.strip_suffix("'s").map(|stem| format!("{stem} 's"));
            let normalised_words = spellings
                .get(&without_apostrophes)
                .or(with_s_split_off.as_ref())
                .unwrap_or(&without_apostrophes)
                .split_whitespace();
            words.extend(
                normalised_words.map(|text| Word { text: text.to_owned(), byte_range: byte_range.clone() }),
            );
        }
        start = end;
    }
    words
}

pub(crate) fn join(words: &[Word]) -> String {
    words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ")
}
