//! Keeps the published tree for the process that follows a crash, which must not publish edits.

use std::fs::File;
use std::io::{self, Read, Seek, Write};

use crate::Tree;

/// `None` if it is empty, or was left half-written.
pub(crate) fn load(mut file: &File) -> io::Result<Option<Tree>> {
    let mut bytes = Vec::new();
    // Every process that has had the file shares its position.
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(serde_json::from_slice(&bytes).ok())
}

/// The launcher gives an empty file to each process, until it has one to seal.
pub(crate) fn save(mut file: &File, tree: &Tree) -> io::Result<()> {
    file.rewind()?;
    file.write_all(&serde_json::to_vec(tree)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::Scene;

    #[test]
    fn only_a_whole_snapshot_counts() {
        let scene = Scene::of(&[("a.html", "é {{ status }}")]);
        let tree = scene.grant("a.html").page(None, "a.html").read().unwrap();
        let file = tempfile::tempfile().unwrap();
        save(&file, &tree).unwrap();
        for _ in 0..2 {
            assert_eq!(load(&file).unwrap().as_ref(), Some(&tree));
        }
        for length in (0..file.metadata().unwrap().len()).rev() {
            file.set_len(length).unwrap();
            assert_eq!(load(&file).unwrap(), None);
        }
    }
}
