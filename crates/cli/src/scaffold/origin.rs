//! Where this command's source came from. `build.rs` includes this file, and records the answer.

use std::fs;
use std::path::{Path, PathBuf};

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// The repository's root.
    Path(PathBuf),
    Git {
        url: String,
        revision: String,
    },
}

/// `root` is the repository that is being built. `None` if it is cargo's copy of one whose URL is
/// lost: cargo may delete that copy, so no project should depend on it.
pub(crate) fn of(root: &Path) -> Option<Origin> {
    let Some(database) = cargo_database(root) else {
        return Some(Origin::Path(root.to_owned()));
    };
    Some(Origin::Git {
        url: fetched_url(&fs::read_to_string(database.join("FETCH_HEAD")).ok()?)?,
        revision: revision(root)?,
    })
}

/// Cargo fetches into `git/db/NAME-HASH`, and builds in a clone at `git/checkouts/NAME-HASH/REV`.
fn cargo_database(root: &Path) -> Option<PathBuf> {
    let source = root.parent()?;
    let checkouts = source.parent()?;
    let is_cargos = checkouts.ends_with("checkouts") && root.join(".cargo-ok").exists();
    let database = checkouts.with_file_name("db").join(source.file_name()?);
    is_cargos.then_some(database)
}

/// The database has no remote, so this is the only record. Each line ends with the URL, alone or
/// after a description such as `branch 'main' of `.
fn fetched_url(fetch_head: &str) -> Option<String> {
    let description = fetch_head.lines().next()?.splitn(3, '\t').nth(2)?;
    let url = (description.split_once("' of ")).map_or(description, |(_, url)| url);
    let (scheme, rest) = url.split_once("://")?;
    // A query, like a user or a password, may be a token.
    let rest = rest.split(['?', '#']).next()?;
    let (authority, path) = rest.split_at(rest.find('/')?);
    let (user, host) = authority.rsplit_once('@').unwrap_or(("git", authority));
    // SSH needs a user, which is no secret. Git seldom records it, and forges all use `git`.
    Some(match scheme {
        "ssh" => format!("ssh://{}@{host}{path}", user.split(':').next()?),
        _ => format!("{scheme}://{host}{path}"),
    })
}

/// The directory is named for the short form, which will do if the clone does not give the long.
fn revision(root: &Path) -> Option<String> {
    let short = root.file_name()?.to_str()?;
    let read = |name: &str| fs::read_to_string(root.join(".git").join(name)).unwrap_or_default();
    let head = read("HEAD");
    let long = (head.trim().strip_prefix("ref: ")).map_or_else(|| head.clone(), read);
    Some(match long.starts_with(short) {
        true => long.trim().to_owned(),
        false => short.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn no_credential_is_kept() {
        for (recorded, kept) in [
            ("https://ann:pw@a.test/r.git", "https://a.test/r.git"),
            ("https://token@a.test:8443/r", "https://a.test:8443/r"),
            ("https://a.test/r?token=1", "https://a.test/r"),
            ("branch 'a' of https://a.test/@r", "https://a.test/@r"),
            ("ssh://ann:pw@a.test/r", "ssh://ann@a.test/r"),
            ("tag 'v1' of ssh://a.test/r", "ssh://git@a.test/r"),
        ] {
            let url = fetched_url(&format!("1478c24\tnot-for-merge\t{recorded}\n"));
            assert_eq!(url.as_deref(), Some(kept));
        }
        assert_eq!(fetched_url(""), None);
    }

    #[test]
    fn cargos_own_checkout_gives_the_url_and_revision() {
        let top = tempfile::tempdir().unwrap();
        let package = |name: &str, dependencies: &str| {
            let directory = top.path().join(name);
            fs::create_dir_all(directory.join("src")).unwrap();
            fs::write(directory.join("src/lib.rs"), "").unwrap();
            let manifest = format!("package.name = '{name}'\n[workspace]\n{dependencies}");
            fs::write(directory.join("Cargo.toml"), manifest).unwrap();
            directory
        };
        let run = |directory: &Path, program: &str, arguments: &str| {
            let output = Command::new(program)
                .args(arguments.split(' '))
                .current_dir(directory)
                .env("CARGO_HOME", top.path().join("cargo"))
                .env("CARGO_NET_OFFLINE", "false")
                .env("GIT_CONFIG_GLOBAL", "/dev/null")
                .output()
                .unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
            assert!(output.status.success(), "{output:?}");
            String::from_utf8(output.stdout).unwrap().trim().to_owned()
        };
        let only_entry = |path: &Path| path.read_dir().unwrap().next().unwrap().unwrap().path();

        let sdk = package("sdk", "");
        let commit = "-c user.name=a -c user.email=a@a.test commit --allow-empty -m a";
        for arguments in ["init", "add .", commit, commit] {
            run(&sdk, "git", arguments);
        }
        assert_eq!(of(&sdk), Some(Origin::Path(sdk.clone())));

        let url = format!("file://{}", sdk.display());
        let revision = run(&sdk, "git", "rev-parse HEAD~");
        let dependency = format!("[dependencies]\nsdk = {{ git = '{url}', rev = '{revision}' }}");
        run(&package("user", &dependency), env!("CARGO"), "fetch");
        let checkout = only_entry(&only_entry(&top.path().join("cargo/git/checkouts")));
        assert_eq!(of(&checkout), Some(Origin::Git { url, revision }));

        fs::remove_dir_all(top.path().join("cargo/git/db")).unwrap();
        assert_eq!(of(&checkout), None);
    }
}
