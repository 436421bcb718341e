//! Keeps the codes of locks and alarms, and other credentials, out of what is stored or shown.

use serde_json::Value;

/// A key that ends in one of these words holds a secret.
const SECRET_WORDS: [&str; 10] = [
    "accesskey",
    "apikey",
    "authorization",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "secret",
    "secretkey",
    "token",
];
/// `code` and `pin` are secret alone or after one of these words. `status_code` and `gpio_pin` are not.
const CODE_QUALIFIERS: [&str; 16] = [
    "access", "alarm", "arm", "auth", "disarm", "door", "entry", "keypad", "lock", "master", "new", "pass",
    "pin", "security", "unlock", "user",
];

/// Blanks every field whose key names a secret, at any depth.
pub fn redacted(mut value: Value) -> Value {
    redact(&mut value);
    value
}

fn redact(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(redact),
        Value::Object(fields) => {
            for (key, field) in fields {
                if is_secret(key) {
                    *field = "[REDACTED]".into();
                } else {
                    redact(field);
                }
            }
        }
        _ => {}
    }
}

fn is_secret(key: &str) -> bool {
    let letters: String =
        key.chars().filter(char::is_ascii_alphabetic).map(|c| c.to_ascii_lowercase()).collect();
    match letters.strip_suffix("code").or(letters.strip_suffix("pin")) {
        Some(qualifier) => {
            qualifier.is_empty() || CODE_QUALIFIERS.iter().any(|word| qualifier.ends_with(word))
        }
        None => SECRET_WORDS.iter().any(|word| letters.ends_with(word)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn secrets_are_blanked_in_any_spelling_and_other_fields_are_kept() {
        for key in [
            "code",
            "PIN",
            "usercode",
            "private_key",
            "user_code",
            "userCode",
            "pin_code",
            "wifi_password",
            "X-Api-Key",
            "Authorization",
            "access_token",
        ] {
            assert_eq!(redacted(json!([{"data": {key: 1234}}])), json!([{"data": {key: "[REDACTED]"}}]));
        }
        for key in ["status_code", "code_slot", "gpio_pin", "barcode", "spin", "input_tokens", "key"] {
            assert_eq!(redacted(json!({key: 1})), json!({key: 1}));
        }
    }
}
