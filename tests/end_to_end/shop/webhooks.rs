//! What may mark an order paid.

use std::fs;

use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::Sha256;

use super::scene::Shop;
use crate::harness::{assert_has, tests};

tests! {
    only_a_fresh_event_with_its_signed_bytes_counts_and_only_once needs [Jails, Program("/usr/bin/python3"), Program("openssl")],
}

const KEY: &str = "mocks.state/webhook_key";

fn sign(key: &str, time: i64, body: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(key.as_bytes()).unwrap();
    let mac = mac.chain_update(format!("{time}.{body}"));
    hex::encode(mac.finalize().into_bytes())
}

fn only_a_fresh_event_with_its_signed_bytes_counts_and_only_once() {
    let shop = Shop::start(&[]);
    let key = fs::read_to_string(shop.site.path(KEY)).unwrap();
    let (order, now) = (shop.order(""), Timestamp::now().as_second());
    let send = |time: i64, signature: &str, body: &str| {
        let time = format!("Payment-Timestamp: {time}");
        let signature = format!("Payment-Signature: {signature}");
        shop.post("/webhooks/payments", &[&time, &signature], body)
    };
    let send_signed = |time, body: &str| send(time, &sign(&key, time, body), body);
    // No JSON library would write it like this.
    let id = &order.id;
    let body = format!(r#" {{"type": "payment\u002esucceeded",  "order":"{id}", "cents":2400}}"#);
    let rewritten = serde_json::from_str::<Value>(&body).unwrap().to_string();
    let (good, old) = (sign(&key, now, &body), now - 600);

    for (refusal, why) in [
        (shop.post("/webhooks/payments", &[], &body), "missing"),
        (send(now, "zz", &body), "malformed"),
        (send(now, "", &body), "wrong"),
        (send(now, &good[..2], &body), "wrong"),
        (send(now, &sign("another", now, &body), &body), "wrong"),
        (send(now, &good, &rewritten), "wrong"),
        (send(now, &good, "not JSON"), "wrong"),
        (send(now, &sign(&key, old, &body), &body), "wrong"),
        (send_signed(old, &body), "too far"),
        (send_signed(now + 600, &body), "too far"),
        (send_signed(i64::MIN, &body), "too far"),
        (send_signed(now, "not JSON"), "JSON"),
    ] {
        assert_eq!(refusal.status, 400, "{why}");
        assert_has(&refusal.text(), why);
    }
    send_signed(now, &body.replace("succeeded", "failed")).ok();
    // The procedure has stored the job by the time that it finds the sum wrong.
    assert_eq!(send_signed(now, &body.replace(":2400", ":24")).status, 409);
    shop.site.service_log().wait_for("24 cents were paid");
    assert_eq!(
        shop.status(&order),
        json!({ "paid": false, "receipt": null })
    );

    send(now, &good, &body).ok();
    send(now, &good, &body).ok();
    shop.wait_for_receipt(&order, "sent");
    send(now, &good, &body).ok();
    shop.pay(&order);
    // Jobs go in order, so a second receipt would come before this one.
    let next = shop.order("");
    shop.pay(&next);
    shop.wait_for_receipt(&next, "sent");
    assert_eq!(shop.mails(&order).len(), 1);

    shop.site.write(KEY, "");
    shop.site.admin_refusal(&["reload"]);
    shop.site.service_log().wait_for("at least 16 bytes");
    assert_eq!(send(now, &sign("", now, &body), &body).status, 400);
}
