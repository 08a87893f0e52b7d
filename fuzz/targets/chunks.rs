//! A chunked body has the same end and content however it is split.
#![no_main]

use casemate_fuzz::with_step;
use casemate_route::BodyScanner;

/// The length and content of a body that is whole and sound.
fn decode(bytes: &[u8], step: usize, room: usize) -> Option<(usize, Vec<u8>)> {
    let (mut scanner, mut used, mut content) = (BodyScanner::chunked(), 0, Vec::new());
    while used < bytes.len() && !scanner.is_done() {
        let (next, before) = (&bytes[used..bytes.len().min(used + step)], content.len());
        let taken = scanner
            .decode(next, room, |piece| content.extend(piece))
            .ok()?;
        assert!(taken > 0 && content.len() - before <= room);
        used += taken;
    }
    scanner.is_done().then_some((used, content))
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((step, bytes)) = with_step(input) else {
        return;
    };
    let whole = decode(bytes, bytes.len(), usize::MAX);
    assert_eq!(whole, decode(bytes, step, usize::MAX));
    assert_eq!(whole, decode(bytes, bytes.len(), step));
    if let Some((length, _)) = whole {
        assert_eq!(BodyScanner::chunked().scan(bytes), Ok(length));
        assert!(bytes[..length].ends_with(b"\r\n\r\n"));
    }
});
