//! A service's `settings`, and `[vars]`.

use super::pages::{assert_last_lines_refused, service_with};
use super::*;

const START: &str = "package = 'a'\n[service.a.settings]";

fn with(lines: &str) -> Result<Config, String> {
    load_with(service_with(&format!("{START}\n{lines}")), None)
}

fn secrets(config: &Config) -> Vec<&str> {
    config.services[0]
        .secrets
        .iter()
        .map(|name| &**name)
        .collect()
}

#[test]
fn any_toml_becomes_json() {
    for (toml, json) in [
        ("-7", "-7"),
        ("0xff", "255"),
        ("1_000.5", "1000.5"),
        ("+2e0", "2.0"),
        ("true", "true"),
        ("'\"é\\'", r#""\"é\\""#),
        ("1979-05-27 07:32:00Z", r#""1979-05-27T07:32:00Z""#),
        ("1979-05-27", r#""1979-05-27""#),
        ("07:32:00", r#""07:32:00""#),
        ("[1, 1, [], { b = {} }]", r#"[1,1,[],{"b":{}}]"#),
    ] {
        let config = with(&format!("a = {toml}\n[vars]\na = {toml}")).unwrap();
        assert_eq!(config.vars, format!("{{\"a\":{json}}}"));
        assert_eq!(config.services[0].settings.json, config.vars);
    }
}

#[test]
fn what_json_cannot_hold_is_refused() {
    let deep = format!("a = {}{}", "[".repeat(33), "]".repeat(33));
    let cases = [
        ("a = nan", "not a number"),
        ("a = [-inf]", "infinite"),
        ("a = 9223372036854775808", "64 bits"),
        (&deep, "deeper than the limit"),
    ];
    assert_last_lines_refused(START, &cases);
    assert_last_lines_refused("package = 'a'\n[vars]", &cases);
    let large = format!("settings.a = '{}'", "a".repeat(256 * 1024));
    let cases = [
        ("settings = 5", "must be a table"),
        (&large, "over the limit"),
    ];
    assert_last_lines_refused("package = 'a'", &cases);
}

#[test]
fn naming_a_secret_at_any_depth_grants_it() {
    let config = with("a = [{ b = { secret = 'key' } }]\nc.secret = 'key'").unwrap();
    assert_eq!(secrets(&config), ["key"]);
    let both = service_with("package = 'a'\nsecrets = ['key']\nsettings.a.secret = 'key'");
    assert_eq!(secrets(&load_with(both, None).unwrap()), ["key"]);
    for plain in [
        "secret = 'key'",
        "a = { id = 1, secret = 'key' }",
        "a.secret = true",
    ] {
        assert!(secrets(&with(plain).unwrap()).is_empty(), "{plain}");
    }
    let text = service_with(&format!("{START}\na = {{ secret = 'key' }}"));
    let replaced = load_with(text, Some("service.a.settings.a = 'none'")).unwrap();
    assert!(secrets(&replaced).is_empty());

    assert_last_lines_refused(
        START,
        &[
            ("a = { secret = 'kye' }", "did you mean `key`?"),
            (
                "[vars]\na = { secret = 'key' }",
                "every template can show them",
            ),
        ],
    );
}

#[test]
fn an_overlay_never_merges_a_secret_with_a_table() {
    let (secret, table) = ("a.b = { secret = 'key' }", "a.b = { id = 1 }");
    for (own, change, json, granted) in [
        (table, secret, r#"{"a":{"b":{"secret":"key"}}}"#, 1),
        (secret, table, r#"{"a":{"b":{"id":1}}}"#, 0),
        ("a = 1", "secret = 'key'", r#"{"a":1,"secret":"key"}"#, 0),
    ] {
        let text = service_with(&format!("{START}\n{own}"));
        let config = load_with(text, Some(&format!("service.a.settings.{change}"))).unwrap();
        assert_eq!(config.services[0].settings.json, json);
        assert_eq!(secrets(&config).len(), granted);
    }
}

#[test]
fn a_secret_in_settings_is_under_custody_and_the_limit() {
    let error = with("a.secret = 'key'\n[identity]\nissuer = 'a'\nkey = 'key'").unwrap_err();
    assert!(error.contains("it is the identity key"), "{error}");
    assert!(error.contains("remove it from `settings`"), "{error}");

    let many = |count| {
        let named = (0..count).map(|n| format!("s{n}.secret = 's{n}'\n"));
        let declared = (0..count).map(|n| format!("[secret.s{n}]\nfile = 's{n}'\n"));
        with(&String::from_iter(named.chain(declared)))
    };
    assert!(many(128).is_ok());
    assert!(many(129).unwrap_err().contains("limit of 128"));
}

#[test]
fn no_error_quotes_a_setting() {
    for lines in [
        "[service.a.settings]\na = hunter2",
        "[service.a.settings]\na = 'hunter2",
        "[service.a.settings]\na = 1\na = 'hunter2'",
        "[service.a.settings.b]\na = \"hunter2\\q\"",
        "[service.a.settings]\na = [\n'hunter2' 1,\n]",
        "[service.a.settings]\na = { secret = 'hunter2' }",
        "settings = 'hunter2'",
        "settings = { a = 'hunter2', b = nan }",
        "setings = { a = 'hunter2' }",
        "[service]\nb = { settings = { a = 'hunter2' }, queue = 0 }",
    ] {
        let text = service_with(&format!("package = 'a'\n{lines}"));
        let error = load_with(text, None).map(drop).expect_err(lines);
        assert!(!error.contains("hunter2"), "{error}");
    }
}
