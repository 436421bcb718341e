//! Finds the user's calendars from whichever of the server's addresses was given, and fetches events.

use std::time::Duration;

use caesar_config::settings;
use caesar_gate::{ToolError, ToolErrorKind};
use chrono::TimeDelta;
use http_auth::{PasswordClient, PasswordParams};
use reqwest::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use reqwest::{Method, Response, StatusCode, Url};
use roxmltree::{Document, Node};

use super::TimeRange;
use crate::builtin::http_service::HttpService;

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REDIRECTS: usize = 4;
const PROPFIND_BODY: &str = r#"<propfind xmlns="DAV:" xmlns:c="urn:ietf:params:xml:ns:caldav"><prop>
    <resourcetype/><displayname/><current-user-principal/><c:calendar-home-set/></prop></propfind>"#;

/// One calendar on the server.
pub(super) struct CalendarCollection {
    pub(super) name: String,
    pub(super) url: Url,
}

pub(super) struct CalDav<'a>(pub(super) &'a settings::Calendar);

impl CalDav<'_> {
    pub(super) async fn calendars(&self) -> Result<Vec<CalendarCollection>, ToolError> {
        let configured_url = self.0.url.url();
        let mut found = self.discover(configured_url.clone()).await;
        if let (Err(_), Ok(well_known)) = (&found, configured_url.join("/.well-known/caldav")) {
            found = self.discover(well_known).await.or(found);
        }
        let mut calendars = found?;
        let is_named = |calendar: &CalendarCollection, name: &String| {
            calendar.name.to_lowercase() == name.to_lowercase()
        };
        if let Some(missing) =
            self.0.names.iter().find(|name| !calendars.iter().any(|calendar| is_named(calendar, name)))
        {
            let all: Vec<_> = calendars.iter().map(|calendar| calendar.name.as_str()).collect();
            let hint = format!("CAESAR_TOOLS__CALENDAR__CALENDAR_NAMES can name {}", all.join(", "));
            return Err(ToolErrorKind::Failed.because(format!("there is no calendar {missing}; {hint}")));
        }
        calendars.retain(|calendar| {
            self.0.names.is_empty() || self.0.names.iter().any(|name| is_named(calendar, name))
        });
        Ok(calendars)
    }

    /// Follows `current-user-principal` and `calendar-home-set` links until a URL lists calendars.
    async fn discover(&self, mut url: Url) -> Result<Vec<CalendarCollection>, ToolError> {
        for _ in 0..3 {
            let (response_url, xml) = self.request("PROPFIND", url, PROPFIND_BODY).await?;
            let document = parse(&xml)?;
            let responses = document.descendants().filter(|node| node.has_tag_name("response"));
            let calendars: Vec<_> =
                responses.filter_map(|response| parse_calendar(response, &response_url)).collect();
            if !calendars.is_empty() {
                return Ok(calendars);
            }
            let linked_url = |property| {
                let hrefs = document
                    .descendants()
                    .filter(|node| node.has_tag_name(property))
                    .filter_map(|node| text_of(node, "href"));
                // Radicale 3.1 names the root as a home.
                hrefs.filter_map(|href| response_url.join(href).ok()).find(|next| *next != response_url)
            };
            match linked_url("calendar-home-set").or_else(|| linked_url("current-user-principal")) {
                Some(next) => url = next,
                None => break,
            }
        }
        Err(ToolErrorKind::Failed
            .because("no calendar was found; check CAESAR_TOOLS__CALENDAR__CALDAV_URL and __USERNAME"))
    }

    /// The iCalendar text of each event near `time_range`. It asks for two more days on each side, because
    /// servers put all-day events in zones of their own.
    pub(super) async fn fetch_ics(
        &self,
        calendar: &Url,
        time_range: &TimeRange,
    ) -> Result<Vec<String>, ToolError> {
        let [start, end] = [time_range.start - TimeDelta::days(2), time_range.end + TimeDelta::days(2)]
            .map(|time| time.format("%Y%m%dT%H%M%SZ").to_string());
        let query = format!(
            r#"<calendar-query xmlns="urn:ietf:params:xml:ns:caldav" xmlns:d="DAV:"><d:prop><calendar-data/></d:prop>
            <filter><comp-filter name="VCALENDAR"><comp-filter name="VEVENT"><time-range start="{start}" end="{end}"/>
            </comp-filter></comp-filter></filter></calendar-query>"#
        );
        let (_, xml) = self.request("REPORT", calendar.clone(), &query).await?;
        let document = parse(&xml)?;
        let data = document.descendants().filter(|node| node.has_tag_name("calendar-data"));
        Ok(data.filter_map(|node| node.text().map(Into::into)).collect())
    }

    /// Follows redirects. Returns the final URL and the body of its response.
    async fn request(&self, method: &str, mut url: Url, body: &str) -> Result<(Url, String), ToolError> {
        let hint = |status| match status {
            Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                "check CAESAR_TOOLS__CALENDAR__USERNAME and __PASSWORD"
            }
            _ => "check CAESAR_TOOLS__CALENDAR__CALDAV_URL",
        };
        let server = HttpService {
            name: "the calendar",
            url: &self.0.url,
            timeout: TIMEOUT,
            secrets: self.0.password.iter().collect(),
            hint,
        };
        let method =
            Method::from_bytes(method.as_bytes()).map_err(|error| ToolErrorKind::Failed.because(error))?;
        for _ in 0..=MAX_REDIRECTS {
            if !may_send_password(self.0.url.url(), &url) {
                let other_origin = url.origin().ascii_serialization();
                return Err(ToolErrorKind::Failed.because(format!(
                    "the calendar points to {other_origin}; if you trust it, make that its URL"
                )));
            }
            let request = || {
                let request = caesar_net::client().request(method.clone(), url.clone()).header("depth", "1");
                request.header("content-type", "application/xml; charset=utf-8").body(body.to_owned())
            };
            let password = self.0.password.as_ref().map(|password| password.expose());
            let mut response = match &self.0.username {
                Some(username) => {
                    server.send_without_status_check(request().basic_auth(username, password)).await?
                }
                None => server.send_without_status_check(request()).await?,
            };
            if let Some(authorization) = self.answer_digest_challenge(&response, &method, body) {
                response =
                    server.send_without_status_check(request().header(AUTHORIZATION, authorization)).await?;
            }
            let location =
                if response.status().is_redirection() { response.headers().get("location") } else { None };
            match location.and_then(|location| url.join(location.to_str().ok()?).ok()) {
                Some(next) => url = next,
                None => {
                    return Ok((
                        url,
                        String::from_utf8_lossy(&server.read_response(response).await?).into_owned(),
                    ));
                }
            }
        }
        Err(ToolErrorKind::Failed.because(format!("the calendar redirects in circles; {}", hint(None))))
    }

    /// The `Authorization` header to try again with. `None` unless the response asks for Digest.
    fn answer_digest_challenge(&self, response: &Response, method: &Method, body: &str) -> Option<String> {
        if response.status() != StatusCode::UNAUTHORIZED {
            return None;
        }
        let mut challenges =
            response.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let mut client = challenges.find_map(|challenge| PasswordClient::try_from(challenge).ok())?;
        let credentials = PasswordParams {
            username: self.0.username.as_deref()?,
            password: self.0.password.as_ref()?.expose(),
            uri: &response.url()[url::Position::BeforePath..url::Position::AfterQuery],
            method: method.as_str(),
            body: Some(body.as_bytes()),
        };
        client.respond(&credentials).ok()
    }
}

/// Large providers keep calendars on a sibling of the host that was asked, such as `p1.example.com`.
fn may_send_password(configured_url: &Url, next: &Url) -> bool {
    let parent_domain = |url: &Url| {
        Some(url.domain()?.split_once('.')?.1.to_owned()).filter(|parent_domain| parent_domain.contains('.'))
    };
    configured_url.origin() == next.origin()
        || (next.scheme() == "https"
            && parent_domain(configured_url)
                .is_some_and(|configured_domain| Some(configured_domain) == parent_domain(next)))
}

fn parse_calendar(response: Node<'_, '_>, base: &Url) -> Option<CalendarCollection> {
    find_element(find_element(response, "resourcetype")?, "calendar")?;
    let href = text_of(response, "href")?;
    let name =
        text_of(response, "displayname").or_else(|| href.rsplit('/').find(|segment| !segment.is_empty()))?;
    Some(CalendarCollection { name: name.to_owned(), url: base.join(href).ok()? })
}

fn parse(xml: &str) -> Result<Document<'_>, ToolError> {
    Document::parse(xml).map_err(|_| {
        ToolErrorKind::Failed.because("what answered is not CalDAV; check CAESAR_TOOLS__CALENDAR__CALDAV_URL")
    })
}

/// Skips the empty elements by which a server says that it lacks a property.
fn find_element<'a, 'x>(ancestor: Node<'a, 'x>, name: &str) -> Option<Node<'a, 'x>> {
    let mut named = ancestor.descendants().filter(|node| node.has_tag_name(name));
    named.clone().find(Node::has_children).or_else(|| named.next())
}

fn text_of<'a>(ancestor: Node<'a, '_>, name: &str) -> Option<&'a str> {
    find_element(ancestor, name)?.text().map(str::trim).filter(|text| !text.is_empty())
}
