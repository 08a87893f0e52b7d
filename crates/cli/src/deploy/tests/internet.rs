//! Releases that have listeners' certificates, and commands' code.

use super::*;
use crate::plan::tls;

const PEM: &str = "-----BEGIN CERTIFICATE-----";
const COMMAND: &str = "[[listener]]\naddress = '127.0.0.1:0'\n\
    [service.old]\ncommand = ['./server']\ncode = 'app'\nroutes = ['/']\n";

#[test]
fn a_relative_certificate_is_packed_and_an_absolute_one_is_left_to_renew() {
    let (key, host) = ("key = { secret = 'k' }", "/etc/tls/live/chain.pem");
    let inline = format!(
        "certificates = ['local', {{ chain = '{host}', {key} }}, {{ chain = 'a.pem', {key} }}]"
    );
    let headed =
        [host, "a.pem"].map(|own| format!("[[listener.certificates]]\nchain = '{own}'\n{key}\n"));
    for certificates in [inline, headed.concat()] {
        let place = Place::new();
        place.write("a.pem", PEM);
        let overlay = format!(
            "[acme]\ndirectory = 'https://localhost/'\nca = 'a.pem'\n[secret.k]\nfile = 'k'\n\
             [egress]\nca = 'a.pem'\n\
             [[listener]]\naddress = '[::]:443'\nacme = ['a.test']\n{certificates}"
        );
        place.write("site.live.toml", overlay);
        let config = place.pack(Some("live")).unwrap();
        let chains: Vec<_> = tls::files(&config).map(|(own, _)| &own.value).collect();
        assert_eq!(chains[0], Path::new(host));
        let [acme, egress] = [&config.acme.ca, &config.egress.ca].map(|own| own.as_ref().unwrap());
        for packed in [chains[1], &acme.value, &egress.value] {
            assert!(packed.starts_with(&config.directory));
            assert_eq!(fs::read_to_string(packed).unwrap(), PEM);
        }

        place.write("a.pem", format!("{PEM}\n-----BEGIN PRIVATE KEY-----"));
        let refusal = place.pack(Some("live")).unwrap_err().to_string();
        assert!(refusal.contains("has a private key"), "{refusal}");
    }
}

#[test]
fn code_is_packed_with_its_programs_and_links_and_without_its_secrets() {
    let place = Place::new();
    place.write("site.toml", COMMAND);
    for name in [
        "server",
        ".venv/lib/a.py",
        ".env",
        ".git/HEAD",
        "server~",
        "../key",
    ] {
        place.write(&format!("app/{name}"), "text");
    }
    let links = [(".venv/lib64", "lib"), (".venv/python", "/usr/bin/python3")];
    for (link, target) in links.into_iter().chain([("key", "../key")]) {
        symlink(target, place.path("app").join(link)).unwrap();
    }
    symlink(place.path("app"), place.path("app/itself")).unwrap();
    let pack = || {
        place.pack(None).unwrap().services[0]
            .code
            .clone()
            .unwrap()
            .value
    };
    let first = pack();
    assert_eq!(pack(), first);

    fs::set_permissions(place.path("app/server"), fs::Permissions::from_mode(0o700)).unwrap();
    let code = pack();
    let mode = |name| code.join(name).metadata().unwrap().mode() & 0o777;
    assert_eq!([mode("server"), mode(".venv/lib64/a.py")], [0o755, 0o644]);
    for (link, target) in links {
        assert_eq!(code.join(link).read_link().unwrap(), Path::new(target));
    }
    assert_eq!(fs::read_dir(&code).unwrap().count(), 2);

    let absolute = place.path("app/server").display().to_string();
    place.write("site.toml", COMMAND.replace("./server", &absolute));
    let refusal = place.pack(None).unwrap_err().to_string();
    assert!(refusal.contains("write \"./server\""), "{refusal}");
}
