use std::path::PathBuf;

use super::*;

fn state_dir(text: &str, overlay: Option<&str>) -> Result<Option<PathBuf>, ConfigError> {
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("site.toml");
    fs::write(&path, text).unwrap();
    fs::write(
        path.with_extension("prod.toml"),
        overlay.unwrap_or_default(),
    )
    .unwrap();
    casemate_config::state_dir(&path, overlay.map(|_| "prod"))
}

#[test]
fn it_is_relative_to_the_config_and_an_overlay_replaces_it() {
    let config = load_with(format!("state_dir = 'data'\n{SITE}"), None).unwrap();
    assert_eq!(config.state_dir, Some(config.directory.join("data")));
    let found = state_dir("state_dir = '/a'", Some("state_dir = '/b'"));
    assert_eq!(found.unwrap(), Some("/b".into()));
}

#[test]
fn it_is_found_whatever_is_wrong_with_other_lines() {
    for rest in [
        "colour = 1",
        "[service.x]\nqueue = 0",
        "[log",
        "a = \"b",
        "a = 1\na = 2",
    ] {
        let found = state_dir(&format!("state_dir = '/a'\n{rest}"), Some(rest));
        assert_eq!(found.unwrap(), Some("/a".into()), "{rest}");
        assert_eq!(state_dir(rest, None).unwrap(), None, "{rest}");
    }
}

#[test]
fn a_mistake_that_touches_it_is_not_taken_for_its_absence() {
    for text in [
        "state_dir = /a",
        "state_dir = '/a",
        "state_dir = 1",
        "a = [\nstate_dir = '/a'",
    ] {
        assert!(state_dir(text, None).is_err(), "{text}");
    }
}
