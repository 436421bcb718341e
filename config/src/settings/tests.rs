use super::*;

fn load(dotenv: &str, environment: &[(&str, &str)]) -> Result<Settings, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, dotenv).unwrap();
    let environment = environment.iter().map(|&(name, value)| (name.to_owned(), value.to_owned()));
    Settings::from_sources(file.path(), environment).map_err(|error| error.to_string())
}

#[test]
fn the_environment_beats_the_file_and_an_empty_value_is_unset() {
    let dotenv = "CAESAR_SERVER__PORT=1\ncaesar_llm__model=007\nCAESAR_LLM__MAX_TOKENS=";
    let settings = load(dotenv, &[("CAESAR_SERVER__PORT", "2"), ("CAESAR_LLM__MODEL", "")]).unwrap();
    assert_eq!((settings.server.address.port(), settings.llm.max_tokens), (2, 1024));
    assert_eq!(settings.llm.default.model.as_deref(), Some("007"));
}

#[test]
fn every_bad_value_is_named_with_its_line() {
    let error =
        load("\nCAESAR_SERVER__PORT=eighty", &[("CAESAR_HA__URL", "me:hunter2@ha.local")]).unwrap_err();
    let expected = ".env, line 2: CAESAR_SERVER__PORT must be a number from 1 to 65535\n\
                    CAESAR_HA__URL must be a URL that starts with http:// or https://";
    assert_eq!(error, expected);
}

#[test]
fn a_misspelt_name_is_a_warning_with_the_nearest_match() {
    let warnings = load("CAESAR_HA_URL=http://ha.local\nOTHER=1", &[]).unwrap().warnings;
    assert_eq!(warnings, [".env, line 1: CAESAR_HA_URL is not a setting; did you mean CAESAR_HA__URL?"]);
}

#[test]
fn lists_are_json_or_commas() {
    for list in [r#"["a","b"]"#, "a, b,", "[a,b]", "['a', 'b']", r#"'["a", "b"]'"#] {
        let settings = load(&format!("CAESAR_LEGION__INPROCESS_WORKERS={list}"), &[]).unwrap();
        assert_eq!(settings.legion.inprocess_workers.unwrap(), ["a", "b"], "{list}");
    }
}

#[test]
fn a_secret_may_come_from_a_file_and_is_never_printed() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "hunter2\r\n").unwrap();
    let from_file = ("CAESAR_SERVER__TOKEN_FILE", file.path().to_str().unwrap());
    let settings =
        load("CAESAR_SERVER__TOKEN=old\nCAESAR_HA__URL=http://me:hunter2@ha", &[from_file]).unwrap();
    assert!(!format!("{settings:?}").contains("hunter2"));
    assert_eq!(settings.server.token.unwrap().expose(), "hunter2");
    assert!(load("", &[from_file, ("CAESAR_SERVER__TOKEN", "x")]).unwrap_err().contains("keep one"));
    assert!(load("CAESAR_HA__TOKEN_FILE=/no/such", &[]).unwrap_err().contains("no such file"));
}

#[test]
fn the_provider_is_the_one_that_is_set_up() {
    for (dotenv, provider) in [
        ("", Provider::Ollama),
        ("CAESAR_LLM__API_KEY=k", Provider::Anthropic),
        ("OPENAI_API_KEY=k", Provider::OpenAi),
        ("ANTHROPIC_API_KEY=k\nCAESAR_LLM__OPENAI__API_KEY=k", Provider::OpenAi),
        ("ANTHROPIC_API_KEY=k\nCAESAR_LLM__OLLAMA__BASE_URL=http://127.0.0.1:11434", Provider::Ollama),
        ("OPENAI_API_KEY=k\nCAESAR_LLM__PROVIDER=Anthropic", Provider::Anthropic),
    ] {
        let llm = load(dotenv, &[]).unwrap().llm;
        assert_eq!((llm.default.provider, llm.is_unconfigured), (provider, dotenv.is_empty()), "{dotenv}");
    }
}

#[test]
fn a_vendors_key_is_not_sent_to_another_server() {
    let llm = load("OPENAI_API_KEY=k\nCAESAR_LLM__OPENAI__BASE_URL=http://box/v1", &[]).unwrap().llm;
    assert!(llm.provider_settings(Provider::OpenAi).api_key.is_none());
}

#[test]
fn tasks_and_fallbacks_have_routes() {
    let dotenv = "CAESAR_LLM__PROVIDER=openai\nCAESAR_LLM__MODEL=big\nCAESAR_LLM__FALLBACK=ollama:qwen3:4b,anthropic\n\
                  CAESAR_LLM__TASK_ROUTING__ROUTE__MODEL=small\nCAESAR_LLM__TASK_ROUTING__PROACTIVE__PROVIDER=ollama";
    let llm = load(dotenv, &[]).unwrap().llm;
    let model_choice = |provider, model: Option<&str>| ModelChoice { provider, model: model.map(Into::into) };
    assert_eq!(llm.model_choice(ModelTask::Chat), &model_choice(Provider::OpenAi, Some("big")));
    assert_eq!(llm.model_choice(ModelTask::ChooseAgent), &model_choice(Provider::OpenAi, Some("small")));
    assert_eq!(llm.model_choice(ModelTask::Unattended), &model_choice(Provider::Ollama, None));
    assert_eq!(
        llm.fallback,
        [model_choice(Provider::Ollama, Some("qwen3:4b")), model_choice(Provider::Anthropic, None)]
    );
}

#[test]
fn database_urls_follow_sqlalchemy() {
    let path = |url| load(&format!("CAESAR_DB__URL={url}"), &[]).map(|settings| settings.database.path);
    assert_eq!(path("sqlite+aiosqlite:///./var/a.db"), Ok("./var/a.db".into()));
    assert_eq!(path("sqlite:////srv/a.db"), Ok("/srv/a.db".into()));
    assert!(path("postgres://box/db").is_err() && path("sqlite:///:memory:").is_err());
}

#[test]
fn caesar_never_writes_in_the_owners_plugins_or_automations() {
    let dotenv = "CAESAR_DB__URL=sqlite:///./caesar.sqlite3\nCAESAR_PROACTIVE__AUTOMATIONS_PATH=automations";
    let settings = load(dotenv, &[]).unwrap();
    assert!(settings.legion.plugins.data_dir.ends_with("plugins-data"));
    assert!(settings.managed_automations_folder().ends_with("automations-data"));
}
