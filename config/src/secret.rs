//! Credentials, which print as `[REDACTED]`.

use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

#[derive(Debug, Clone)]
pub struct Secret(SecretString);

impl Secret {
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    /// Compares in constant time.
    pub fn matches(&self, offered: &[u8]) -> bool {
        self.expose().as_bytes().ct_eq(offered).into()
    }

    /// Blanks the secret in text from a server, which may echo what it was sent.
    pub fn scrub(&self, text: &str) -> String {
        // Placeholder keys such as "x" would match inside ordinary words.
        if self.expose().len() < 6 { text.to_owned() } else { text.replace(self.expose(), "[REDACTED]") }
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
