//! `casemate bundle`: a directory that runs, and installs, wherever it is put.

use std::path::{Path, PathBuf};

use clap::Args;
use fs_err as fs;

use super::OWN_PROGRAM;
use super::destination::{Destination, PRIVATE_TEXT, PROGRAM, TEXT};
use super::release::{Release, secret_files};
use super::store::{self, Store};
use crate::Result;
use crate::arguments::SiteArguments;

const STORE: &str = "site";
/// Tells a bundle from a site's own directory, which also has a `casemate.toml`.
const MARK: &str = ".casemate-bundle";

#[derive(Args)]
pub(crate) struct BundleArguments {
    /// A new or empty directory, or an earlier bundle
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

pub(crate) fn bundle(site: &SiteArguments, arguments: &BundleArguments) -> Result<()> {
    let release = Release::read(site)?;
    let secrets = secret_files(&release.document);
    let has_password = release.has_password();
    release.refuse_within_a_tree(&arguments.directory)?;
    refuse_other_content(&arguments.directory)?;

    let destination = Destination::create(&arguments.directory)?;
    // First, so that a bundle that was interrupted can be made again.
    let mark = "`casemate bundle` made this directory, and may replace what is in it.\n";
    destination.write(MARK, mark.as_bytes(), TEXT)?;
    let mut store = Store::open(&destination, STORE)?;
    let config = release.pack(&mut store)?;
    destination.write("casemate", &fs::read(OWN_PROGRAM)?, PROGRAM)?;
    let mode = if has_password { PRIVATE_TEXT } else { TEXT };
    destination.write("casemate.toml", config.as_bytes(), mode)?;
    store.commit()?;

    let shown = arguments.directory.display();
    println!("bundled the site in {shown}; on the host, run `sudo ./casemate install` in it");
    if has_password {
        println!(
            "note: the bundle's config has a database's password; to keep it out, write \
             `url = {{ secret = \"NAME\", engine = \"ENGINE\" }}`"
        );
    }
    for (name, file) in secrets {
        let file = file.display();
        println!("note: the secret `{name}` is not in the bundle; the host must have it at {file}");
    }
    Ok(())
}

fn refuse_other_content(directory: &Path) -> Result<()> {
    let is_free = !directory.exists()
        || directory.join(MARK).is_file()
        || (directory.is_dir() && store::list(directory)?.is_empty());
    if is_free {
        return Ok(());
    }
    let shown = directory.display();
    Err(format!("{shown} exists, and is not a bundle\nhelp: name a new or empty directory").into())
}
