//! A stored job outlasts outages and its worker.

use super::gate::Way;
use super::scene::{RETRIES, Shop};
use crate::harness::{Signal, assert_has, tests};

tests! {
    killing_the_worker_loses_no_job needs [Jails, Program("/usr/bin/python3"), Program("openssl")],
    a_job_is_tried_again_until_it_is_sent_or_given_up needs [Jails, Program("/usr/bin/python3"), Program("openssl")],
}

const WORKER: &str = "service.outbox";

fn killing_the_worker_loses_no_job() {
    let shop = Shop::start(&[("lease_seconds = 40", "lease_seconds = 4")]);

    // When the job has been stored, and not yet taken.
    let (stored, worker) = (shop.order(""), shop.site.member(WORKER));
    worker.freeze();
    shop.pay(&stored);
    assert_eq!(shop.status(&stored)["receipt"], "queued");
    worker.signal(Signal::KILL);
    shop.wait_for_receipt(&stored, "sent");
    assert!(!shop.mails(&stored).is_empty());

    // When it has been taken, and the mailer is waiting for the mail server.
    let taken = shop.order("");
    shop.mail.set(Way::Held);
    shop.pay(&taken);
    shop.mail.wait_until_it_holds_one();
    shop.site.kill(WORKER);
    assert_eq!(shop.status(&taken)["receipt"], "queued");
    assert!(shop.mails(&taken).is_empty());
    shop.open_mail();
    shop.wait_for_receipt(&taken, "sent");
    assert!(!shop.mails(&taken).is_empty());
}

fn a_job_is_tried_again_until_it_is_sent_or_given_up() {
    let patient = format!("[0{}]", ", 1".repeat(60));
    let shop = Shop::start(&[(RETRIES, &patient)]);
    let log = shop.site.service_log();
    let order_and_pay = || {
        let order = shop.order("");
        shop.pay(&order);
        order
    };

    shop.mail.set(Way::Closed);
    let late = order_and_pay();
    log.wait_for(&format!(
        "attempt 1 for order {} failed, next in 0s",
        late.id
    ));
    log.wait_for(&format!(
        "attempt 2 for order {} failed, next in 1s",
        late.id
    ));
    assert!(shop.mails(&late).is_empty());
    shop.open_mail();
    shop.wait_for_receipt(&late, "sent");
    assert_eq!(shop.mails(&late).len(), 1);

    // The mailer refuses any other caller, so each attempt fails.
    let old = shop.site.member(WORKER);
    shop.reload(&[(RETRIES, "[0, 0]"), (WORKER, "service.other")]);
    assert!(old.outlast());
    let refused = order_and_pay();
    shop.wait_for_receipt(&refused, "failed");
    let last_words = log.wait_for(&format!("gave up on order {}", refused.id));
    assert_has(&last_words, "after 3 attempts");
    assert_has(&last_words, "403");

    // A job that waits for its next attempt holds up no other.
    let old = shop.site.member("service.other");
    shop.reload(&[(RETRIES, "[3600]")]);
    assert!(old.outlast());
    shop.mail.set(Way::Closed);
    let waiting = order_and_pay();
    log.wait_for("next in 3600s");
    shop.open_mail();
    shop.wait_for_receipt(&order_and_pay(), "sent");
    assert_eq!(shop.status(&waiting)["receipt"], "queued");
    assert!(shop.mails(&waiting).is_empty() && shop.mails(&refused).is_empty());
}
