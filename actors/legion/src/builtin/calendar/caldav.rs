//! Finds the user's calendars from whichever of the server's addresses was given, and fetches events.

use std::time::Duration;

use caesar_config::settings;
use caesar_gate::{Failure, ToolError};
use chrono::TimeDelta;
use reqwest::{Method, StatusCode, Url};
use roxmltree::{Document, Node};

use super::Span;
use crate::builtin::upstream::Upstream;

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REDIRECTS: usize = 4;
const DESCRIBE: &str = r#"<propfind xmlns="DAV:" xmlns:c="urn:ietf:params:xml:ns:caldav"><prop>
    <resourcetype/><displayname/><current-user-principal/><c:calendar-home-set/></prop></propfind>"#;

pub(super) struct Collection {
    pub(super) name: String,
    pub(super) url: Url,
}

pub(super) struct CalDav<'a>(pub(super) &'a settings::Calendar);

impl CalDav<'_> {
    pub(super) async fn calendars(&self) -> Result<Vec<Collection>, ToolError> {
        let given = self.0.url.url();
        let mut found = self.discover(given.clone()).await;
        if let (Err(_), Ok(well_known)) = (&found, given.join("/.well-known/caldav")) {
            found = self.discover(well_known).await.or(found);
        }
        let mut calendars = found?;
        let is_named =
            |calendar: &Collection, name: &String| calendar.name.to_lowercase() == name.to_lowercase();
        if let Some(missing) =
            self.0.names.iter().find(|name| !calendars.iter().any(|calendar| is_named(calendar, name)))
        {
            let all: Vec<_> = calendars.iter().map(|calendar| calendar.name.as_str()).collect();
            let cure = format!("CAESAR_TOOLS__CALENDAR__CALENDAR_NAMES can name {}", all.join(", "));
            return Err(Failure::Failed.because(format!("there is no calendar {missing}; {cure}")));
        }
        calendars.retain(|calendar| {
            self.0.names.is_empty() || self.0.names.iter().any(|name| is_named(calendar, name))
        });
        Ok(calendars)
    }

    /// From the root to the principal, and from there to the home that holds the calendars.
    async fn discover(&self, mut url: Url) -> Result<Vec<Collection>, ToolError> {
        for _ in 0..3 {
            let (at, xml) = self.ask("PROPFIND", url, DESCRIBE).await?;
            let document = parse(&xml)?;
            let responses = document.descendants().filter(|node| node.has_tag_name("response"));
            let calendars: Vec<_> = responses.filter_map(|response| collection(response, &at)).collect();
            if !calendars.is_empty() {
                return Ok(calendars);
            }
            let lead = |property| {
                let hrefs = document
                    .descendants()
                    .filter(|node| node.has_tag_name(property))
                    .filter_map(|node| text_of(node, "href"));
                // Radicale 3.1 names the root as a home.
                hrefs.filter_map(|href| at.join(href).ok()).find(|next| *next != at)
            };
            match lead("calendar-home-set").or_else(|| lead("current-user-principal")) {
                Some(next) => url = next,
                None => break,
            }
        }
        Err(Failure::Failed
            .because("no calendar was found; check CAESAR_TOOLS__CALENDAR__CALDAV_URL and __USERNAME"))
    }

    /// Servers put all-day events in zones of their own, so the span is widened and narrowed again here.
    pub(super) async fn objects(&self, calendar: &Url, span: &Span) -> Result<Vec<String>, ToolError> {
        let [start, end] = [span.start - TimeDelta::days(2), span.end + TimeDelta::days(2)]
            .map(|time| time.format("%Y%m%dT%H%M%SZ").to_string());
        let query = format!(
            r#"<calendar-query xmlns="urn:ietf:params:xml:ns:caldav" xmlns:d="DAV:"><d:prop><calendar-data/></d:prop>
            <filter><comp-filter name="VCALENDAR"><comp-filter name="VEVENT"><time-range start="{start}" end="{end}"/>
            </comp-filter></comp-filter></filter></calendar-query>"#
        );
        let (_, xml) = self.ask("REPORT", calendar.clone(), &query).await?;
        let data =
            |node: Node<'_, '_>| node.has_tag_name("calendar-data").then(|| node.text().map(Into::into))?;
        Ok(parse(&xml)?.descendants().filter_map(data).collect())
    }

    /// The answer, and the address that gave it.
    async fn ask(&self, method: &str, mut url: Url, body: &str) -> Result<(Url, String), ToolError> {
        let cure = |status| match status {
            Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                "check CAESAR_TOOLS__CALENDAR__USERNAME and __PASSWORD"
            }
            _ => "check CAESAR_TOOLS__CALENDAR__CALDAV_URL",
        };
        let server = Upstream {
            name: "the calendar",
            url: &self.0.url,
            timeout: TIMEOUT,
            secrets: self.0.password.iter().collect(),
            cure,
        };
        let method = Method::from_bytes(method.as_bytes()).map_err(|error| Failure::Failed.because(error))?;
        for _ in 0..=MAX_REDIRECTS {
            if !may_have_the_password(self.0.url.url(), &url) {
                let elsewhere = url.origin().ascii_serialization();
                return Err(Failure::Failed.because(format!(
                    "the calendar points to {elsewhere}; if you trust it, make that its URL"
                )));
            }
            let request = caesar_net::client().request(method.clone(), url.clone()).header("depth", "1");
            let request =
                request.header("content-type", "application/xml; charset=utf-8").body(body.to_owned());
            let password = self.0.password.as_ref().map(|password| password.expose());
            let response = server
                .begin(
                    self.0.username.iter().fold(request, |request, name| request.basic_auth(name, password)),
                )
                .await?;
            let location = response.headers().get("location").filter(|_| response.status().is_redirection());
            match location.and_then(|location| url.join(location.to_str().ok()?).ok()) {
                Some(next) => url = next,
                None => {
                    return Ok((url, String::from_utf8_lossy(&server.read(response).await?).into_owned()));
                }
            }
        }
        Err(Failure::Failed.because(format!("the calendar redirects in circles; {}", cure(None))))
    }
}

/// Large providers keep calendars on a sibling of the host that was asked, such as `p1.example.com`.
fn may_have_the_password(given: &Url, next: &Url) -> bool {
    let parent =
        |url: &Url| Some(url.domain()?.split_once('.')?.1.to_owned()).filter(|parent| parent.contains('.'));
    given.origin() == next.origin()
        || (next.scheme() == "https" && parent(given).is_some_and(|ours| Some(ours) == parent(next)))
}

fn collection(response: Node<'_, '_>, base: &Url) -> Option<Collection> {
    find(find(response, "resourcetype")?, "calendar")?;
    let href = text_of(response, "href")?;
    let name =
        text_of(response, "displayname").or_else(|| href.rsplit('/').find(|segment| !segment.is_empty()))?;
    Some(Collection { name: name.to_owned(), url: base.join(href).ok()? })
}

fn parse(xml: &str) -> Result<Document<'_>, ToolError> {
    Document::parse(xml).map_err(|_| {
        Failure::Failed.because("what answered is not CalDAV; check CAESAR_TOOLS__CALENDAR__CALDAV_URL")
    })
}

/// Skips the empty elements by which a server says that it lacks a property.
fn find<'a, 'x>(within: Node<'a, 'x>, name: &str) -> Option<Node<'a, 'x>> {
    let mut named = within.descendants().filter(|node| node.has_tag_name(name));
    named.clone().find(Node::has_children).or_else(|| named.next())
}

fn text_of<'a>(within: Node<'a, '_>, name: &str) -> Option<&'a str> {
    find(within, name)?.text().map(str::trim).filter(|text| !text.is_empty())
}
