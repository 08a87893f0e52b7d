//! The UID map. A member keeps its number for good, even after it has left the config, so no new
//! member ever owns an old one's files.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use casemate_wire::control::Member;
use nix::unistd::{Gid, Group, Uid};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::error::Step;

const FORMAT: u32 = 1;

/// Above the numbers that systemd reserves, and below the subordinate ranges.
const RANGE: Range<u32> = 70_000..100_000;
/// For a container that has only 65,536 numbers.
const NARROW_RANGE: Range<u32> = 30_000..60_000;

/// A UID, and the GID of the same number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct User(u32);

impl User {
    pub(crate) fn id(self) -> u32 {
        self.0
    }
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    uids: BTreeMap<String, User>,
}

pub(crate) struct UserMap {
    file: PathBuf,
    stored: Stored,
}

impl UserMap {
    pub(crate) fn open(state: &Path) -> Result<Self, Error> {
        let file = state.join("uids.toml");
        let shown = file.display();
        let stored = match fs::read_to_string(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Stored {
                format: FORMAT,
                uids: BTreeMap::new(),
            },
            text => toml::from_str(&text.step(format_args!("read {shown}"))?).map_err(|error| {
                Error::new(format_args!("{shown} is damaged: {error}"))
                    .help("restore it from a backup")
            })?,
        };
        if stored.format != FORMAT {
            return Err(Error::new(format_args!("{shown} is from a later Casemate"))
                .help("upgrade Casemate"));
        }
        Ok(Self { file, stored })
    }

    /// The member's user. A new one is on disk before it is returned.
    pub(crate) fn user(&mut self, member: &Member) -> Result<User, Error> {
        let name = member.to_string();
        if let Some(&user) = self.stored.uids.get(&name) {
            if is_the_hosts(user)? {
                let cause = format!(
                    "{member} has UID {}, which is now a user or group of this host",
                    user.0
                );
                return Err(Error::new(cause).help("give that user or group another number"));
            }
            return Ok(user);
        }
        for user in range()?.map(User) {
            if !self.stored.uids.values().any(|&taken| taken == user) && !is_the_hosts(user)? {
                self.stored.uids.insert(name, user);
                self.save()
                    .step(format_args!("write {}", self.file.display()))?;
                return Ok(user);
            }
        }
        Err(Error::new(format_args!("no UID is left for {member}")))
    }

    fn save(&self) -> io::Result<()> {
        let text = toml::to_string(&self.stored).map_err(io::Error::other)?;
        let draft = self.file.with_extension("new");
        let mut file = File::create(&draft)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(draft, &self.file)
    }
}

fn is_the_hosts(User(id): User) -> Result<bool, Error> {
    let user = nix::unistd::User::from_uid(Uid::from_raw(id)).step("read the host's users")?;
    let group = Group::from_gid(Gid::from_raw(id)).step("read the host's groups")?;
    Ok(id == 0 || user.is_some() || group.is_some())
}

fn range() -> Result<Range<u32>, Error> {
    let map = fs::read_to_string("/proc/self/uid_map").step("read /proc/self/uid_map")?;
    choose_range(&map).ok_or_else(|| {
        Error::new("this container has too few UIDs to give each process its own")
            .help("map 65,536 UIDs into it, or run as a user other than root")
    })
}

fn choose_range(uid_map: &str) -> Option<Range<u32>> {
    [RANGE, NARROW_RANGE].into_iter().find(|range| {
        uid_map.lines().any(|line| {
            let numbers: Vec<u64> = line.split_whitespace().flat_map(str::parse).collect();
            matches!(numbers[..], [first, _, count] if first <= range.start.into() && first + count >= range.end.into())
        })
    })
}

#[cfg(test)]
mod tests {
    use casemate_wire::control::Role;

    use super::*;

    #[test]
    fn a_member_keeps_its_user_and_a_new_one_never_gets_it() {
        let state = tempfile::tempdir().unwrap();
        let user = |name| {
            UserMap::open(state.path())
                .unwrap()
                .user(&Member::new(Role::Service, name))
                .unwrap()
        };
        let old = user("old");
        assert_ne!(user("new"), old);
        assert_eq!(user("old"), old);
    }

    #[test]
    fn a_map_that_names_a_user_of_the_host_is_refused() {
        let state = tempfile::tempdir().unwrap();
        fs::write(
            state.path().join("uids.toml"),
            "format = 1\nuids.logger = 0\n",
        )
        .unwrap();
        let error = UserMap::open(state.path())
            .unwrap()
            .user(&Member::new(Role::Logger, ""))
            .unwrap_err();
        assert!(
            error.cause.contains("user or group of this host"),
            "{error}"
        );
    }

    #[test]
    fn the_range_fits_what_the_container_maps() {
        assert_eq!(choose_range("  0  0 4294967295\n"), Some(RANGE));
        assert_eq!(
            choose_range("0 1000 1\n1 100000 65536\n"),
            Some(NARROW_RANGE)
        );
        assert_eq!(choose_range("0 1000 1\n"), None);
    }
}
