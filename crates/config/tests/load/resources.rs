//! `[resources]`, `[group.NAME]`, and a service's limits.

use casemate_config::Resources;

use crate::{assert_all_refused, database_with, load_with};

const SERVICE: &str = "url = 'sqlite:main.db'\n[service.a]\nbinary = 'a'\nroutes = ['/a']";

fn values(own: &Resources) -> [Option<u64>; 4] {
    [
        &own.cpu_weight,
        &own.cpu_limit,
        &own.memory_limit,
        &own.process_limit,
    ]
    .map(|limit| Some(limit.as_ref()?.value))
}

#[test]
fn each_level_and_each_kind_of_service_takes_limits() {
    let limits = "group = 'tenant'\ncpu_limit = '30%'\nmemory_limit = '64MiB'";
    let text = database_with(&format!(
        "{SERVICE}\n{limits}\n\
         [service.files]\nstatic = 'static'\nroutes = ['/files']\n{limits}\n\
         [service.old]\ncommand = ['/bin/old', '{{socket}}']\nroutes = ['/old']\n{limits}\n\
         [service.job]\nbinary = 'a'\nschedule = '0 3 * * *'\n{limits}\n\
         [resources]\ncpu_limit = '150%'\nprocess_limit = 500\n\
         [group.tenant]\ncpu_weight = 50\n[group.empty]"
    ));
    let config = load_with(&text, Some("[group.tenant]\nmemory_limit = '1GB'")).unwrap();
    assert_eq!(
        values(&config.resources),
        [None, Some(150), None, Some(500)]
    );
    assert_eq!(
        values(&config.groups[0].resources),
        [Some(50), None, Some(1_000_000_000), None]
    );
    assert_eq!(values(&config.groups[1].resources), [None; 4]);
    assert_eq!(config.services.len(), 4);
    for service in &config.services {
        assert_eq!(service.group.as_deref(), Some("tenant"));
        assert_eq!(
            values(&service.resources),
            [None, Some(30), Some(64 << 20), None]
        );
    }
}

#[test]
fn a_limit_that_is_a_slip_is_refused() {
    assert_all_refused(
        SERVICE,
        &[
            ("cpu_limit = 0.5", "must be a percentage, in quotes"),
            ("cpu_limit = 2", "\"200%\" for two cores"),
            ("cpu_limit = '50'", "`50` is not a whole percentage"),
            ("cpu_limit = '0.5%'", "is not a whole percentage"),
            ("cpu_limit = '0%'", "must be from 1% to 409600%"),
            ("cpu_weight = 0", "must be from 1 to 10000"),
            ("memory_limit = 256", "`memory_limit = \"256MiB\"`"),
            ("memory_limit = '256M'", "write `256MB`"),
            ("process_limit = 1", "must be from 4 to"),
            ("group = 'tenant'", "declare it under `[group.NAME]`"),
            ("group = 'tenat'\n[group.tenant]", "did you mean `tenant`?"),
            (
                "[group.inner]\ngroup = 'outer'",
                "[group.inner] has no key `group`",
            ),
            (
                "[resources]\nmemory = '1GB'",
                "[resources] has no key `memory`",
            ),
        ],
    );
}
