//! What pubd is told.

use std::path::Path;

use casemate_config::Located;
use casemate_pubd::{Named, Settings};

use crate::Site;

impl Site {
    /// `None` if the site has no pubd. The template directory must exist, and is not read.
    pub fn publisher_settings(&self) -> crate::Result<Option<Settings>> {
        let config = &self.config;
        if !config.has_publisher() {
            return Ok(None);
        }
        let directory = &config.templates;
        if !directory.value.is_dir() {
            let cause = format!(
                "there is no template directory {}",
                directory.value.display()
            );
            let help = "create it, or name another with `directory` under [templates]; paths are \
                        relative to the config";
            return Err(directory.location.error(cause, help).into());
        }
        let users = (config.services.iter()).filter(|own| !own.templates.is_empty());
        let pages = config.error_pages.iter();
        Ok(Some(Settings {
            directory: directory.value.clone(),
            shown_as: as_typed(&directory.value),
            vars: config.vars.clone(),
            grants: users
                .map(|own| {
                    (
                        own.name.to_string(),
                        own.templates.iter().map(named).collect(),
                    )
                })
                .collect(),
            error_pages: pages.map(|(status, name)| (*status, named(name))).collect(),
            only_check: false,
        }))
    }
}

fn named(name: &Located<String>) -> Named {
    Named {
        name: name.value.clone(),
        location: name.location.to_string(),
    }
}

/// From the current directory if it is under that, unless that is the root, as under systemd.
fn as_typed(directory: &Path) -> String {
    let here = std::env::current_dir().ok();
    let here = here.filter(|here| here.parent().is_some() && here != directory);
    let short = here.and_then(|here| directory.strip_prefix(here).ok());
    short.unwrap_or(directory).display().to_string()
}
