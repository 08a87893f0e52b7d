//! Responses for one version of a large file share its descriptor.
//!
//! A response holds the file until its client has taken all of it, and one HTTP/2 connection can
//! leave many unread.

use std::collections::HashMap;
use std::rc::{Rc, Weak};

use crate::file::{Content, File, Identity};

/// It keeps no file open by itself. Its size follows the most that have been open at once.
#[derive(Default)]
pub(crate) struct OpenFiles(HashMap<Identity, Weak<File>>);

impl OpenFiles {
    /// Gives `file`, or the same version if a response holds that.
    pub(crate) fn share(&mut self, file: File) -> Rc<File> {
        if let Content::Read(_) = file.content {
            return Rc::new(file);
        }
        if let Some(held) = self.0.get(&file.identity()).and_then(Weak::upgrade) {
            return held;
        }
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, file| file.strong_count() > 0);
            // So that many files come between two sweeps.
            self.0.reserve(self.0.len());
        }
        let file = Rc::new(file);
        self.0.insert(file.identity(), Rc::downgrade(&file));
        file
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn version(file: &fs::File, size: u64) -> File {
        file.set_len((1 << 20) + size).unwrap();
        File::new(file.try_clone().unwrap(), &file.metadata().unwrap()).unwrap()
    }

    #[test]
    fn each_version_is_its_own_and_is_forgotten_once_nobody_holds_it() {
        let (mut open, file) = (OpenFiles::default(), tempfile::tempfile().unwrap());
        let held = open.share(version(&file, 0));
        for size in 1..1000 {
            assert_eq!(open.share(version(&file, size)).size, held.size + size);
        }
        assert!(open.0.len() < 16);
        assert!(open.0.contains_key(&held.identity()));
    }
}
