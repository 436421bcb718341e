//! The base URL of a service.

use std::fmt::{self, Debug, Display};
use std::str::FromStr;

use url::Url;

/// An `http` or `https` URL that prints without its credentials or its query.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Endpoint(Url);

impl Endpoint {
    pub fn url(&self) -> &Url {
        &self.0
    }

    /// `path` under this endpoint's own path, whether or not that ends in a slash.
    pub fn join(&self, path: &str) -> Url {
        let mut url = self.0.clone();
        url.set_path(&format!("{}/{path}", self.0.path().trim_end_matches('/')));
        url
    }

    /// Drops an API's own prefix, which people often paste along with the address.
    pub(crate) fn without_suffix(mut self, suffix: &str) -> Self {
        let path = self.0.path().trim_end_matches('/').trim_end_matches(suffix).to_owned();
        self.0.set_path(&path);
        self
    }
}

impl FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self).ok_or("a URL that starts with http:// or https://")
    }
}

impl Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.0.origin().ascii_serialization(), self.0.path().trim_end_matches('/'))
    }
}

impl Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}
