//! pubd, and the templates and error pages that it sends.

mod error_pages;
mod mistakes;
mod outages;
mod publishing;
mod shares;

use crate::harness::Site;

pub(crate) fn tests() -> Vec<libtest_mimic::Trial> {
    let tests = [
        publishing::tests(),
        outages::tests(),
        mistakes::tests(),
        shares::tests(),
        error_pages::tests(),
    ];
    tests.into_iter().flatten().collect()
}

const CONFIG: &str = r#"
[vars]
title = "Tom & Co"

[service.a]
binary = "bin/test-pages"
routes = ["/a"]
workers = 2
templates = ["page.html", "mail/"]

[service.b]
binary = "bin/test-pages"
routes = ["/b"]
templates = ["page.html", "own.html"]
"#;

/// Not started, and with version 1 of the templates.
fn prepare(config: &str) -> Site {
    let site = Site::new(config);
    write_version(&site, 1);
    site.write("templates/mail/hello.txt", "Hello, {{ name }}");
    site.write("templates/own.html", "{# only-b-has-this #}own");
    site
}

#[track_caller]
fn start(config: &str) -> Site {
    let mut site = prepare(config);
    site.run(&mut site.command());
    site
}

/// `page.html` is made of three files, and each gives its version once.
fn write_version(site: &Site, version: u32) {
    let files = [
        ("base.html", "V,{% block body %}{% endblock %}"),
        ("parts/footer.html", "V,"),
        (
            "page.html",
            "{% extends 'base.html' %}\
             {% block body %}V,{% include 'parts/footer.html' %}{% endblock %}",
        ),
    ];
    for (name, text) in files {
        let text = text.replace('V', &version.to_string());
        site.write(&format!("templates/{name}"), &text);
    }
}

#[track_caller]
fn expect_version(site: &Site, version: u32) {
    for target in ["/a/page/page.html", "/b/page/page.html"] {
        assert_eq!(site.get(target).ok(), format!("{version},").repeat(3));
    }
}
