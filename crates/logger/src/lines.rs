//! Splits a stream of printed bytes into lines of bounded length.

/// The most bytes in a printed line, and so the most kept for a process. A longer line is cut.
pub(crate) const MAX_LINE: usize = 8 * 1024;

/// The most bytes that follow the first one of a UTF-8 character.
const CONTINUATION_BYTES: usize = 3;

/// The lines that come out do not depend on how the stream was split into reads.
#[derive(Default)]
pub(crate) struct Lines {
    unfinished: Vec<u8>,
}

impl Lines {
    /// Gives `line` each line that `bytes` completes, without its ending.
    pub(crate) fn push(&mut self, mut bytes: &[u8], mut line: impl FnMut(&[u8])) {
        while !bytes.is_empty() {
            // One byte more tells a line that just fits from one that does not.
            let room = MAX_LINE + 1 - self.unfinished.len();
            let window = &bytes[..bytes.len().min(room)];
            if let Some(end) = memchr::memchr(b'\n', window) {
                self.unfinished.extend_from_slice(&window[..end]);
                self.unfinished.pop_if(|last| *last == b'\r');
                line(&self.unfinished);
                self.unfinished.clear();
                bytes = &bytes[end + 1..];
                continue;
            }
            self.unfinished.extend_from_slice(window);
            bytes = &bytes[window.len()..];
            if self.unfinished.len() > MAX_LINE {
                let cut = self.cut();
                line(&self.unfinished[..cut]);
                self.unfinished.drain(..cut);
            }
        }
    }

    /// The last line of a stream that did not end with a newline.
    pub(crate) fn rest(&self) -> Option<&[u8]> {
        (!self.unfinished.is_empty()).then_some(&self.unfinished)
    }

    /// Where to cut a line that is too long, so that no character is split.
    fn cut(&self) -> usize {
        let starts_character = |at: &usize| !matches!(self.unfinished[*at], 0x80..=0xbf);
        let mut places = MAX_LINE - CONTINUATION_BYTES..=MAX_LINE;
        places.rfind(starts_character).unwrap_or(MAX_LINE)
    }
}
