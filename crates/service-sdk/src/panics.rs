//! Logs a panic with its request and a backtrace.

use std::io::Write;
use std::panic::PanicHookInfo;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use casemate_child::backtrace;
use casemate_wire::log::MAX_TEXT;

/// A backtrace takes milliseconds of the thread that serves every request. So in each period, only
/// the first panic at each of a few places gets one.
const PERIOD: Duration = Duration::from_secs(10);
const MAX_PLACES: usize = 8;

/// How many calls are looked at, and how many of those are shown.
const DEPTH: usize = 256;
const MAX_FRAMES: usize = 24;

/// These only pass a request along, and would be most of every backtrace.
const PLUMBING: [&str; 6] = [
    "axum::",
    "tower::",
    "futures_util::",
    "futures_core::",
    "core::pin::",
    "core::future::poll_fn::",
];

/// Replaces the process's panic hook.
pub(crate) fn log_them() {
    let recent = Mutex::new(Recent::new(Instant::now()));
    std::panic::set_hook(Box::new(move |panic| {
        let place = panic.location().map(ToString::to_string);
        let place = place.unwrap_or_default();
        let mut recent = recent.lock().unwrap_or_else(PoisonError::into_inner);
        print(&headline(panic, &place));
        if recent.admit(place, Instant::now()) {
            print(&match backtrace::functions(DEPTH) {
                Ok(functions) => shorten(&functions),
                Err(error) => format!("no backtrace: {error}"),
            });
        }
    }));
}

fn headline(panic: &PanicHookInfo<'_>, place: &str) -> String {
    let message = panic.payload_as_str().unwrap_or("(no message)");
    format!("panicked at {place}: {message}")
}

/// An event would wait in a queue, and be lost if the panic ends the process.
fn print(text: &str) {
    let text = casemate_child::request::tagged(text, MAX_TEXT) + "\n";
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// The places that have had a backtrace in this period.
struct Recent {
    since: Instant,
    places: Vec<String>,
}

impl Recent {
    fn new(since: Instant) -> Self {
        let places = Vec::new();
        Self { since, places }
    }

    fn admit(&mut self, place: String, now: Instant) -> bool {
        if self.places.is_empty() || now >= self.since + PERIOD {
            *self = Self::new(now);
        }
        let is_admitted = self.places.len() < MAX_PLACES && !self.places.contains(&place);
        if is_admitted {
            self.places.push(place);
        }
        is_admitted
    }
}

/// One line for each frame, from the panic up to the SDK or the runtime.
fn shorten(functions: &[String]) -> String {
    let is_hook = |name: &String| name.contains("__rust_end_short_backtrace");
    let first = functions
        .iter()
        .position(is_hook)
        .map_or(0, |hook| hook + 1);
    let is_below = |name: &str| {
        name.starts_with("casemate::handoff::") || name.starts_with("tokio::runtime::task::")
    };
    let shown = functions[first..]
        .iter()
        .skip_while(|name| name.contains("rust_begin_unwind") || name.contains("::panicking::"))
        .take_while(|name| !is_below(name))
        .filter(|name| !is_plumbing(name))
        .take(MAX_FRAMES);
    shown.fold("backtrace:".to_owned(), |text, name| {
        text + "\n  in " + name
    })
}

fn is_plumbing(name: &str) -> bool {
    // A method is `<Type as Trait>::name`, and an `F` stands for any type.
    let name = name.strip_prefix('<').unwrap_or(name);
    let name = name.strip_prefix("F as ").unwrap_or(name);
    PLUMBING.iter().any(|prefix| name.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_storm_gets_few_backtraces() {
        let start = Instant::now();
        let mut recent = Recent::new(start);
        let mut storm = |places: usize, now| {
            let panics = (0..1000).map(|panic| (panic % places).to_string());
            panics.filter(|at| recent.admit(at.clone(), now)).count()
        };
        assert_eq!(storm(1, start), 1);
        assert_eq!(storm(100, start + PERIOD / 2), MAX_PLACES - 1);
        assert_eq!(storm(2, start + PERIOD), 2);
    }

    #[test]
    fn a_backtrace_runs_from_the_panic_to_the_sdk() {
        let whole = [
            "casemate::panics::log_them",
            "std::sys::backtrace::__rust_end_short_backtrace",
            "__rustc::rust_begin_unwind",
            "core::panicking::panic_fmt",
            "shop::total",
            "<F as axum::handler::Handler<(M,T1),S>>::call::{{closure}}",
            "<core::pin::Pin<P> as core::future::future::Future>::poll",
            "shop::basket",
            "casemate::handoff::connection::answer",
            "main",
        ];
        let short = "backtrace:\n  in shop::total\n  in shop::basket";
        assert_eq!(shorten(&whole.map(String::from)), short);
    }
}
