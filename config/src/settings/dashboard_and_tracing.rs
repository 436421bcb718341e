//! Settings for the dashboard and for tracing.

use std::time::Duration;

use super::reader::Reader;
use crate::{Endpoint, Secret};

#[derive(Debug, Clone)]
pub struct Dashboard {
    pub token: Secret,
    /// The key that signs the dashboard's login cookie.
    pub signing_key: Option<Secret>,
    /// Rows on one page of the log.
    pub audit_page_size: u32,
    pub cookie_name: String,
    pub cookie_max_age: Duration,
    /// The address of Home Assistant's ingress proxy. It has logged its user in already.
    pub ingress_address: Option<std::net::IpAddr>,
}

impl Dashboard {
    pub(super) fn read(reader: &mut Reader) -> Option<Self> {
        let cookie_name = reader.get_with("DASHBOARD__COOKIE_NAME", |name| {
            let is_valid_name = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
            if is_valid_name { Ok(name.to_owned()) } else { Err("letters, digits, _, - and dots".to_owned()) }
        });
        Some(Self {
            signing_key: reader.secret("DASHBOARD__SIGNING_KEY"),
            audit_page_size: reader.number("DASHBOARD__HISTORY_LIMIT", 1..=10_000).unwrap_or(100),
            cookie_name: cookie_name.unwrap_or_else(|| "caesar_dashboard".to_owned()),
            cookie_max_age: reader.seconds("DASHBOARD__COOKIE_MAX_AGE_SECONDS", 604_800.0),
            ingress_address: reader.get_with("DASHBOARD__INGRESS_ADDRESS", |text| {
                text.parse().map_err(|_| "an IP address".to_owned())
            }),
            // Read last, so that the other names count as known settings even if there is no token.
            token: reader.secret("DASHBOARD__TOKEN")?,
        })
    }
}

/// The `OTEL_*` variables that may stand in `.env`. The SDK reads the others from the environment.
#[derive(Debug, Clone)]
pub struct Tracing {
    pub url: url::Url,
    pub headers: Vec<(String, Secret)>,
    pub service_name: Option<String>,
}

impl Tracing {
    pub(super) fn read(reader: &mut Reader) -> Option<Self> {
        let otel_variable = |name: &str| {
            reader.unprefixed_secret(&format!("OTEL_{name}")).map(|text| text.expose().to_owned())
        };
        let otel_variable_equals =
            |name, value: &str| otel_variable(name).is_some_and(|text| text.eq_ignore_ascii_case(value));
        let exporter_variable = |name| {
            otel_variable(&format!("EXPORTER_OTLP_TRACES_{name}"))
                .or(otel_variable(&format!("EXPORTER_OTLP_{name}")))
        };
        if otel_variable_equals("SDK_DISABLED", "true") || otel_variable_equals("TRACES_EXPORTER", "none") {
            return None;
        }
        let is_full_url = otel_variable("EXPORTER_OTLP_TRACES_ENDPOINT").is_some();
        let problem = match (
            exporter_variable("ENDPOINT")?.parse::<Endpoint>(),
            exporter_variable("PROTOCOL").as_deref(),
        ) {
            (Ok(endpoint), None | Some("http/protobuf")) => {
                let headers =
                    exporter_variable("HEADERS").unwrap_or_default().replace('&', "%26").replace('+', "%2B");
                let headers = headers.replace(',', "&");
                let headers = url::form_urlencoded::parse(headers.as_bytes());
                return Some(Self {
                    url: if is_full_url { endpoint.url().clone() } else { endpoint.join("v1/traces") },
                    headers: headers
                        .map(|(name, value)| (name.trim().to_owned(), value.trim().into()))
                        .collect(),
                    service_name: otel_variable("SERVICE_NAME"),
                });
            }
            (Ok(_), _) => {
                "OTEL_EXPORTER_OTLP_PROTOCOL can only be http/protobuf, usually on port 4318".to_owned()
            }
            (Err(expected), _) => format!("OTEL_EXPORTER_OTLP_ENDPOINT must be {expected}"),
        };
        // These variables are often set for a whole machine, so they must not stop a start.
        reader.warnings.push(format!("tracing is off: {problem}"));
        None
    }
}
