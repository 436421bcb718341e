//! Callers with tokens of their own: `SERVER__CALLERS__<NAME>__TOKEN` and `__ROLE`.

use caesar_types::OWNER;

use super::reader::Reader;
use crate::Secret;
const CALLERS_PREFIX: &str = "SERVER__CALLERS__";

#[derive(Debug, Clone)]
pub struct NamedCaller {
    /// In lower case, as is the role.
    pub name: String,
    pub role: String,
    pub token: Secret,
}

pub(super) fn read(reader: &mut Reader, owner_token: Option<&Secret>) -> Vec<NamedCaller> {
    let mut callers: Vec<NamedCaller> = Vec::new();
    for upper_case_name in reader.subgroup_names_under(CALLERS_PREFIX) {
        let (name, setting) =
            (upper_case_name.to_lowercase(), format!("{CALLERS_PREFIX}{upper_case_name}__TOKEN"));
        let role = reader
            .get::<String>(&format!("{CALLERS_PREFIX}{upper_case_name}__ROLE"))
            .map_or("guest".into(), |role| role.to_lowercase());
        let is_valid_name =
            name != OWNER && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        let is_taken =
            |token| owner_token == Some(token) || callers.iter().any(|other| other.token == *token);
        match &reader.secret(&setting) {
            None => reader.reject(&setting, "must be set"),
            _ if owner_token.is_none() => {
                reader.reject(&setting, "needs CAESAR_SERVER__TOKEN too, or anyone could be the owner")
            }
            _ if !is_valid_name => {
                reader.reject(&setting, "must name a caller in letters, digits, _ and -, and not as owner")
            }
            Some(token) if is_taken(token) => reader.reject(&setting, "must differ from every other token"),
            Some(token) => callers.push(NamedCaller { name, role, token: token.clone() }),
        }
    }
    callers
}
