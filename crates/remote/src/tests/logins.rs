//! Who gets in, and what the others are told.

use rustix::net::{RecvFlags, recv};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;
use crate::dial::{DialError, Stream};
use crate::lobby::MAX_GUESTS_PER_SOURCE;
use crate::login::Token;

async fn dial(machine: &Machine, byte: u8) -> Result<Stream, DialError> {
    let token = Token::new(&token(byte));
    machine.dialer().dial(token.as_ref()).await
}

async fn assert_refused(machine: Machine, byte: u8, cause: &str) {
    let proxy = machine.start(machine.acceptor());
    let error = dial(&machine, byte).await.unwrap_err().to_string();
    assert!(error.contains(cause) && error.contains("help: "), "{error}");
    assert!(proxy.logins.is_empty());
}

#[test]
fn a_wrong_token_is_refused() {
    run(assert_refused(Machine::new(), 3, "refused the service's"));
}

#[test]
fn a_certificate_from_another_ca_is_refused() {
    let mut machine = Machine::new();
    machine.tls = certify("127.0.0.1").1;
    run(assert_refused(machine, 1, "not signed by a trusted CA"));
}

#[test]
fn a_certificate_for_another_name_is_refused() {
    let mut machine = Machine::new();
    (machine.settings.roots, machine.tls) = certify("db.example.com");
    run(assert_refused(machine, 1, "for another name"));
}

#[test]
fn a_cas_own_certificate_is_refused() {
    let mut ca = CertificateParams::new(["127.0.0.1".into()]).unwrap();
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let (mut machine, key) = (Machine::new(), KeyPair::generate().unwrap());
    machine.settings.roots = ca.self_signed(&key).unwrap().pem();
    machine.tls.certificates = machine.settings.roots.clone();
    machine.tls.private_key = SecretBytes(key.serialize_pem().into());
    run(assert_refused(machine, 1, "CA:FALSE"));
}

#[test]
fn bad_settings_are_errors_with_a_fix() {
    let Machine { tls, settings, .. } = Machine::new();
    let check = |error: Option<String>, cause: &str| {
        let error = error.unwrap();
        assert!(error.contains(cause) && error.contains("help: "), "{error}");
    };
    let with_tls = |certificates: &str, key: &[u8]| {
        let tls = ServerTls {
            certificates: certificates.into(),
            private_key: SecretBytes(key.into()),
        };
        Acceptor::new(&tls, Vec::new()).err()
    };
    let (own, other) = (&tls.private_key.0, certify("other").1.private_key.0);
    let spoilt = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    check(with_tls("text", own), "not a certificate");
    check(with_tls(spoilt, own), "not valid X.509");
    check(with_tls(&tls.certificates, b"text"), "private key in PEM");
    check(with_tls(&tls.certificates, &other), "not the key of");

    let with_tokens = |b| Acceptor::new(&tls, vec![("a".into(), token(1)), ("b".into(), b)]).err();
    check(with_tokens(SecretBytes(vec![2; 40])), "`b` is not 20 bytes");
    check(with_tokens(token(1)), "the same token");

    let (mut no_roots, mut no_host) = (settings.clone(), settings);
    no_roots.roots.clear();
    no_host.host = "two words".into();
    check(Dialer::new(no_roots).err(), "no certificate to trust");
    check(Dialer::new(no_host).err(), "not a host name");
}

#[test]
fn another_version_of_the_login_is_refused() {
    run(async {
        let machine = Machine::new();
        let proxy = machine.start(machine.acceptor());
        let stream = TcpStream::connect(machine.listener.local_addr().unwrap()).await;
        let connector = crate::tls::connector(&machine.settings.roots).unwrap();
        let connecting = connector.connect("127.0.0.1".try_into().unwrap(), stream.unwrap());
        let mut stream = connecting.await.unwrap();
        let login = [b"csmr\x02\0\0\0".as_slice(), &token(1).0].concat();
        stream.write_all(&login).await.unwrap();
        let mut answer = [0; 9];
        stream.read_exact(&mut answer).await.unwrap();
        assert_eq!(&answer, b"csmr\x01\0\0\0\x04");
        assert!(proxy.logins.is_empty());
    });
}

#[test]
fn idle_strangers_do_not_keep_a_web_host_out_and_are_closed() {
    run(async {
        let machine = Machine::new();
        let mut proxy = machine.start(machine.acceptor());
        let mut strangers = Vec::new();
        for _ in 0..MAX_GUESTS_PER_SOURCE + 10 {
            let address = machine.listener.local_addr().unwrap();
            strangers.push(TcpStream::connect(address).await.unwrap());
        }
        let mut web_host = dial(&machine, 1).await.unwrap();
        let mut session = proxy.session().await;
        let first = recv(&strangers[0], &mut [0], RecvFlags::DONTWAIT);
        assert!(matches!(first, Ok((_, 0))), "it kept its place");
        // The rest run out of time.
        for mut stranger in strangers {
            assert_eq!(stranger.read(&mut [0]).await.unwrap(), 0);
        }
        session.say([done(1)]).await;
        web_host.read_u8().await.unwrap();
    });
}

#[test]
fn a_client_has_only_so_many_connections() {
    run(async {
        let machine = Machine::new();
        let mut acceptor = machine.acceptor();
        acceptor.max_connections = 1;
        let mut proxy = machine.start(acceptor);
        let first = dial(&machine, 1).await.unwrap();
        assert!(matches!(dial(&machine, 1).await, Err(DialError::Crowded)));
        dial(&machine, 2).await.unwrap();
        drop(first);
        proxy.session().await.until_closed().await;
        dial(&machine, 1).await.unwrap();
    });
}

#[test]
fn a_handshake_that_is_cut_short_is_tried_again() {
    run(async {
        let machine = Machine::new();
        let listener = machine.listener.try_clone().unwrap();
        listener.set_nonblocking(true).unwrap();
        let (dialled, _proxy) = tokio::join!(dial(&machine, 1), async {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            drop(listener.accept().await.unwrap());
            machine.start(machine.acceptor())
        });
        let stream = dialled.unwrap();
        let timeout = rustix::net::sockopt::tcp_user_timeout(stream.get_ref().0);
        assert_eq!(timeout, Ok(5000));
    });
}
