//! A filter under test. It is relayed to, so these are also tests of how the SDK sends a response.

use std::io;
use std::net::SocketAddr;

use casemate::Verdict;
use casemate::axum::Router;
use casemate::axum::body::Body;
use casemate::axum::extract::ConnectInfo;
use casemate::axum::http::{HeaderMap, Request, StatusCode};
use casemate::axum::response::IntoResponse;
use casemate::axum::routing::{any, get};
use casemate::testing::Service;
use futures_util::{StreamExt, stream};

use crate::copy::panics_with;
use crate::site;

fn sentry(router: Router) -> Service {
    site().serve("sentry", || router)
}

#[test]
fn a_verdict_is_told_from_an_answer() {
    let by_address =
        async |ConnectInfo(client): ConnectInfo<SocketAddr>| match client.ip().is_loopback() {
            true => Verdict::Pass,
            false => Verdict::Close,
        };
    let sentry = sentry(Router::new().route("/any", get(by_address)));
    assert_eq!(sentry.get("/any").verdict(), Some(Verdict::Pass));
    let far = ConnectInfo(SocketAddr::from(([192, 0, 2, 1], 1)));
    let request = Request::get("/any").extension(far).body(()).unwrap();
    assert_eq!(sentry.send(request).verdict(), Some(Verdict::Close));
    let absent = sentry.get("/absent");
    assert_eq!((absent.verdict(), absent.status().as_u16()), (None, 404));
}

#[test]
fn a_filter_has_the_head_and_no_body_to_limit() {
    let describe =
        async |fields: HeaderMap, body: String| format!("{:?} {body:?}", fields["content-length"]);
    let sentry = sentry(Router::new().fallback(describe));
    let request = Request::post("/").body(vec![b'x'; 3_000_000]).unwrap();
    assert_eq!(sentry.send(request).text(), r#""3000000" """#);
}

#[test]
fn what_cannot_be_sent_is_a_500() {
    let large = async || [("x-large", "x".repeat(64 * 1024))];
    let sentry = sentry(
        Router::new()
            .route("/large", get(large))
            .route("/100", get(StatusCode::CONTINUE))
            .route("/101", get(StatusCode::SWITCHING_PROTOCOLS)),
    );
    for target in ["/large", "/100", "/101"] {
        assert_eq!(sentry.get(target).status(), 500, "{target}");
    }
    let notes = site().serve("notes", || Router::new().fallback(async || Verdict::Pass));
    assert_eq!(notes.get("/notes").status(), 500);
}

/// Chunks of any size, some of which are waited for. Then all their bytes.
fn chunks(seed: u64) -> (Body, Vec<u8>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let chunks = (0..random.usize(..8)).map(|_| {
        let length = [0, 1, 1000, 65_535, 65_536, 65_537, 200_000][random.usize(..7)];
        let mut chunk = vec![0; length];
        random.fill(&mut chunk);
        (chunk, random.bool())
    });
    let chunks: Vec<_> = chunks.collect();
    let whole: Vec<_> = chunks.iter().map(|(chunk, _)| &chunk[..]).collect();
    let whole = whole.concat();
    let chunks = stream::iter(chunks).then(async |(chunk, is_late)| {
        if is_late {
            tokio::task::yield_now().await;
        }
        Ok::<_, io::Error>(chunk)
    });
    (Body::from_stream(chunks), whole)
}

#[test]
fn a_body_comes_whole_however_it_is_cut_and_is_held_to_its_length() {
    let respond = async |fields: HeaderMap| {
        let seed = fields["seed"].to_str().unwrap().parse().unwrap();
        let length = fields
            .get("length")
            .map(|length| [("content-length", length.clone())]);
        (length, chunks(seed).0).into_response()
    };
    let sentry = sentry(Router::new().route("/", any(respond)));
    for seed in 0..40 {
        let ask = |length: Option<usize>| {
            let mut request = Request::get("/").header("seed", seed);
            if let Some(length) = length {
                request = request.header("length", length);
            }
            sentry.send(request.body(()).unwrap()).bytes()
        };
        let whole = chunks(seed).1;
        assert!(ask(None) == whole, "seed {seed}");
        for length in [whole.len(), whole.len() / 2] {
            assert!(ask(Some(length)) == whole[..length], "seed {seed}");
        }
        panics_with(&["cut short"], || ask(Some(whole.len() + 1)));
    }
}
