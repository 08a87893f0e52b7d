//! The directories whose files the public may come to see: the templates, what static services
//! serve, and commands' `code`.

use std::path::{Path, PathBuf};

use casemate_config::{Config, Located, Program, Service, StaticRoot};

use crate::Result;
use crate::site::Site;

/// The directory of the host that `service` serves, if it is such a service.
pub(crate) fn static_root(service: &Service) -> Option<Located<PathBuf>> {
    let Program::Static(files) = &service.program.value else {
        return None;
    };
    let StaticRoot::Path(path) = &files.root else {
        return None;
    };
    Some(Located {
        value: path.clone(),
        location: service.program.location.clone(),
    })
}

/// Whoever can replace one of these chooses what root mounts, and what the site's pages say.
pub(super) fn all(config: &Config) -> Vec<PathBuf> {
    let templates = config.has_publisher().then(|| config.templates.clone());
    let roots = config.services.iter().filter_map(static_root);
    templates
        .into_iter()
        .chain(roots)
        .chain(config.services.iter().filter_map(|own| own.code.clone()))
        .map(|tree| tree.value)
        .collect()
}

/// `tree` must exist, and must have nothing in it that is the site's own.
pub(crate) fn check(site: &Site, tree: &Located<PathBuf>) -> Result<()> {
    let shown = tree.value.display();
    let real = (tree.value.canonicalize().ok()).filter(|real| real.is_dir());
    let real = real.ok_or_else(|| {
        let help = "create it, or name another; paths are relative to the config";
        (tree.location).error(format!("there is no directory {shown}"), help)
    })?;
    let overlaps = |other: &Path| {
        let names = [other.canonicalize(), std::path::absolute(other)];
        (names.into_iter().flatten())
            .any(|other| other.starts_with(&real) || real.starts_with(other))
    };

    let config = &site.config;
    for directory in &config.directories {
        if (directory.path.as_ref()).is_some_and(|path| overlaps(&path.value)) {
            let name = &directory.name;
            let cause =
                format!("{shown} overlaps directory `{name}`, which is for services to write");
            let help = format!(
                "keep the two apart; to serve that one, write `static = {{ directory = \"{name}\" }}`"
            );
            return Err(tree.location.error(cause, help).into());
        }
    }
    let mut private = super::private_files(config, Vec::new());
    private.push(site.state_directory.clone());
    private.extend(config.log.directory.clone());
    if let Some(other) = private.iter().find(|other| overlaps(other)) {
        let cause = format!(
            "{shown} overlaps {}, which must stay private",
            other.display()
        );
        let help = "give these files a directory of their own, such as \"static\", \"templates\" or \"app\"";
        return Err(tree.location.error(cause, help).into());
    }
    Ok(())
}
