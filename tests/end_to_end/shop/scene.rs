//! A copy of the example, running as its README has it, but on free ports.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::gate::{Gate, Way};
use crate::harness::{
    Client, Launch, PATIENCE, Response, Site, post, repository, request, wait_until,
};

pub(super) const RETRIES: &str = "[2, 10, 60, 600, 3600, 21600, 86400]";

pub(super) struct Shop {
    pub site: Site,
    /// Before the mail server.
    pub mail: Gate,
    mail_port: u16,
    mocks: Launch,
    config: String,
}

pub(super) struct Order {
    pub id: String,
    pay_at: String,
}

impl Shop {
    /// Each edit replaces some text of the config.
    pub(super) fn start(edits: &[(&str, &str)]) -> Self {
        let mut site = Site::new("");
        site.copy_sql("../examples/shop/db");
        for name in ["mocks.py", "templates/receipt.txt"] {
            site.write(name, &original(name));
        }

        // Each of the two needs the other's port in order to start.
        let webhooks = Gate::new(Way::Closed);
        let mut python = Command::new("/usr/bin/python3");
        python.arg(site.path("mocks.py"));
        python.args(["--api-port=0", "--page-port=0", "--mail-port=0"]);
        let mocks = Launch::new(python.arg(format!("--shop-port={}", webhooks.port)));
        let ready = mocks.wait_for_line("ready:", PATIENCE);
        let ports: Vec<u16> = ready.split(' ').flat_map(str::parse).collect();
        let (api_port, mail_port) = (ports[0], ports[1]);
        let mail = Gate::new(Way::To(mail_port));

        let config = edited(
            &original("casemate.toml"),
            &[
                (":8080", ":0"),
                (":9443\"", &format!(":{api_port}\"")),
                (":9465\"", &format!(":{}\"", mail.port)),
                ("package = \"", "binary = \"bin/"),
            ],
        );
        site.configure(&edited(&config, edits));
        site.run(&mut site.command());
        webhooks.set(Way::To(site.addresses[0].port()));
        Self {
            site,
            mail,
            mail_port,
            mocks,
            config,
        }
    }

    /// With these edits in place of the earlier ones.
    #[track_caller]
    pub(super) fn reload(&self, edits: &[(&str, &str)]) {
        self.site.reload(&edited(&self.config, edits));
    }

    pub(super) fn open_mail(&self) {
        self.mail.set(Way::To(self.mail_port));
    }

    #[track_caller]
    pub(super) fn post(&self, target: &str, fields: &[&str], body: &str) -> Response {
        let length = format!("Content-Length: {}", body.len());
        let fields = [fields, &["Content-Type: application/json", &length]].concat();
        let head = request("POST", target, &fields);
        self.site.ask([&head, body.as_bytes()].concat())
    }

    #[track_caller]
    pub(super) fn try_order(&self, order: &Value) -> Response {
        self.post("/orders", &[], &order.to_string())
    }

    /// A teapot, for 2400 cents.
    #[track_caller]
    pub(super) fn order(&self, note: &str) -> Order {
        let response = self.try_order(&teapot(note));
        assert_eq!(response.status, 201, "{}", response.text());
        let placed: Value = serde_json::from_slice(&response.body).unwrap();
        let text = |key| placed.get(key).unwrap().as_str().unwrap().to_owned();
        Order {
            id: text("id"),
            pay_at: text("pay_at"),
        }
    }

    /// At the mock, which returns once the shop has answered its webhook.
    #[track_caller]
    pub(super) fn pay(&self, order: &Order) {
        let url = order.pay_at.strip_prefix("http://").unwrap();
        let (address, path) = url.split_at(url.find('/').unwrap());
        let page = Client::connect(address.parse().unwrap()).ask(post(path, ""));
        assert_eq!(page.ok(), "Paid. The shop answered 200.\n");
    }

    #[track_caller]
    pub(super) fn status(&self, order: &Order) -> Value {
        serde_json::from_str(&self.site.get(&format!("/orders/{}", order.id)).ok()).unwrap()
    }

    #[track_caller]
    pub(super) fn wait_for_receipt(&self, order: &Order, state: &str) {
        wait_until(&format!("the receipt to be {state}"), || {
            self.status(order) == json!({ "paid": true, "receipt": state })
        });
    }

    /// Those that the mail server has taken for it: the recipients, then the lines.
    pub(super) fn mails(&self, order: &Order) -> Vec<String> {
        let (output, subject) = (self.mocks.output(), format!("Your order {}", order.id));
        let mails = output.split("\nmail for ");
        let mails = mails.map(|mail| mail.replace("\n  | ", "\n"));
        mails.filter(|mail| mail.contains(&subject)).collect()
    }
}

pub(super) fn teapot(note: &str) -> Value {
    json!({ "product": "teapot", "email": "buyer@example.test", "note": note })
}

fn original(name: &str) -> String {
    fs::read_to_string(repository().join("examples/shop").join(name)).unwrap()
}

#[track_caller]
fn edited(config: &str, edits: &[(&str, &str)]) -> String {
    edits.iter().fold(config.to_owned(), |config, (old, new)| {
        assert!(config.contains(old), "the config has no {old:?}");
        config.replace(old, new)
    })
}
