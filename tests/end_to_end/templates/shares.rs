//! What a service is sent, and what it makes of it.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use super::{CONFIG, expect_version, prepare, start};
use crate::harness::{Process, Site, assert_has, tests};

tests! {
    inheritance_includes_vars_and_escaping_work,
    a_service_may_render_only_its_grants_and_a_denial_names_the_config_line,
    no_process_but_pubd_has_a_template_that_it_was_not_granted needs [Root],
    pubd_has_its_own_uid_and_can_write_nowhere needs [Root],
    a_runaway_template_gives_500_and_the_service_goes_on,
    templates_saved_on_windows_work_in_a_directory_with_spaces_and_accents,
    pubd_works_without_root,
}

fn inheritance_includes_vars_and_escaping_work() {
    let mut site = prepare(CONFIG);
    site.write("templates/own.html", "{{ vars.title }}: {{ name }}");
    site.run(&mut site.command());
    expect_version(&site, 1);
    let page = site.get("/b/page/own.html?name=%3Cb%3E").ok();
    assert_eq!(page, "Tom &amp; Co: &lt;b&gt;");
    let mail = site.get("/a/page/mail/hello.txt?name=%3Cb%3E").ok();
    assert_eq!(mail, "Hello, <b>");

    assert_eq!(site.get("/b/page/own.html").status, 500);
    let line = site.service_log().wait_for("`name` is undefined");
    assert_has(&line, "own.html:1");
}

fn a_service_may_render_only_its_grants_and_a_denial_names_the_config_line() {
    let site = start(CONFIG);
    // It has the second, but only to extend.
    for name in ["own.html", "base.html"] {
        assert_eq!(site.get(&format!("/a/page/{name}")).status, 500);
        let help = format!("add \"{name}\" to `templates` under [service.a]");
        site.service_log().wait_for(&help);
    }
    let log = site.service_log().text();
    let lines = ["[service.a]", "\"mail/\""].map(|text| site.place_of("casemate.toml", text));
    assert!(lines.iter().any(|line| log.contains(line)), "{log}");
}

fn has_in_memory(process: &Process, text: &str) -> bool {
    let memory = File::open(process.path("mem")).unwrap();
    let maps = fs::read_to_string(process.path("maps")).unwrap();
    maps.lines().filter(|map| map.contains(" rw")).any(|map| {
        let mut bounds = map.split(['-', ' ']).map(|it| u64::from_str_radix(it, 16));
        let [start, end] = [(); 2].map(|()| bounds.next().unwrap().unwrap());
        let mut bytes = vec![0; (end - start) as usize];
        memory.read_exact_at(&mut bytes, start).is_ok()
            && memchr::memmem::find(&bytes, text.as_bytes()).is_some()
    })
}

fn no_process_but_pubd_has_a_template_that_it_was_not_granted() {
    let mut site = prepare(&format!("{CONFIG}[error_pages]\n404 = \"page.html\"\n"));
    site.write("templates/unused.html", "nobody-has-this");
    site.run(&mut site.command());
    site.admin(&["publish"]);
    site.workers("pubd", 1);
    expect_version(&site, 1);
    for (name, process) in site.members() {
        let has = ["only-b-has-this", "nobody-has-this"].map(|it| has_in_memory(&process, it));
        let is_pubd = name == "pubd";
        assert_eq!(has, [is_pubd || name == "service.b", is_pubd], "{name}");
    }
    assert!(!has_in_memory(site.launcher(), "nobody-has-this"));
}

fn pubd_has_its_own_uid_and_can_write_nowhere() {
    let site = start(CONFIG);
    let mut others = site.members();
    let pubd = others.remove("pubd").unwrap();
    for other in others.values().chain([site.launcher()]) {
        assert_ne!(other.status("Uid"), pubd.status("Uid"));
    }
    let mounts = fs::read_to_string(pubd.path("mountinfo")).unwrap();
    assert_has(&mounts, "/templates ro,");
    for mount in mounts.lines() {
        let options = mount.split(' ').nth(5).unwrap();
        assert!(options.starts_with("ro,"), "{mount}");
    }
    let config = format!("root{}", site.path("casemate.toml").display());
    assert!(!pubd.path(&config).exists());

    // Not even root can change the snapshot now.
    let is_snapshot = |path: &_| {
        fs::read_link(path).is_ok_and(|to| to.to_string_lossy().contains("memfd:snapshot"))
    };
    let held = fs::read_dir(site.launcher().path("fd")).unwrap().flatten();
    let snapshot = held.map(|entry| entry.path()).find(is_snapshot).unwrap();
    let file = File::options().write(true).open(snapshot).unwrap();
    assert!(file.write_all_at(b"x", 0).is_err() && file.set_len(0).is_err());
}

fn a_runaway_template_gives_500_and_the_service_goes_on() {
    // An unoptimised service on a busy host takes long to use up its steps.
    let mut site = prepare(&format!("{CONFIG}hang_timeout = \"60s\"\n"));
    let source = "{% if deep %}{% block a %}{{ self.a() }}{% endblock %}{% endif %}\
        {% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
    site.write("templates/own.html", source);
    site.run(&mut site.command());
    let service = site.member("service.b");
    for (query, cause) in [("?deep=1", "nest too deeply"), ("", "4000000 steps")] {
        assert_eq!(site.get(&format!("/b/page/own.html{query}")).status, 500);
        assert_has(&site.service_log().wait_for(cause), "own.html:1");
    }
    expect_version(&site, 1);
    assert!(!service.has_exited());
}

fn templates_saved_on_windows_work_in_a_directory_with_spaces_and_accents() {
    let mut site = Site::new(
        r#"
        [templates]
        directory = "mes modèles"

        [service.a]
        binary = "bin/test-pages"
        routes = ["/a"]
        templates = ["été/"]
        "#,
    );
    let page = "\u{feff}{% include 'en tête.html' %}\r\ncafé\r\n";
    site.write("mes modèles/été/page.html", page);
    site.write("mes modèles/en tête.html", "\u{feff}<!doctype html>\r\n");
    site.write("mes modèles/été/page.html~", "{% broken");
    site.write("mes modèles/Thumbs.db", "{% broken");
    site.run(&mut site.command());
    let page = site.get("/a/page/%C3%A9t%C3%A9/page.html").ok();
    assert_eq!(page, "<!doctype html>\ncafé");
}

fn pubd_works_without_root() {
    let mut site = prepare(CONFIG);
    site.run_without_root(&mut site.command());
    super::write_version(&site, 2);
    site.admin(&["publish"]);
    expect_version(&site, 2);
}
