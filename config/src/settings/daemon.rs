//! The process itself: its database, its port, its log and its supervisors.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use super::callers::{self, NamedCaller};
use super::reader::{Reader, SettingValue, parse_choice};
use crate::{Endpoint, Secret};

#[derive(Debug, Clone)]
pub struct Database {
    pub path: PathBuf,
    /// Log every SQL statement.
    pub logs_statements: bool,
    /// Longer strings in an audit row are truncated. 0 means no limit.
    pub audit_max_string_chars: usize,
}

impl Database {
    pub(super) fn read(reader: &mut Reader) -> Self {
        Self {
            path: reader.get_with("DB__URL", sqlite_path).unwrap_or_else(|| "var/caesar.sqlite3".into()),
            logs_statements: reader.get("DB__ECHO").unwrap_or(false),
            audit_max_string_chars: reader
                .number("MEMORY__AUDIT_MAX_STRING_CHARS", 0..=1 << 30)
                .unwrap_or(16_384),
        }
    }
}

/// As in SQLAlchemy: three slashes start a relative path, and four an absolute one.
fn sqlite_path(url: &str) -> Result<PathBuf, String> {
    let path = ["sqlite:///", "sqlite+aiosqlite:///"].iter().find_map(|scheme| url.strip_prefix(scheme));
    let path = path.and_then(|path| path.split('?').next()).filter(|path| !matches!(*path, "" | ":memory:"));
    path.map(PathBuf::from).ok_or_else(|| "the URL of a file, such as sqlite:///./var/caesar.sqlite3".into())
}

#[derive(Debug, Clone)]
pub struct Server {
    pub address: SocketAddr,
    /// The owner's token.
    pub token: Option<Secret>,
    pub callers: Vec<NamedCaller>,
    pub metrics_token: Option<Secret>,
    /// How many chats may be in progress at once.
    pub max_chats: u32,
}

/// The error for a non-loopback address with no token.
#[derive(Debug, thiserror::Error)]
#[error("anyone who can reach {0} could act on the house; set CAESAR_SERVER__TOKEN, or listen on 127.0.0.1")]
pub struct UnauthenticatedAddressError(SocketAddr);

/// An IP address, or `localhost`.
pub fn parse_host(text: &str) -> Result<IpAddr, String> {
    IpAddr::read(text).map_err(|expected| format!("expected {expected}"))
}

impl Server {
    /// Where a program on this machine reaches the daemon.
    pub fn local_address(&self) -> SocketAddr {
        match self.address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, self.address.port()).into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, self.address.port()).into(),
            _ => self.address,
        }
    }

    /// Refuses a non-loopback address with no token. It runs after loading, as a flag may change the address.
    pub fn require_token_unless_loopback(&self) -> Result<(), UnauthenticatedAddressError> {
        if self.token.is_some() || self.address.ip().is_loopback() {
            Ok(())
        } else {
            Err(UnauthenticatedAddressError(self.address))
        }
    }

    pub(super) fn read(reader: &mut Reader) -> Self {
        let host: IpAddr = reader.get("SERVER__HOST").unwrap_or(Ipv4Addr::LOCALHOST.into());
        let token = reader.secret("SERVER__TOKEN");
        Self {
            address: SocketAddr::new(host, reader.number("SERVER__PORT", 1..=u16::MAX).unwrap_or(8000)),
            callers: callers::read(reader, token.as_ref()),
            token,
            metrics_token: reader.secret("METRICS__TOKEN"),
            max_chats: reader.number("SERVER__MAX_CHATS", 1..=100_000).unwrap_or(1024),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Approvals {
    /// How long an approval waits for an answer.
    pub lifetime: Duration,
    /// Where a phone reaches CAESAR. Without it, notifications have no buttons.
    pub public_url: Option<Endpoint>,
}

impl Approvals {
    pub(super) fn read(reader: &mut Reader) -> Self {
        Self {
            lifetime: reader.seconds("APPROVALS__TIMEOUT_SECONDS", 600.0),
            public_url: reader.get("SERVER__PUBLIC_URL"),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Log {
    pub level: LogLevel,
    /// `None` leaves it to whether the log goes to a terminal.
    pub format: Option<LogFormat>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum LogLevel {
    Trace,
    Debug,
    Info,
    Warning,
    Error,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LogFormat {
    Json,
    Console,
}

impl Log {
    pub(super) fn read(reader: &mut Reader) -> Self {
        use LogLevel::*;
        let levels = [
            ("TRACE", Trace),
            ("DEBUG", Debug),
            ("INFO", Info),
            ("WARN", Warning),
            ("WARNING", Warning),
            ("ERROR", Error),
            ("CRITICAL", Error),
        ];
        let formats = [("json", LogFormat::Json), ("console", LogFormat::Console)];
        Self {
            level: reader.get_with("LOG__LEVEL", |text| parse_choice(text, &levels)).unwrap_or(Info),
            format: reader.get_with("LOG__FORMAT", |text| parse_choice(text, &formats)),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Supervision {
    pub max_restarts: u32,
    /// The period in which `max_restarts` are counted.
    pub restart_window: Duration,
    pub backoff_initial: Duration,
    pub backoff_max: Duration,
    pub quarantine_duration: Duration,
    pub heartbeat_timeout: Duration,
    /// Whether the API may kill and freeze actors.
    pub allows_kill_and_freeze: bool,
}

impl Supervision {
    pub(super) fn read(reader: &mut Reader) -> Self {
        let backoff_initial = reader.number("SUPERVISION__BACKOFF_INITIAL_MS", 1..=3_600_000).unwrap_or(100);
        Self {
            max_restarts: reader.number("SUPERVISION__MAX_RESTARTS", 0..=1_000_000).unwrap_or(5),
            restart_window: reader.seconds("SUPERVISION__WINDOW_SECONDS", 60.0),
            backoff_initial: Duration::from_millis(backoff_initial),
            backoff_max: reader.seconds("SUPERVISION__BACKOFF_MAX_SECONDS", 30.0),
            quarantine_duration: reader.seconds("SUPERVISION__QUARANTINE_SECONDS", 600.0),
            heartbeat_timeout: reader.seconds("SUPERVISION__HEARTBEAT_TIMEOUT_SECONDS", 90.0),
            allows_kill_and_freeze: reader.get("SUPERVISION__DRILLS").unwrap_or(false),
        }
    }
}
