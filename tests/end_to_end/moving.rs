//! `docs/moving.md`, with the config that is on that page. Steps 1 and 2 are run, and the rest checked.

use casemate_test_databases::Database;

use crate::harness::{Site, assert_has, tests};

tests! {
    an_application_keeps_its_pool_and_its_task on Postgres needs [Jails],
    what_main_should_have_lost_is_named,
    the_later_steps_pass_the_check,
}

const GUIDE: &str = include_str!("../../docs/moving.md");

/// The guide's blocks of code in one language.
fn blocks(language: &str) -> Vec<&'static str> {
    let fenced = GUIDE.split("```").skip(1).step_by(2);
    fenced
        .flat_map(|block| block.strip_prefix(language))
        .collect()
}

fn an_application_keeps_its_pool_and_its_task(database: &Database) {
    let config = blocks("toml")[..2].concat();
    let server = format!("localhost:{}", database.server().port());
    let config = config
        .replace("127.0.0.1:3000", "127.0.0.1:0")
        .replace("package = \"links\"", "binary = \"bin/test-moved\"")
        .replace("localhost:5432", &server);
    let (user, password, name) = (database.user(), database.password(), database.name());
    let url = format!("postgres://{user}:{password}@{server}/{name}\n");
    let mut site = Site::new(&config);
    site.write("database.url", &url);
    site.write("public/site.css", "h1 {}");
    site.run(&mut site.command());

    site.post("/links", "first").ok();
    assert_eq!(database.sql("SELECT * FROM links;"), "first\t127.0.0.1");
    assert_eq!(site.get("/static/site.css").ok(), "h1 {}");
    // With colours, there would be escapes around the field's name.
    site.service_log().wait_for("counted links=1");

    site.stop();
    let log = site.service_log().text();
    assert_has(&log, "closed the pool");
    assert!(!log.contains("WARN") && !log.contains("ERROR"), "{log}");
}

fn what_main_should_have_lost_is_named() {
    let service = |name| {
        format!(
            "[service.{name}]\nbinary = \"bin/test-moved\"\nroutes = [\"/{name}\"]\n\
             env = {{ MISTAKE = \"{name}\" }}\n"
        )
    };
    let site = Site::start(&["runtime", "subscriber"].map(service).concat());
    let log = site.service_log();
    log.wait_for("service.runtime help: remove `#[tokio::main]`");
    log.wait_for("service.subscriber help: remove the `tracing` subscriber");
}

fn the_later_steps_pass_the_check() {
    let [whole, assets, proxy, job, split] = blocks("toml").try_into().unwrap();
    let [_, list_links] = blocks("sql").try_into().unwrap();
    let site = Site::new("");
    site.write(
        "migrations/1_links.sql",
        "CREATE TABLE links (id bigint, url text, title text);",
    );
    site.write("procedures/links.sql", list_links);
    // The guide grants these, and leaves their SQL to the reader.
    site.write(
        "procedures/rest.sql",
        "-- name: purge_links :count\nDELETE FROM links;\n\n\
         -- name: add_link :count\n-- params: url text\nINSERT INTO links (url) VALUES (:url);\n",
    );
    for links in [whole, split] {
        site.configure(&[links, assets, proxy, job].concat());
        site.admin(&["check", "--offline"]);
    }
}
