//! A request head reads the same however it is split, and never has two lengths.
#![no_main]

use casemate_fuzz::with_step;
use casemate_route::HeadScanner;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((step, bytes)) = with_step(input) else {
        return;
    };
    let whole = HeadScanner::default().scan(bytes);
    let mut scanner = HeadScanner::default();
    let ends = (step..bytes.len()).step_by(step).chain([bytes.len()]);
    let in_parts = ends
        .map(|end| scanner.scan(&bytes[..end]))
        .find(|result| *result != Ok(None));
    // Junk may be refused sooner when it comes at once.
    assert_eq!(
        whole.as_ref().ok().and_then(Option::as_ref),
        in_parts.and_then(Result::ok).flatten().as_ref()
    );

    let Ok(Some(head)) = whole else { return };
    let values = |name: &str| -> Vec<_> {
        let named = head
            .each_field()
            .filter(|(own, _)| own.eq_ignore_ascii_case(name.as_bytes()));
        named.map(|(_, value)| value).collect()
    };
    let (lengths, codings) = (values("content-length"), values("transfer-encoding"));
    assert!(lengths.is_empty() || codings.is_empty());
    for length in lengths {
        assert!(length.iter().all(u8::is_ascii_digit));
        assert_eq!(
            str::from_utf8(length).unwrap().parse(),
            Ok(head.body.known_rest())
        );
    }
    assert_eq!(head.each_field().count(), head.fields);
    assert!(values("host").len() <= 1);
    head.query();
});
