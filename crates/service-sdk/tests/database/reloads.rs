//! What a running service makes of a reload.

use casemate_wire::ChannelError;

use super::*;

#[tokio::test]
async fn a_superseded_channel_closes_once_its_last_call_is_answered() {
    let (proxies, db, mut old) = connected();
    let (item, mut new) = join!(db::find(&db, 1), async {
        let in_hand = old.call().await;
        let mut new = Proxy::connect(&proxies, "main");
        let (item, _) = join!(db::find(&db, 2), new.answer(rows([])));
        assert_eq!(item.unwrap(), None);
        old.reply(in_hand.id, rows([]));
        new
    });
    assert_eq!(item.unwrap(), None);
    assert!(matches!(
        old.reader.receive().await,
        Err(ChannelError::Closed)
    ));

    let _newest = Proxy::connect(&proxies, "main");
    assert!(matches!(
        new.reader.receive().await,
        Err(ChannelError::Closed)
    ));
}

#[tokio::test]
async fn a_denial_follows_a_moved_line_and_a_new_declaration() {
    let (proxies, db) = site(&[]);
    let error = db::list(&db).await.unwrap_err().to_string();
    assert!(error.contains("no database declares it"), "{error}");
    proxies.update(&ServiceSettings {
        location: "casemate.toml:30".to_owned(),
        ..settings(&[("main", &[])])
    });
    let error = db::list(&db).await.unwrap_err().to_string();
    assert!(
        error.contains("may not call `main.list`\n  --> casemate.toml:30"),
        "{error}"
    );
}
