//! Shows a long list a page at a time.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use maud::{Markup, html};
use url::form_urlencoded;

const PAGE_SIZE: u32 = 30;

/// The parameters of a page's URL. Each list keeps its page number in a parameter of its own.
pub(super) struct PageQuery(Vec<(String, String)>);

pub(super) struct Pager<'a> {
    query: &'a PageQuery,
    parameter_name: &'static str,
    number: u32,
    size: u32,
}

impl<S: Sync> FromRequestParts<S> for PageQuery {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        Ok(Self(
            form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()).into_owned().collect(),
        ))
    }
}

impl PageQuery {
    pub(super) fn pager_for(&self, parameter_name: &'static str) -> Pager<'_> {
        let number = self
            .0
            .iter()
            .find(|(name, _)| name == parameter_name)
            .and_then(|(_, number)| number.parse::<u16>().ok());
        Pager { query: self, parameter_name, number: number.unwrap_or(1).max(1).into(), size: PAGE_SIZE }
    }
}

impl Pager<'_> {
    pub(super) fn with_size(self, size: u32) -> Self {
        Self { size, ..self }
    }

    pub(super) fn offset(&self) -> u32 {
        (self.number - 1) * self.size
    }

    /// One more than a page holds, which shows whether there is another.
    pub(super) fn fetch_limit(&self) -> u32 {
        self.size + 1
    }

    /// This page of a whole list, and the links to its neighbours.
    pub(super) fn paginate<T>(&self, all: impl IntoIterator<Item = T>) -> (Vec<T>, Markup) {
        self.paginate_fetched(
            all.into_iter().skip(self.offset() as usize).take(self.fetch_limit() as usize).collect(),
        )
    }

    /// The same, for items that were fetched with [`offset`](Self::offset) and [`fetch_limit`](Self::fetch_limit).
    pub(super) fn paginate_fetched<T>(&self, mut items: Vec<T>) -> (Vec<T>, Markup) {
        let has_more = items.len() > self.size as usize;
        items.truncate(self.size as usize);
        let links = html! {
            @if has_more || self.number > 1 {
                p.pager {
                    @if self.number > 1 { a.button rel="prev" href=(self.url(self.number - 1)) { "Previous" } }
                    span.dim { "Page " (self.number) }
                    @if has_more { a.button rel="next" href=(self.url(self.number + 1)) { "Next" } }
                }
            }
        };
        (items, links)
    }

    fn url(&self, number: u32) -> String {
        let others = self.query.0.iter().filter(|(name, _)| name != self.parameter_name);
        let mut query = form_urlencoded::Serializer::new(String::new());
        format!(
            "?{}",
            query.extend_pairs(others).append_pair(self.parameter_name, &number.to_string()).finish()
        )
    }
}
