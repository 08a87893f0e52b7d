//! Takes a running site from the installed release to a new one, or leaves it as it was.

use std::path::Path;

use fs_err as fs;

use super::OWN_PROGRAM;
use super::destination::{Destination, PRIVATE_TEXT};

use super::store::Store;
use super::units::{CONFIG, HostFile, Needs, SERVICE_UNIT};
use crate::{Result, admin};

/// Has the running site take up `config`, or else leaves it as it was.
pub(super) fn switch(
    host: &Destination,
    store: &mut Store,
    config: &str,
    state: &Path,
) -> Result<()> {
    let previous = fs::read(CONFIG).map_err(|error| {
        let state = state.display();
        format!("a site is running in {state}, but is not installed: {error}\nhelp: stop it first")
    })?;

    host.write(CONFIG, config.as_bytes(), PRIVATE_TEXT)?;
    let Err(error) = admin::reload_at(state) else {
        return Ok(());
    };

    if let Err(failure) = host.write(CONFIG, &previous, PRIVATE_TEXT) {
        store.keep_all();
        return Err(format!(
            "{error}\nerror: the earlier config could not be put back: {failure}\n\
             help: install the earlier release before the site restarts"
        )
        .into());
    }
    if !error.is::<admin::Refused>() {
        store.keep_all();
        return Err(format!("{error}\nnote: the earlier release is installed, but either may be serving\nhelp: install again").into());
    }
    Err(format!("{error}\nnote: the earlier release is still installed and serving").into())
}

/// A running site cannot gain a credential, a writable path or another `casemate`.
pub(super) fn suggest_restart(
    error: Box<dyn std::error::Error>,
    needs: &Needs,
    files: &[HostFile],
) -> Box<dyn std::error::Error> {
    let differs = |path, content: &[u8]| !fs::read(path).is_ok_and(|present| present == content);
    let mut units = files.iter().filter(|file| file.unit == Some(SERVICE_UNIT));
    let what = if units.any(|file| differs(file.path, file.text.as_bytes())) {
        "the systemd unit"
    } else if fs::read(OWN_PROGRAM).is_ok_and(|own| differs(needs.program, &own)) {
        "`casemate` itself"
    } else {
        return error;
    };
    format!(
        "{error}\nhelp: this release changes {what}, which a reload cannot; if that is the cause, \
         run `systemctl stop casemate`, install, and start it"
    )
    .into()
}
