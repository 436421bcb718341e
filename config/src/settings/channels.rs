//! The channels by which CAESAR reaches each person. Each map's keys are `owner` or a named caller.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use caesar_types::{OWNER, Source};
use serde::{Deserialize, Serialize};

use super::reader::{Reader, SettingValue, parse_choice};
use super::{NtfySettings, Settings};
use crate::{Endpoint, Secret};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChannelKind {
    Telegram,
    /// Home Assistant's companion app.
    App,
    Ntfy,
}

impl ChannelKind {
    /// In the default order of preference.
    pub const ALL: [Self; 3] = [Self::Telegram, Self::App, Self::Ntfy];

    pub fn name(self) -> &'static str {
        match self {
            Self::Telegram => "telegram",
            Self::App => "app",
            Self::Ntfy => "ntfy",
        }
    }

    /// The source of a chat that comes by this channel.
    pub fn source(self) -> Source {
        match self {
            Self::Telegram => Source::Telegram,
            Self::App => Source::App,
            Self::Ntfy => Source::Ntfy,
        }
    }

    pub fn of_source(source: Source) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.source() == source)
    }
}

impl Display for ChannelKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl SettingValue for ChannelKind {
    fn read(text: &str) -> Result<Self, String> {
        parse_choice(text, &Self::ALL.map(|kind| (kind.name(), kind)))
    }
}

#[derive(Debug, Clone, Default)]
pub struct Channels {
    /// Every kind, the preferred one first.
    pub preference_order: Vec<ChannelKind>,
    pub telegram: Option<Telegram>,
    /// Each person's service in the `notify` domain, such as `mobile_app_pixel`.
    pub app_services: BTreeMap<String, String>,
    pub ntfy_topics: BTreeMap<String, NtfySettings>,
}

#[derive(Debug, Clone)]
pub struct Telegram {
    pub token: Secret,
    pub base_url: Endpoint,
    /// Each person's user id.
    pub users: BTreeMap<String, i64>,
}

impl Channels {
    pub fn is_empty(&self) -> bool {
        self.telegram.is_none() && self.app_services.is_empty() && self.ntfy_topics.is_empty()
    }

    /// A person's channels, the preferred one first.
    pub fn kinds_for_person(&self, person: &str) -> Vec<ChannelKind> {
        let reaches_person = |kind: &ChannelKind| match kind {
            ChannelKind::Telegram => self.telegram.as_ref().is_some_and(|bot| bot.users.contains_key(person)),
            ChannelKind::App => self.app_services.contains_key(person),
            ChannelKind::Ntfy => self.ntfy_topics.contains_key(person),
        };
        self.preference_order.iter().copied().filter(reaches_person).collect()
    }

    /// Everyone who has a channel, in order of name.
    pub fn people(&self) -> Vec<&str> {
        let users = self.telegram.iter().flat_map(|bot| bot.users.keys());
        let mut people: Vec<_> = users
            .chain(self.app_services.keys())
            .chain(self.ntfy_topics.keys())
            .map(String::as_str)
            .collect();
        people.sort_unstable();
        people.dedup();
        people
    }

    /// Call it last, because it reads the other parts of `settings`.
    pub(super) fn read(reader: &mut Reader, settings: &Settings) -> Self {
        let mut order = Vec::new();
        for kind in
            reader.get::<Vec<ChannelKind>>("CHANNELS__ORDER").into_iter().flatten().chain(ChannelKind::ALL)
        {
            if !order.contains(&kind) {
                order.push(kind);
            }
        }
        let app_services =
            read_for_each_person(reader, settings, "CHANNELS__APP__SERVICES__", |reader, name| {
                if reader.is_set(name) && settings.home.is_none() {
                    reader.reject(name, "needs CAESAR_HA__URL and CAESAR_HA__TOKEN too");
                }
                reader.get_with(name, read_notify_service)
            });
        let mut ntfy_topics =
            read_for_each_person(reader, settings, "CHANNELS__NTFY__TOPICS__", NtfySettings::read_with_topic);
        // The owner gets the notify topic only if the built-in notify worker is enabled.
        if let Some(notify) = &settings.tools.notify
            && settings.legion.is_worker_enabled("notify")
        {
            ntfy_topics.entry(OWNER.into()).or_insert_with(|| notify.clone());
        }
        Self {
            preference_order: order,
            telegram: Telegram::read(reader, settings),
            app_services,
            ntfy_topics,
        }
    }
}

impl Telegram {
    fn read(reader: &mut Reader, settings: &Settings) -> Option<Self> {
        const TOKEN: &str = "CHANNELS__TELEGRAM__TOKEN";
        let mut user_ids = Vec::new();
        let users = read_for_each_person(reader, settings, "CHANNELS__TELEGRAM__USERS__", |reader, name| {
            let id = reader.get_with(name, |text| match text.parse::<i64>() {
                Ok(id) if user_ids.contains(&id) => Err("an id that no other caller has".into()),
                Ok(id) if id > 0 => Ok(id),
                _ => Err("a person's numeric id; write to the bot, and the log shows it".into()),
            });
            user_ids.extend(id);
            id
        });
        let base_url =
            reader.get("CHANNELS__TELEGRAM__BASE_URL").or_else(|| "https://api.telegram.org".parse().ok());
        let token = reader.secret(TOKEN);
        // It goes into each URL's path.
        let is_valid_token =
            |token: &Secret| token.expose().chars().all(|c| c.is_ascii_alphanumeric() || ":_-".contains(c));
        match &token {
            None if !users.is_empty() => {
                reader.reject(TOKEN, "must be set, to the token that @BotFather gave")
            }
            Some(token) if !is_valid_token(token) => {
                reader.reject(TOKEN, "must be a bot's token, such as 123456:ABC-DEF")
            }
            _ => {}
        }
        Some(Self { token: token?, base_url: base_url?, users })
    }
}

/// Reads `<prefix><CALLER>` for the owner and for each named caller.
fn read_for_each_person<T>(
    reader: &mut Reader,
    settings: &Settings,
    prefix: &str,
    mut read: impl FnMut(&mut Reader, &str) -> Option<T>,
) -> BTreeMap<String, T> {
    let people = [OWNER].into_iter().chain(settings.server.callers.iter().map(|caller| &*caller.name));
    let values = people
        .filter_map(|person| {
            Some((person.to_owned(), read(reader, &format!("{prefix}{}", person.to_uppercase()))?))
        })
        .collect();
    for name in reader.unknown_names_under(prefix) {
        let problem =
            format!("is for a caller that does not exist; set CAESAR_SERVER__CALLERS__{name}__TOKEN");
        reader.reject(&format!("{prefix}{name}"), problem);
    }
    values
}

fn read_notify_service(text: &str) -> Result<String, String> {
    let text = text.to_lowercase();
    let name = text.strip_prefix("notify.").unwrap_or(&text);
    if !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        Ok(name.to_owned())
    } else {
        Err("a phone's service, such as notify.mobile_app_pixel".into())
    }
}
