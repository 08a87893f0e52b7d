//! One version of one regular file.

use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// A file of up to this size is read whole, and leaves in one write with its response's head.
const SMALL: u64 = 16 * 1024;

pub(crate) struct File {
    pub size: u64,
    pub content: Content,
    /// Seconds and nanoseconds.
    modified: (i64, i64),
    /// Its device and inode.
    node: (u64, u64),
    fingerprint: u64,
}

/// Equal for two openings of one version.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Identity((u64, u64), u64);

pub(crate) enum Content {
    Read(Vec<u8>),
    /// It can still be written to. Ask [`File::check`] before sending the last of it.
    Open(fs::File),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error("the file changed while it was being read")]
    Changed,
    #[error(transparent)]
    Io(io::Error),
}

impl ReadError {
    /// Logs that a response was cut short.
    pub(crate) fn report(&self, path: &str) {
        use std::io::ErrorKind::{BrokenPipe, ConnectionReset, NotConnected, TimedOut};
        let help = match self {
            Self::Changed => "write a new file, and rename it over the old one",
            Self::Io(error) => match error.kind() {
                BrokenPipe | ConnectionReset | NotConnected | TimedOut => {
                    return tracing::debug!("a connection failed: {error}");
                }
                _ => "check the file system, and the limit on open files",
            },
        };
        tracing::warn!("the response for {path:?} was cut short: {self}\nhelp: {help}");
    }
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::UnexpectedEof => Self::Changed,
            _ => Self::Io(error),
        }
    }
}

impl File {
    pub(crate) fn new(open: fs::File, metadata: &Metadata) -> Result<Self, ReadError> {
        let mut file = Self {
            size: metadata.len(),
            content: Content::Open(open),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            node: (metadata.dev(), metadata.ino()),
            fingerprint: 0,
        };
        let mut hasher = DefaultHasher::new();
        if let (..=SMALL, Content::Open(open)) = (file.size, &file.content) {
            let mut bytes = vec![0; file.size as usize];
            open.read_exact_at(&mut bytes, 0)?;
            file.check()?;
            bytes.hash(&mut hasher);
            file.content = Content::Read(bytes);
        } else {
            // Some builds give every file one date. None can set the time of the last change.
            let changed = (metadata.ctime(), metadata.ctime_nsec());
            (metadata.ino(), file.size, file.modified, changed).hash(&mut hasher);
        }
        file.fingerprint = hasher.finish();
        Ok(file)
    }

    /// Fails if it has been written to. One that was replaced or removed is still whole.
    pub(crate) fn check(&self) -> Result<(), ReadError> {
        let Content::Open(open) = &self.content else {
            return Ok(());
        };
        let now = open.metadata()?;
        match (now.len(), (now.mtime(), now.mtime_nsec())) == (self.size, self.modified) {
            true => Ok(()),
            false => Err(ReadError::Changed),
        }
    }

    pub(crate) fn identity(&self) -> Identity {
        Identity(self.node, self.fingerprint)
    }

    /// Its ETag, as the variant with this suffix.
    pub(crate) fn tag(&self, suffix: &str) -> String {
        format!("\"{:x}{suffix}\"", self.fingerprint)
    }

    /// In whole seconds, and never in the future.
    pub(crate) fn last_modified(&self, now: SystemTime) -> SystemTime {
        let now = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        UNIX_EPOCH + Duration::from_secs(now.min(self.modified.0.max(0) as u64))
    }

    pub(crate) fn is_older_than(&self, original: &Self) -> bool {
        match self.modified {
            // Some compressors copy the original's time without its fraction of a second.
            (seconds, 0) => seconds < original.modified.0,
            exact => exact < original.modified,
        }
    }
}
