//! `casemate add`: one more service, with a page and a test.

use std::path::{Path, PathBuf};

use casemate_config::{Config, Program};
use casemate_route::Table;
use toml_edit::{Array, value};

use super::changes::Changes;
use super::document::Document;
use super::workspace::{Workspace, relative};
use super::{AddArguments, name, say, shown};
use crate::Result;
use crate::arguments::SiteArguments;
use crate::cargo::sudo::Invoker;

const MANIFEST: &str = include_str!("../../scaffold/service/Cargo.toml.in");
const MAIN: &str = include_str!("../../scaffold/service/main.rs.in");
const PAGE: &str = include_str!("../../scaffold/service/page.html");
const PAGE_ALONE: &str = include_str!("../../scaffold/service/page-alone.html");

pub(crate) fn add(site: &SiteArguments, arguments: &AddArguments) -> Result<()> {
    let invoker = Invoker::assume()?;
    let name = &*arguments.service;
    name::check(name)?;
    let load = || casemate_config::load(&site.config, site.env.as_deref());
    let config = load()?;
    check_room(&config, name)?;
    // As cargo names it.
    let home = fs_err::canonicalize(&config.directory)?;
    let mut workspace = Workspace::around(&home, &invoker)?;
    workspace.check_unused(name)?;
    workspace.depend_on_sdk(arguments.sdk.as_deref())?;

    let directory = place_for_crates(&config, &home, &workspace).join(name);
    if directory.symlink_metadata().is_ok() {
        let directory = shown(&directory);
        return Err(format!("{directory} exists\nhelp: move it, or choose another name").into());
    }
    let config_file = home.join(site.config.file_name().unwrap_or_default());
    let find = how_to_find(&config_file, site.env.as_deref(), &directory)?;
    let files = [
        ("Cargo.toml", MANIFEST.replace("%NAME%", name)),
        (
            "src/main.rs",
            MAIN.replace("%NAME%", name).replace("%FIND%", &find),
        ),
    ];
    let templates = &config.templates.value;
    let template = templates.join(format!("{name}.html"));
    let registered = register(name, &site.config)?;

    // The config comes last, so a running `dev` finds all that it names.
    let mut changes = Changes::default();
    changes.file(&template, page(templates))?;
    workspace.add_member(&directory, &files, &mut changes)?;
    changes.replace(&site.config, &registered)?;
    load()?;
    changes.keep();

    let here = std::env::current_dir().unwrap_or_default();
    let near = |path: &Path| shown(path.strip_prefix(&here).unwrap_or(path));
    say(&format!(
        "Added the service `{name}`, at /{name}:\n\n    {}\n    {}\n    [service.{name}] in {}\n\n\
         `casemate dev` builds and serves it, even if it is running already.\n",
        near(&directory.join("src/main.rs")),
        near(&template),
        near(&site.config),
    ));
    Ok(())
}

/// The service will be on every listener, at `/NAME`.
fn check_room(config: &Config, name: &str) -> Result<()> {
    let mut table = Table::default();
    let _ = table.insert(format!("/{name}").parse()?, true);
    for service in &config.services {
        if &*service.name == name {
            let cause = format!("the site has a service `{name}` already");
            return Err(service.location.error(cause, "choose another name").into());
        }
        for route in &service.routes {
            if let Err(true) = table.insert(route.value.clone(), false) {
                let owner = &service.name;
                let cause = format!("the route `/{name}` would tie with one of service `{owner}`");
                let help = "choose another name, or take that route from its service first";
                return Err(route.location.error(cause, help).into());
            }
        }
    }
    Ok(())
}

/// Beside the last of the site's crates that is not the site itself, or else in `services`.
fn place_for_crates(config: &Config, home: &Path, workspace: &Workspace) -> PathBuf {
    let mut crates = config
        .services
        .iter()
        .filter_map(|service| match &service.program.value {
            Program::Package(package) => workspace.directory_of(package),
            _ => None,
        });
    let sibling = crates.rfind(|own| !home.starts_with(own) && own.starts_with(&workspace.root));
    (sibling.and_then(Path::parent)).map_or_else(|| home.join("services"), Path::to_owned)
}

/// The call that gives a test its site. Cargo runs a test in its crate's directory.
fn how_to_find(config: &Path, env: Option<&str>, directory: &Path) -> Result<String> {
    let mut candidates = directory.ancestors().map(|own| own.join("casemate.toml"));
    let call = match candidates.find(|path| path.exists()) {
        Some(nearest) if nearest == config => "find()".to_owned(),
        _ => format!("at({:?})", relative(directory, config)?),
    };
    Ok(call + &env.map(|env| format!(".env({env:?})")).unwrap_or_default())
}

/// It extends the site's base template, if that has the block for it.
fn page(templates: &Path) -> &'static str {
    let base = std::fs::read_to_string(templates.join("base.html")).unwrap_or_default();
    let words: Vec<_> = (base.split(|c: char| !c.is_alphanumeric() && c != '_'))
        .filter(|word| !word.is_empty())
        .collect();
    match words.windows(2).any(|pair| pair == ["block", "content"]) {
        true => PAGE,
        false => PAGE_ALONE,
    }
}

/// The config's new text.
fn register(name: &str, path: &Path) -> Result<String> {
    let mut config = Document::read(path)?;
    let service = config.table(&["service", name])?;
    service.insert("package", value(name));
    service.insert("routes", value(Array::from_iter([format!("/{name}")])));
    service.insert(
        "templates",
        value(Array::from_iter([format!("{name}.html")])),
    );
    Ok(config.text())
}
