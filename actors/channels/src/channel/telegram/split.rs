//! Splits text into Telegram's messages. Telegram measures text in UTF-16 code units.

const MAX_MESSAGE_UNITS: usize = 4096;
const MAX_CAPTION_UNITS: usize = 1024;
const MAX_PARTS: usize = 5;

pub(super) struct Parts<'a> {
    /// With a picture, the first is its caption, and is empty if the text is too long for one.
    pub(super) texts: Vec<&'a str>,
    pub(super) is_truncated: bool,
}

pub(super) fn split(text: &str, has_picture: bool) -> Parts<'_> {
    let (mut texts, mut rest) = (Vec::new(), text.trim());
    if has_picture {
        let fits_in_caption = prefix_len_within(rest, MAX_CAPTION_UNITS) == rest.len();
        texts.push(if fits_in_caption { std::mem::take(&mut rest) } else { "" });
    }
    while !rest.is_empty() && texts.len() < MAX_PARTS {
        let mut end = prefix_len_within(rest, MAX_MESSAGE_UNITS);
        if end < rest.len() {
            // At a line or a word, unless that would leave the part half empty.
            let mut breaks = ['\n', ' '].into_iter().filter_map(|separator| rest[..end].rfind(separator));
            end = breaks.find(|&at| at > end / 2).unwrap_or(end);
        }
        texts.push(rest[..end].trim_end());
        rest = rest[end..].trim_start();
    }
    Parts { texts, is_truncated: !rest.is_empty() }
}

/// The length in bytes of the longest start of `text` that has at most `max_units`.
fn prefix_len_within(text: &str, max_units: usize) -> usize {
    let mut units = 0;
    for (at, c) in text.char_indices() {
        units += c.len_utf16();
        if units > max_units {
            return at;
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_fit_and_lose_nothing_but_spaces() {
        for text in
            ["🚪".repeat(2049), "a word ".repeat(1500), "é".repeat(4096), format!("a {}", "b".repeat(5000))]
        {
            let Parts { texts, is_truncated } = split(&text, false);
            assert!(texts.iter().all(|part| (1..=MAX_MESSAGE_UNITS).contains(&part.encode_utf16().count())));
            assert_eq!((texts.concat().replace(' ', ""), is_truncated), (text.replace(' ', ""), false));
        }
        assert!(split(&"a".repeat(30_000), false).is_truncated);
    }

    #[test]
    fn text_that_is_too_long_for_a_caption_follows_the_picture() {
        let (short, long) = ("🚪".repeat(512), "🚪".repeat(513));
        assert_eq!(split(&short, true).texts, [&short]);
        assert_eq!(split(&long, true).texts, ["", &long]);
    }
}
