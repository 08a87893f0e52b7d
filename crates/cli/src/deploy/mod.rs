//! Takes a built site out of its checkout: into a bundle, or onto a host.
//!
//! A release is a config and the parcels that it names. A parcel never changes once it is written,
//! so renaming the config into place switches from one whole release to another.
//!
//! - `bundle`, `install`: the commands.
//! - `upgrade`: the reload of a running site, and the way back.
//! - `release`: a site's binaries, SQL, trees and config, made independent of the checkout.
//! - `tree`: which templates, static files and code are packed. `certificates`: which of those.
//! - `document`: the config as text that can be edited, comments and all.
//! - `store`: the directory of parcels. `parcel`: the files of one.
//! - `destination`: writes files with safe modes, atomically, and only below a root.
//! - `units`: the files for systemd and logrotate.
//! - `systemd`: what is asked of the running systemd.

mod bundle;
mod certificates;
mod destination;
mod document;
mod install;
mod parcel;
mod release;
mod store;
mod systemd;
#[cfg(test)]
mod tests;
mod tree;
mod units;
mod upgrade;

pub(crate) use bundle::{BundleArguments, bundle};
pub(crate) use install::{InstallArguments, install};

/// The running program, even if its file has been replaced since it started.
const OWN_PROGRAM: &str = "/proc/self/exe";
