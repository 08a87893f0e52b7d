//! What a test needs from the host. It is decided at run time, which `#[test]` cannot do.

use std::path::Path;
use std::process::Command;

use libtest_mimic::Trial;

use super::site::as_ordinary_user;

#[derive(Clone, Copy)]
pub(crate) enum Need {
    Root,
    /// An ordinary user can make them, and mount in them.
    UserNamespaces,
    /// Either of those: each process gets a root directory and namespaces.
    Jails,
    TimeZones,
    /// On the PATH.
    Program(&'static str),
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
            Self::TimeZones => Path::new("/usr/share/zoneinfo/Asia/Tokyo").exists(),
            Self::Program(name) => {
                let path = std::env::var_os("PATH").unwrap_or_default();
                std::env::split_paths(&path).any(|directory| directory.join(name).is_file())
            }
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Root => "root",
            Self::UserNamespaces => "user namespaces",
            Self::Jails => "root or user namespaces",
            Self::TimeZones => "tzdata",
            Self::Program(name) => name,
        }
    }
}

/// A test whose need is unmet is ignored. If `--include-ignored` forces it, it fails.
pub(crate) fn trial(path: &str, needs: &[Need], test: fn()) -> Trial {
    let (_crate, name) = path.split_once("::").expect("it is in a module");
    match needs.iter().find(|need| !need.is_met()) {
        None => Trial::test(name, move || {
            test();
            Ok(())
        }),
        Some(need) => {
            let reason = format!("needs {}", need.name());
            let failure = format!("this test {reason}");
            Trial::test(name, || Err(failure.into()))
                .with_kind(reason)
                .with_ignored_flag(true)
        }
    }
}

/// Lists a module's tests, as `name` or `name needs [Root, Program("sh")]`. One that is left out is
/// dead code, which the compiler reports.
macro_rules! tests {
    ($($test:ident $(needs [$($need:ident $(($name:literal))?),+])?,)+) => {
        pub(crate) fn tests() -> Vec<libtest_mimic::Trial> {
            vec![$($crate::harness::trial(
                concat!(module_path!(), "::", stringify!($test)),
                &[$($($crate::harness::Need::$need $(($name))?),+)?],
                $test,
            )),+]
        }
    };
}
pub(crate) use tests;
