//! From an order to its receipt, and the sweep.

use serde_json::json;

use super::scene::{Shop, teapot};
use crate::harness::{assert_has, tests, wait_until};

tests! {
    an_order_is_paid_and_gets_its_receipt needs [Jails, Program("/usr/bin/python3"), Program("openssl")],
    nothing_goes_to_a_server_that_is_not_trusted needs [Jails, Program("/usr/bin/python3"), Program("openssl")],
}

fn an_order_is_paid_and_gets_its_receipt() {
    let mut shop = Shop::start(&[]);
    for (key, value) in [
        ("product", json!("kettle")),
        ("email", json!("buyer")),
        ("email", json!("buyer@example.test, other@example.test")),
        (
            "email",
            json!("buyer@example.test\r\nBcc: other@example.test"),
        ),
        ("note", json!("x".repeat(501))),
        ("cents", json!(1)),
    ] {
        let mut order = teapot("");
        order[key] = value;
        let refusal = shop.try_order(&order);
        assert_eq!(refusal.status, 422, "{order}");
        assert_has(&refusal.text(), &format!("`{key}`"));
    }

    let note = "<Blue>\r\nBcc: other@example.test\r\n.\r\nRCPT TO:<other@example.test>";
    let (order, unpaid) = (shop.order(note), shop.order(""));
    assert_eq!(
        shop.status(&order),
        json!({ "paid": false, "receipt": null })
    );
    shop.pay(&order);
    shop.wait_for_receipt(&order, "sent");
    let [mail] = <[String; 1]>::try_from(shop.mails(&order)).unwrap();
    let (head, body) = mail.split_once("\n\n").unwrap();
    assert!(head.starts_with("<buyer@example.test>\n"), "{head}");
    assert!(!head.contains("other@"), "{head}");
    assert_has(head, &format!("Message-ID: <{}@shop.test>", order.id));
    assert_has(body, "24.00 for one teapot");
    assert_has(body, &note.replace('\r', ""));

    let from_outside = shop.post("/receipts", &[], &json!(order.id).to_string());
    assert_eq!(from_outside.status, 404);

    let look_up = |shop: &Shop| shop.site.get(&format!("/orders/{}", unpaid.id)).status;
    shop.site.admin(&["trigger", "sweep"]);
    assert_eq!(look_up(&shop), 200);
    shop.reload(&[("keep_days = 7", "keep_days = 0")]);
    shop.site.admin(&["trigger", "sweep"]);
    assert_eq!(look_up(&shop), 404);
    assert_eq!(shop.status(&order)["paid"], true);

    shop.site.stop();
    let log = shop.site.service_log().text();
    assert!(!log.contains("denied") && !log.contains("may not"), "{log}");
}

fn nothing_goes_to_a_server_that_is_not_trusted() {
    let shop = Shop::start(&[]);
    let order = shop.order("");
    shop.reload(&[("ca = \"mocks.state/ca.pem\"\n", "")]);
    let wait_for_refusal_by = |service: &str| {
        wait_until(&format!("{service} to refuse the certificate"), || {
            let lines = shop.site.service_log().lines_with("UnknownIssuer");
            lines.iter().any(|line| line.contains(service))
        });
    };

    assert_eq!(shop.try_order(&teapot("")).status, 502);
    wait_for_refusal_by("service.orders");
    shop.pay(&order);
    wait_for_refusal_by("service.mailer");
    assert_eq!(shop.status(&order)["receipt"], "queued");
    assert!(shop.mails(&order).is_empty());
}
