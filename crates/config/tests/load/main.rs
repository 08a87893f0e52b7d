//! Configs on disk, as users write them.

mod accepted;
mod confinement;
mod mutations;
mod overlays;
mod refused;
mod state_dir;

use std::fs;

use casemate_config::{Config, ConfigError, load};
use tempfile::TempDir;

/// Has every key but those that `confinement` and `state_dir` try.
const SITE: &str = include_str!("site.toml");

/// Loads `site.toml`, under `site.prod.toml` if there is an overlay. An error is as a user who is
/// in that directory sees it.
fn load_with(text: impl AsRef<[u8]>, overlay: Option<&str>) -> Result<Config, String> {
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("site.toml");
    fs::write(&path, text).unwrap();
    if let Some(overlay) = overlay {
        fs::write(directory.path().join("site.prod.toml"), overlay).unwrap();
    }
    let prefix = format!("{}/", directory.path().display());
    load(&path, overlay.map(|_| "prod")).map_err(|error| error.to_string().replace(&prefix, ""))
}

fn site() -> Config {
    load_with(SITE, None).unwrap()
}

fn shown(config: &Config, error: ConfigError) -> String {
    let prefix = format!("{}/", config.directory.display());
    error.to_string().replace(&prefix, "")
}

/// [`SITE`] with other text in place of a line.
fn site_with(number: usize, text: &str) -> String {
    let mut lines: Vec<_> = SITE.lines().collect();
    lines[number - 1] = text;
    lines.join("\n")
}

#[track_caller]
fn assert_refused(result: Result<Config, String>, place: &str, cause: &str, help: &str) {
    let message = result.map(drop).expect_err(cause);
    let lines: Vec<_> = message.lines().collect();
    assert_eq!(lines.len(), 4, "{message}");
    assert!(lines[0].contains(cause), "{message}");
    assert_eq!(lines[1], format!("  --> {place}"), "{message}");
    assert!(lines[3].starts_with("help: "), "{message}");
    assert!(lines[3].contains(help), "{message}");
}
