//! Whatever a service gives as fields, what passes is well-formed and says nothing of framing.
#![no_main]

use casemate_route::ResponseFields;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(fields) = ResponseFields::check(input.to_vec(), false) else {
        return;
    };
    let text = [fields.as_bytes(), b"\r\n"].concat();
    let mut room = vec![httparse::EMPTY_HEADER; text.len()];
    let (length, parsed) = httparse::parse_headers(&text, &mut room).unwrap().unwrap();
    assert_eq!(length, text.len());
    assert!(
        (parsed
            .iter()
            .map(|field| (field.name.as_bytes(), field.value)))
        .eq(fields.each())
    );
    for field in parsed {
        let name = field.name.to_ascii_lowercase();
        assert!(!["connection", "content-length", "transfer-encoding"].contains(&&*name));
    }
});
