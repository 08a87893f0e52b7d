use super::*;

const START: &str = "url = 'sqlite:a'\n\
    [service.other]\nbinary = 'b'\nroutes = ['/shop/admin', 'PUT /shop', 'b.test/']\n\
    [service.shop]\nbinary = 'a'\nroutes = ['/shop', 'POST /sso/{idp}/done']";

fn shop(lines: &str) -> casemate_config::CrossSite {
    let config = load_with(database_with(&format!("{START}\n{lines}")), None).unwrap();
    let shop = config.services.iter().find(|own| &*own.name == "shop");
    shop.unwrap().cross_site.clone()
}

#[test]
fn an_origin_is_kept_as_a_browser_sends_it() {
    for (typed, sent) in [
        (" HTTPS://App.Test:443/ ", "https://app.test"),
        ("http://localhost:3000", "http://localhost:3000"),
        ("https://bücher.test", "https://xn--bcher-kva.test"),
        ("http://[0::1]:80", "http://[::1]"),
        ("capacitor://Localhost", "capacitor://localhost"),
    ] {
        assert_eq!(
            shop(&format!("trusted_origins = ['{typed}']")).origins,
            [sent]
        );
    }
}

#[test]
fn a_route_must_have_some_request_that_the_service_gets() {
    let routes = "'/', '/shop', 'POST /shop/{id}', '/sso', '/sso/é/done/x', 'a.test/shop'";
    assert_eq!(
        shop(&format!("cross_site_routes = [{routes}]"))
            .routes
            .len(),
        6
    );
    assert_all_refused(
        START,
        &[
            (
                "cross_site_routes = ['/blog']",
                "gets no request under `/blog`",
            ),
            ("cross_site_routes = ['PUT /sso']", "within its `routes`"),
            ("cross_site_routes = ['/shop/admin/x']", "[service.other]"),
            ("cross_site_routes = ['PUT /shop/x']", "[service.other]"),
            ("cross_site_routes = ['b.test/shop']", "[service.other]"),
            ("cross_site_routes = ['/shop/*']", "a pattern"),
        ],
    );
}

#[test]
fn what_is_not_one_origin_is_refused() {
    let many = format!(
        "trusted_origins = {:?}",
        Vec::from_iter((1..=257).map(|port| format!("http://a:{port}")))
    );
    assert_all_refused(
        START,
        &[
            ("trusted_origins = ['*']", "many origins"),
            ("trusted_origins = ['https://*.a.test']", "many origins"),
            ("trusted_origins = ['null']", "many origins"),
            ("trusted_origins = ['a.test']", "SCHEME://HOST"),
            ("trusted_origins = ['localhost:3000']", "SCHEME://HOST"),
            (
                "trusted_origins = ['https://a.test/app']",
                "write \"https://a.test\"",
            ),
            ("trusted_origins = ['https://me@a.test']", "no user"),
            ("trusted_origins = ['wss://a.test']", "not a page's origin"),
            (&many, "limit of 256"),
            (
                "[service.job]\nbinary = 'c'\ntrusted_origins = ['https://a.test']",
                "without routes has no `trusted_origins`",
            ),
        ],
    );
}
