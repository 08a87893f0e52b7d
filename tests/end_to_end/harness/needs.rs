//! What a test needs from the host. It is decided at run time, which `#[test]` cannot do.

use std::path::Path;
use std::process::Command;

use libtest_mimic::Trial;
use rustix::process::{Resource, getrlimit};

use super::site::as_ordinary_user;

#[derive(Clone, Copy)]
pub(crate) enum Need {
    Root,
    /// An ordinary user can make them, and mount in them.
    UserNamespaces,
    /// Either of those: each process gets a root directory and namespaces.
    Jails,
    /// Root, who can make cgroups of v1 for CPU, memory and processes.
    Cgroups,
    TimeZones,
    /// Loopback has `::1`.
    Ipv6,
    /// Of this version, or a later one.
    Landlock(u8),
    /// The host lets clients use TCP Fast Open.
    FastOpen,
    /// The host writes them to the working directory, at any size.
    CoreFiles,
    /// On the PATH.
    Program(&'static str),
    /// By its path from the repository.
    Directory(&'static str),
}

impl Need {
    pub(crate) fn is_met(self) -> bool {
        match self {
            Self::Root => rustix::process::geteuid().is_root(),
            Self::UserNamespaces => {
                let mut unshare = Command::new("unshare");
                unshare.args(["--user", "--map-root-user", "--mount", "true"]);
                as_ordinary_user(&mut unshare);
                unshare.output().is_ok_and(|output| output.status.success())
            }
            Self::Jails => Self::Root.is_met() || Self::UserNamespaces.is_met(),
            Self::Cgroups => Self::Root.is_met() && super::cgroup::can_be_made(),
            Self::TimeZones => Path::new("/usr/share/zoneinfo/Asia/Tokyo").exists(),
            Self::Ipv6 => std::net::TcpListener::bind("[::1]:0").is_ok(),
            Self::Landlock(version) => {
                let mut intruder = Command::new(env!("CARGO_BIN_EXE_test-intruder"));
                let output = intruder.arg("--landlock-version").output().unwrap();
                let found = String::from_utf8_lossy(&output.stdout).trim().parse::<u8>();
                found.is_ok_and(|found| found >= version)
            }
            Self::FastOpen => {
                let modes = kernel_setting("net/ipv4/tcp_fastopen").parse::<u32>();
                modes.is_ok_and(|modes| modes & 1 != 0)
            }
            Self::CoreFiles => {
                kernel_setting("kernel/core_pattern") == "core"
                    && getrlimit(Resource::Core).maximum.is_none()
            }
            Self::Directory(path) => super::repository().join(path).is_dir(),
            Self::Program(name) => {
                let path = std::env::var_os("PATH").unwrap_or_default();
                std::env::split_paths(&path).any(|directory| directory.join(name).is_file())
            }
        }
    }

    pub(super) fn first_unmet(needs: &[Self]) -> Option<&'static str> {
        let unmet = needs.iter().find(|need| !need.is_met());
        unmet.map(|need| need.name())
    }

    fn name(self) -> &'static str {
        match self {
            Self::Root => "root",
            Self::UserNamespaces => "user namespaces",
            Self::Jails => "root or user namespaces",
            Self::Cgroups => "root and cgroup v1",
            Self::TimeZones => "tzdata",
            Self::Ipv6 => "IPv6",
            Self::Landlock(_) => "a later Landlock",
            Self::FastOpen => "TCP Fast Open",
            Self::CoreFiles => "core files named `core`",
            Self::Program(name) | Self::Directory(name) => name,
        }
    }
}

fn kernel_setting(name: &str) -> String {
    let text = std::fs::read_to_string(Path::new("/proc/sys").join(name));
    text.unwrap_or_default().trim().to_owned()
}

pub(crate) fn trial(path: &str, needs: &[Need], test: fn()) -> Trial {
    trial_unless(Need::first_unmet(needs), path, test)
}

/// A test that lacks something is ignored. If `--include-ignored` forces it, it fails.
pub(super) fn trial_unless(
    lacks: Option<&str>,
    path: &str,
    test: impl FnOnce() + Send + 'static,
) -> Trial {
    let (_crate, name) = path.split_once("::").expect("it is in a module");
    match lacks {
        None => Trial::test(name, move || {
            test();
            Ok(())
        }),
        Some(need) => {
            let reason = format!("needs {need}");
            let failure = format!("this test {reason}");
            Trial::test(name, || Err(failure.into()))
                .with_kind(reason)
                .with_ignored_flag(true)
        }
    }
}

/// Lists a module's tests, as `name` or `name needs [Root, Program("sh")]`. One that takes a
/// `&Database` is `name on EachEngine`, or another [`On`](super::On), before any `needs`. One that
/// takes a [`Delivery`](super::Delivery) is `name on EachDelivery`. One that is left out is dead
/// code, which the compiler reports.
macro_rules! tests {
    (@trials $test:ident, $needs:expr) => {
        vec![$crate::harness::trial(concat!(module_path!(), "::", stringify!($test)), $needs, $test)]
    };
    (@trials $test:ident, $needs:expr, EachDelivery) => {
        $crate::harness::Delivery::trials(concat!(module_path!(), "::", stringify!($test)), $needs, $test)
    };
    (@trials $test:ident, $needs:expr, $on:ident) => {
        $crate::harness::trials(
            concat!(module_path!(), "::", stringify!($test)),
            $crate::harness::On::$on,
            $needs,
            $test,
        )
    };
    ($($test:ident $(on $on:ident)? $(needs [$($need:ident $(($name:literal))?),+])?,)+) => {
        pub(crate) fn tests() -> Vec<libtest_mimic::Trial> {
            let lists = [$($crate::harness::tests!(
                @trials $test,
                &[$($($crate::harness::Need::$need $(($name))?),+)?]
                $(, $on)?
            )),+];
            lists.into_iter().flatten().collect()
        }
    };
}
pub(crate) use tests;
