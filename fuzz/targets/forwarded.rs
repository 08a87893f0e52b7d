//! Nothing that a client writes changes what a proxy appends.
#![no_main]

use casemate_route::HeadScanner;

libfuzzer_sys::fuzz_target!(|own: &[u8]| {
    if own.contains(&b'\n') {
        return;
    }
    let parts: [&[u8]; 5] = [
        b"GET / HTTP/1.1\r\nhost: a.test\r\nforwarded: ",
        own,
        b", for=192.0.2.1\r\nx-forwarded-for: ",
        own,
        b", 192.0.2.1\r\n\r\n",
    ];
    let bytes = parts.concat();
    let Ok(Some(head)) = HeadScanner::default().scan(&bytes) else {
        return;
    };
    let lists: [Vec<_>; 2] = [head.forwarded().collect(), head.x_forwarded_for().collect()];
    for hops in lists {
        assert_eq!(hops[0].address, Some(([192, 0, 2, 1], 0).into()));
    }
});
