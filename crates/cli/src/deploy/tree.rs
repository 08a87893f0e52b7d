//! Lists a directory of templates, static files or code. Only what the site would use is listed, so
//! an editor's litter and whatever a link leads to outside stay on the build machine.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use fs_err as fs;

use super::parcel::Files;
use crate::Result;

/// The most files and directories in a tree. Links to directories can multiply them without end.
const MAX_ENTRIES: usize = 1_000_000;

/// How many files a warning names.
const MAX_NAMED: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// pubd follows a link that stays inside, so that is listed as what it leads to.
    Templates,
    /// The service follows no link.
    Static,
    /// Links stay links, and dotfiles stay, since a `.venv` or a `node_modules` needs both.
    Code,
}

impl Kind {
    fn uses(self, name: &Path) -> bool {
        match self {
            Self::Templates => casemate_pubd::is_template(name),
            Self::Static => !(name.iter()).any(|part| part.as_encoded_bytes().starts_with(b".")),
            Self::Code => name.file_name().is_none_or(crate::plan::is_code),
        }
    }
}

#[derive(Default)]
pub(super) struct Tree {
    pub files: Files,
    /// Each with the reason. Hidden files and backups are not among them.
    pub left_out: Vec<(PathBuf, &'static str)>,
}

impl Tree {
    /// A release shows its files to everyone, even those that the checkout does not. They are
    /// packed all the same, since under a strict umask that is every file.
    pub(super) fn exposure(&self, root: &Path) -> Result<Option<String>> {
        let root = fs::canonicalize(root)?;
        let lacks = |path: &Path, bit| path.metadata().is_ok_and(|own| own.mode() & bit == 0);
        let is_closed = |file: &Path| {
            let mut way = (file.ancestors().skip(1)).take_while(|own| own.starts_with(&root));
            lacks(file, 0o004) || way.any(|directory| lacks(directory, 0o001))
        };
        let closed = self.files.iter().filter(|(_, real)| is_closed(real));
        let names: Vec<_> = closed.map(|(name, _)| format!("{name:?}")).collect();
        let count = match names.len() {
            0 => return Ok(None),
            1 => "1 file".to_owned(),
            count => format!("{count} files"),
        };
        let first = names[..names.len().min(MAX_NAMED)].join(", ");
        let more = if names.len() > MAX_NAMED { ", ..." } else { "" };
        Ok(Some(format!(
            "the release lets everyone read {count} that others cannot read in {root:?}: \
             {first}{more}\n\
             help: move out what is private, and run `chmod -R a+rX` on the rest"
        )))
    }
}

pub(super) fn list(root: &Path, kind: Kind) -> Result<Tree> {
    let root = fs::canonicalize(root)?;
    let mut tree = Tree::default();
    let mut count = 0;
    // Each directory's name in the tree, and the real paths of those on the way, ending with its own.
    let mut pending = vec![(PathBuf::new(), vec![root.clone()])];
    while let Some((directory, way)) = pending.pop() {
        for entry in fs::read_dir(&way[way.len() - 1])? {
            let entry = entry?;
            let name = directory.join(entry.file_name());
            if !kind.uses(&name) {
                continue;
            }
            count += 1;
            if count > MAX_ENTRIES {
                return Err(too_many(&root).into());
            }
            match resolve(&entry.path(), &root, &way, kind) {
                Ok(real) if real.is_dir() && !real.is_symlink() => {
                    pending.push((name, [&way[..], &[real]].concat()))
                }
                Ok(real) => _ = tree.files.insert(name, real),
                Err(reason) => tree.left_out.push((root.join(name), reason)),
            }
        }
    }
    tree.left_out.sort();
    Ok(tree)
}

fn resolve(
    path: &Path,
    root: &Path,
    way: &[PathBuf],
    kind: Kind,
) -> std::result::Result<PathBuf, &'static str> {
    if kind == Kind::Static && path.is_symlink() {
        return Err("it is a link, and none is served");
    }
    if kind == Kind::Code {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name == ".env" || name.starts_with(".env.") {
            return Err(
                "it may hold secrets, which everyone can read in a release; use `env` and `secrets`",
            );
        }
        if path
            .read_link()
            .is_ok_and(|to| keeps_its_meaning(&to, root, way.len() - 1))
        {
            return Ok(path.to_owned());
        }
    }
    let real = path
        .canonicalize()
        .or(Err("it is a link that leads nowhere"))?;
    match real.strip_prefix(root) {
        Err(_) => Err("it is a link that leads out of its tree"),
        Ok(_) if way.contains(&real) => Err("it is a link to a directory that it is in"),
        Ok(_) if !real.is_file() && !real.is_dir() => Err("it is not a regular file"),
        Ok(_) => Ok(real),
    }
}

/// Whether a link to `target`, so many directories below `root`, means the same in a copy of that.
fn keeps_its_meaning(target: &Path, root: &Path, depth: usize) -> bool {
    let ups = target
        .components()
        .filter(|own| *own == Component::ParentDir);
    match target.is_absolute() {
        true => !(target.ancestors().take(2))
            .flat_map(Path::canonicalize)
            .any(|own| own.starts_with(root)),
        false => ups.count() <= depth,
    }
}

fn too_many(root: &Path) -> String {
    format!(
        "{} has more files than the limit of {MAX_ENTRIES}\n\
         help: keep them on the host, and give their absolute path in an overlay for `--env`",
        root.display()
    )
}
