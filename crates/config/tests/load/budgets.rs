//! `[[service.NAME.budget]]`.

use std::time::Duration;

use casemate_wire::budget::{Action, Measure};

use crate::load_with;

const SERVES: &str = "binary = 'b'; routes = ['/a']; internal_routes = ['/inner']";

/// `;` ends a line, and `|` begins another budget.
fn site(service: &str, budgets: &str) -> String {
    let text = format!("[[listener]]; address = '[::]:80'; [service.a]; {service} | {budgets}");
    text.replace(" | ", "; [[service.a.budget]]; ")
        .replace("; ", "\n")
}

#[test]
fn each_limit_of_each_budget_is_read() {
    let budgets = "cpu = '5ms'; time = '1s'; action = 'log' \
                   | cpu = '1s'; action = 'demote' \
                   | routes = ['/a/b', '/inner']; cpu = '2s'; database_calls = 0; action = 'cancel' \
                   | response_size = '1KiB'; action = 'demote'; demote_for = '1h'";
    let config = load_with(site(SERVES, budgets), None).unwrap();
    let service = &config.services[0];
    let read = service.budgets.iter();
    let read: Vec<_> = read
        .map(|own| (own.routes.len(), own.measure, own.most, own.action))
        .collect();
    let (minute, hour) = (Duration::from_mins(1), Duration::from_hours(1));
    let expected = [
        (0, Measure::Cpu, 5_000_000, Action::Log),
        (0, Measure::Time, 1_000_000_000, Action::Log),
        (0, Measure::Cpu, 1_000_000_000, Action::Demote(minute)),
        (2, Measure::Cpu, 2_000_000_000, Action::Cancel),
        (2, Measure::DatabaseCalls, 0, Action::Cancel),
        (0, Measure::ResponseSize, 1024, Action::Demote(hour)),
    ];
    assert_eq!(read, expected);
    assert_eq!(service.longest_demotion(), Some(hour));

    let config = load_with(site(SERVES, "cpu = '1s'; action = 'cancel'"), None).unwrap();
    assert_eq!(config.services[0].longest_demotion(), None);
}

#[test]
fn each_mistake_is_refused_with_its_fix() {
    let log = "cpu = '1s'; action = 'log'";
    let routed = |route| format!("routes = [{route}]; {log}");
    let tied = format!("{} | {}", routed("'/a/{x}'"), routed("'/a/{y}'"));
    for (service, budgets, words) in [
        (SERVES, "action = 'log'", "limits nothing"),
        (SERVES, "cpu = '1s'", "needs `action`"),
        (SERVES, "cpu = '1s'; action = 'cancle'", "`cancel`"),
        (SERVES, "cpu = 50; action = 'log'", "for seconds"),
        (SERVES, "database_calls = -1; action = 'log'", "from 0 to"),
        (
            SERVES,
            &format!("{log}; demote_for = '1s'"),
            "means nothing",
        ),
        (SERVES, &routed(""), "`routes` is empty"),
        (SERVES, &routed("'/b'"), "gets no request for `/b`"),
        (SERVES, &tied, "that logs already, at site.toml:9"),
        (
            SERVES,
            "cpu = '1s'; action = 'cancel' | cpu = '2s'; action = 'demote'",
            "this service has a `cpu` budget that cancels already",
        ),
        (
            SERVES,
            "routes = ['/inner']; cpu = '1s'; action = 'demote'",
            "no address to demote",
        ),
        (
            "static = 's'; routes = ['/a']",
            log,
            "no handler, so it has no `budget`",
        ),
        (
            "command = ['/bin/a', '{socket}']; routes = ['/a']",
            log,
            "library, so it has no `budget`",
        ),
        ("binary = 'b'", log, "no requests, so it has no `budget`"),
    ] {
        let message = load_with(site(service, budgets), None).map(drop);
        let message = message.expect_err(budgets);
        assert!(message.contains(words), "{budgets}\n{message}");
        assert!(message.contains("\nhelp: "), "{message}");
    }
}
