//! `[class.NAME]`.

use super::*;

const LISTENERS: &str = "[[listener]]\nname = 'inner'\naddress = '127.0.0.1:81'";

#[test]
fn a_client_is_in_the_class_that_names_it_most_closely() {
    let config = load_with(
        database_with(&format!(
            "url = 'sqlite:a.db'\n{LISTENERS}\n\
             [class.staff]\naddresses = ['10.0.0.0/8', '10.1.0.0/16']\npriority = 10\n\
             [class.demoted]\nmax_requests = 2\n\
             [class.lab]\naddresses = ['10.1.0.0/16']\nlisteners = ['inner']\npriority = -3\n\
             [class.inside]\nlisteners = ['inner']\nmax_connections = 7\n\
             [class.default]\npriority = 1"
        )),
        None,
    );
    let config = config.unwrap();
    let views = config.class_views();
    let views: Vec<_> = views.iter().map(|own| (&*own.name, own.priority)).collect();
    let expected = [
        ("default", 1),
        ("demoted", i16::MIN),
        ("staff", 10),
        ("lab", -3),
        ("inside", 0),
    ];
    assert_eq!(views, expected);
    assert_eq!(config.classes[1].max_requests.unwrap().get(), 2);
    assert_eq!(config.classes[4].max_connections.unwrap().get(), 7);
    let members = [0, 1].map(|place| {
        let membership = config.membership(&config.listeners[place]);
        format!("{:?} {}", membership.networks, membership.others)
    });
    let expected = [
        "[(10.1.0.0/16, 2), (10.0.0.0/8, 2)] 0",
        "[(10.1.0.0/16, 3), (10.0.0.0/8, 2)] 4",
    ];
    assert_eq!(members, expected);
}

#[test]
fn mistakes_in_classes_are_refused() {
    let many = (0..15).map(|n| format!("[class.c{n}]\naddresses = ['10.0.0.{n}']\n"));
    let many: String = many.collect();
    assert_all_refused(
        &format!("url = 'sqlite:a.db'\n{LISTENERS}"),
        &[
            ("[class.a]\npriority = 1", "[class.a] has no clients"),
            ("[class.a]\naddresses = []", "`addresses` is empty"),
            (
                "[class.a]\naddresses = ['10.0.0.1/8']",
                "has bits set past its prefix",
            ),
            (
                "[class.a]\nlisteners = ['iner']",
                "there is no listener `iner`",
            ),
            ("[class.default]\npriority = 1001", "from -1000 to 1000"),
            ("[class.default]\npriority = 'high'", "a whole number"),
            (
                "[class.default]\nmax_requests = 0",
                "`max_requests` must be from 1",
            ),
            (
                "[class.default]\nlisteners = ['inner']",
                "cannot have `listeners`",
            ),
            (
                "[class.demoted]\naddresses = ['::1']",
                "cannot have `addresses`",
            ),
            ("[class.demoted]\npriority = -5", "it is below all others"),
            (
                "[class.a]\naddresses = ['::1']\n[class.b]\naddresses = ['::2', '::1/128']",
                "both have ::1/128",
            ),
            (
                "[class.a]\nlisteners = ['inner']\n[class.b]\nlisteners = ['default', 'inner']",
                "both have every client on listener `inner`",
            ),
            (&many, "[class.c14] is one too many"),
        ],
    );
}
