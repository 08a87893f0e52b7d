//! Reads the tree as people really keep it, within limits.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use crate::Settings;
use crate::error::Mistake;

const MAX_FILE: usize = 1 << 20;
/// In all files together. With `[vars]` and the error pages, it fits in one message.
const MAX_TOTAL: usize = 8 << 20;
/// Files and directories, templates or not. Links can make a small tree look endless.
const MAX_ENTRIES: usize = 10_000;
/// Directories inside one another.
const MAX_DEPTH: usize = 16;

/// What editors, `patch` and copies from Windows leave beside a file.
const LEFTOVER_ENDINGS: &str =
    "~ .bak .orig .rej .swo .swp .swx .tmp ___jb_old___ ___jb_tmp___ :zone.identifier";
/// What file browsers and archivers leave in a directory, and the file with which Vim tests one.
const LEFTOVER_NAMES: &str = "4913 __macosx desktop.ini thumbs.db";

/// Whether pubd would read this path, given from the top of the tree. It passes over dotfiles,
/// editors' backups and the like, and all that is in a directory with such a name.
pub fn is_template(relative: &Path) -> bool {
    relative.components().all(|part| {
        let Component::Normal(name) = part else {
            return part == Component::CurDir;
        };
        let name = name.to_string_lossy().to_lowercase();
        !(name.starts_with('.')
            || (name.starts_with('#') && name.ends_with('#'))
            || LEFTOVER_ENDINGS.split(' ').any(|end| name.ends_with(end))
            || LEFTOVER_NAMES.split(' ').any(|known| name == known))
    })
}

/// By name. One that could not be read has no text, and is among the mistakes.
pub(crate) type Sources = BTreeMap<String, Option<String>>;

/// An error is a mistake past which it cannot go on.
pub(crate) fn read(settings: &Settings, mistakes: &mut Vec<Mistake>) -> Result<Sources, Mistake> {
    let refused = |error| unreadable(&error, &settings.shown_as);
    let top = settings.directory.canonicalize().map_err(refused)?;
    let entries = fs::read_dir(&top).map_err(refused)?;
    let mut walk = Walk {
        settings,
        mistakes,
        sources: Sources::new(),
        open: vec![top],
        entries: 0,
        bytes: 0,
    };
    walk.directory("", entries)?;
    Ok(walk.sources)
}

struct Walk<'a> {
    settings: &'a Settings,
    mistakes: &'a mut Vec<Mistake>,
    sources: Sources,
    /// The real paths of the directories that it is in, from the top.
    open: Vec<PathBuf>,
    entries: usize,
    bytes: usize,
}

impl Walk<'_> {
    fn directory(&mut self, prefix: &str, entries: fs::ReadDir) -> Result<(), Mistake> {
        let mut paths = Vec::new();
        for entry in entries {
            let entry = entry.map_err(|error| unreadable(&error, &self.settings.show(prefix)))?;
            self.entries += 1;
            if self.entries > MAX_ENTRIES {
                return Err(self.too_large(&format!("{MAX_ENTRIES} files and directories")));
            }
            if is_template(entry.file_name().as_ref()) {
                paths.push((entry.file_name(), entry.path()));
            }
        }
        paths.sort();
        for (own, path) in paths {
            let name = format!("{prefix}{}", own.to_string_lossy());
            let shown = self.settings.show(&name);
            let entries = match own
                .to_str()
                .is_some_and(|own| !own.contains(char::is_control))
            {
                true => self.entry(&name, &path, &shown),
                false => Err(Mistake::new(
                    "a file's name has a control character, or is not UTF-8",
                    &shown.escape_debug().to_string(),
                    "rename it",
                )),
            };
            match entries {
                Ok(Some((real, entries))) => {
                    self.open.push(real);
                    self.directory(&format!("{name}/"), entries)?;
                    self.open.pop();
                }
                Ok(None) => {}
                Err(mistake) => {
                    self.mistakes.push(mistake);
                    self.sources.insert(name, None);
                }
            }
            if self.bytes > MAX_TOTAL {
                return Err(self.too_large(&format!("{} MiB of templates", MAX_TOTAL >> 20)));
            }
        }
        Ok(())
    }

    /// Reads a file, or opens a directory for the caller to go into.
    fn entry(
        &mut self,
        name: &str,
        path: &Path,
        shown: &str,
    ) -> Result<Option<(PathBuf, fs::ReadDir)>, Mistake> {
        let refused = |error| unreadable(&error, shown);
        let real = match path.canonicalize() {
            Ok(real) if real.starts_with(&self.open[0]) => real,
            Err(error) if error.raw_os_error() == Some(libc::ELOOP) => return Ok(None),
            Err(error) if !path.is_symlink() => return Err(refused(error)),
            // In the jail there is nothing outside, so the two look the same.
            _ => {
                let cause = "a link leads out of the template directory, or to nothing";
                let help = "put the file itself there, or link to it by a relative path inside";
                return Err(Mistake::new(cause, shown, help));
            }
        };
        let kind = real.metadata().map_err(refused)?.file_type();
        if kind.is_dir() && !self.open.contains(&real) {
            if self.open.len() > MAX_DEPTH {
                let cause = format_args!("directories nest more than {MAX_DEPTH} deep");
                return Err(Mistake::new(cause, shown, "move it up"));
            }
            let entries = fs::read_dir(&real).map_err(refused)?;
            return Ok(Some((real, entries)));
        }
        if kind.is_file() {
            let mut bytes = Vec::new();
            File::open(&real)
                .and_then(|file| file.take(MAX_FILE as u64 + 1).read_to_end(&mut bytes))
                .map_err(refused)?;
            let text = decode(&bytes, shown)?;
            self.bytes += text.len();
            self.sources.insert(name.to_owned(), Some(text));
        }
        Ok(None)
    }

    fn too_large(&self, limit: &str) -> Mistake {
        let cause = format_args!("the template directory has more than {limit}");
        let help = "keep only templates there, and serve other files with `static`";
        Mistake::new(cause, &self.settings.shown_as, help)
    }
}

/// The same text, whichever system saved it.
fn decode(bytes: &[u8], shown: &str) -> Result<String, Mistake> {
    const ELSEWHERE: &str = "if it is not a template, move it out, and serve it with `static`";
    if bytes.len() > MAX_FILE {
        let cause = format_args!("a template is over {} MiB", MAX_FILE >> 20);
        let help = format_args!("split it up; {ELSEWHERE}");
        return Err(Mistake::new(cause, shown, help));
    }
    if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [1..=0x7f, 0, ..] | [0, 1..=0x7f, ..] = bytes {
        let cause = "a template is saved as UTF-16";
        return Err(Mistake::new(cause, shown, "save it as UTF-8"));
    }
    match std::str::from_utf8(bytes) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n")),
        Err(_) if bytes.contains(&0) => Err(Mistake::new("a file is not text", shown, ELSEWHERE)),
        Err(error) => {
            let lines = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n');
            let cause = "a template is not UTF-8; it may be Latin-1 or Windows-1252";
            let location = format!("{shown}:{}", lines.count());
            Err(Mistake::new(cause, &location, "save it as UTF-8"))
        }
    }
}

fn unreadable(error: &io::Error, shown: &str) -> Mistake {
    let help = match error.kind() {
        io::ErrorKind::PermissionDenied => {
            "pubd runs as a user of its own; run `chmod -R a+rX` on the template directory"
        }
        _ => "see that it exists, and that `directory` under [templates] is right",
    };
    Mistake::new(format_args!("cannot read {shown}: {error}"), shown, help)
}
