use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::Loader;

fn parse(text: &str) -> Result<Value, String> {
    let node = Loader::default().parse(Path::new("a.yaml"), text).map_err(|error| error.to_string())?;
    Ok(caesar_types::to_json(node))
}

#[test]
fn unquoted_words_mean_what_they_do_in_yaml_1_1() {
    for (word, meant) in [
        ("on", json!(true)),
        ("'on'", json!("on")),
        ("y", json!("y")),
        ("oN", json!("oN")),
        ("~", json!(null)),
        ("010", json!(8)),
        ("08", json!("08")),
        ("0x1F", json!(31)),
        ("1_000", json!(1000)),
        ("-3", json!(-3)),
        ("1:30", json!(90)),
        ("22:00:00", json!(79200)),
        ("07:00:00", json!("07:00:00")),
        ("1:60", json!("1:60")),
        (".5", json!(0.5)),
        ("1e3", json!("1e3")),
        ("1.0e3", json!("1.0e3")),
        ("1.0e+3", json!(1000.0)),
        ("1.2.3", json!("1.2.3")),
        ("!!str 12", json!("12")),
        ("2026-01-02", json!("2026-01-02")),
    ] {
        assert_eq!(parse(word), Ok(meant), "{word}");
    }
}

#[test]
fn a_merge_adds_only_the_keys_that_are_missing() {
    let merged = parse("- &a {x: 1, y: 2}\n- {<<: [*a, {z: 4, x: 0}], y: 3}").unwrap();
    assert_eq!(merged[1], json!({"map": [["y", 3], ["x", 1], ["z", 4]]}));
}

#[test]
fn hostile_files_are_refused() {
    let levels = (1..12).map(|n| format!("- &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9)));
    let chain = (1..200).map(|n| format!("- &a{n} [*a{}]\n", n - 1));
    for (text, why) in [
        (format!("- &a0 x\n{}", levels.collect::<String>()), "more than 2000000"),
        (format!("- &a0 x\n{}", chain.collect::<String>()), "64 deep"),
        ("[".repeat(100) + &"]".repeat(100), "64 deep"),
        ("&a [*a]".into(), "own anchor"),
        ("a: 1\n---\nb: 2".into(), "line 3: a second document"),
        ("a:\n\t- b".into(), "line 2: indent with plain spaces"),
    ] {
        let error = parse(&text).unwrap_err();
        assert!(error.contains(why), "{error}");
    }
}

#[test]
fn secrets_and_includes_are_read_and_a_missing_one_spoils_only_its_place() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("more")).unwrap();
    for (name, text) in [
        ("secrets.yaml", "pin: '0042'"),
        ("more/one.yaml", "[!secret pin]"),
        ("more/two.yml", "[2]"),
        (
            "main.yaml",
            "[!include_dir_merge_list more, !include more/two.yml, !secret nip, !include main.yaml]",
        ),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let loaded = caesar_types::to_json(Loader::default().load(&folder.path().join("main.yaml")).unwrap());
    assert_eq!((&loaded[0], &loaded[1]), (&json!(["0042", 2]), &json!([2])));
    assert!(loaded[2]["invalid"].as_str().unwrap().contains("no secret nip"));
    assert!(loaded[3]["invalid"].as_str().unwrap().contains("includes itself"));
}
