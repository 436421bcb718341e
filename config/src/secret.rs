//! Credentials, which print as `[REDACTED]`.

use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;
use uuid::Uuid;

const REDACTED: &str = "[REDACTED]";

#[derive(Debug, Clone)]
pub struct Secret(SecretString);

impl Secret {
    /// 244 random bits from the operating system, in hex.
    pub fn random() -> Self {
        Self(format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple()).into())
    }

    /// Whether it was copied from the manual or an example, and so is no secret.
    pub fn is_placeholder(&self) -> bool {
        self.expose().starts_with("replace-th")
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    /// Compares in constant time.
    pub fn matches(&self, offered: &[u8]) -> bool {
        self.expose().as_bytes().ct_eq(offered).into()
    }

    /// Blanks the secret in text from a server, which may echo what it was sent.
    pub fn scrub(&self, text: &str) -> String {
        let (secret, is_word_char) = (self.expose(), char::is_alphanumeric);
        match secret.len() {
            // A stand-in such as "x", for a server that wants no key.
            ..4 => text.to_owned(),
            // A PIN, which could also be part of a longer number or word.
            4..6 => {
                let (mut scrubbed, mut copied_up_to) = (String::new(), 0);
                for (start, _) in text.match_indices(secret) {
                    let end = start + secret.len();
                    if !text[..start].ends_with(is_word_char) && !text[end..].starts_with(is_word_char) {
                        scrubbed.extend([&text[copied_up_to..start], REDACTED]);
                        copied_up_to = end;
                    }
                }
                scrubbed + &text[copied_up_to..]
            }
            _ => text.replace(secret, REDACTED),
        }
    }
}

impl From<&str> for Secret {
    fn from(secret: &str) -> Self {
        Self(secret.into())
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.matches(other.expose().as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_secret_is_blanked_only_where_it_stands_alone() {
        let scrub = |secret, text| Secret::from(secret).scrub(text);
        assert_eq!(scrub("4711", "é4711 pin=4711, 147112 4711"), "é4711 pin=[REDACTED], 147112 [REDACTED]");
        assert_eq!(scrub("hunter2", "ahunter2b"), "a[REDACTED]b");
        assert_eq!(scrub("x", "x box"), "x box");
    }
}
