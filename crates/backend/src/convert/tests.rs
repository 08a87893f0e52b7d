use casemate_wire::database::DAYS;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn decimal_value(text: &str) -> Option<Value> {
    Some(Value::Decimal(text.to_owned()))
}

fn any_micros() -> impl Strategy<Value = i64> {
    let (first, last) = (i64::from(*DAYS.start()), i64::from(*DAYS.end()));
    first * MICROS_PER_DAY..(last + 1) * MICROS_PER_DAY
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn values_come_back_from_their_text(micros in any_micros(), days in DAYS, id: [u8; 16]) {
        for (value, kind) in [
            (Value::Timestamp(micros), Kind::Timestamp),
            (Value::Date(days), Kind::Date),
            (Value::Uuid(id), Kind::Uuid),
        ] {
            prop_assert_eq!(from_text(&to_text(&value).unwrap(), kind), Some(value));
        }
    }

    #[test]
    fn timestamps_sort_as_text(micros in any_micros()) {
        let second = micros - micros.rem_euclid(MICROS_PER_SECOND);
        let (early, late) = (Value::Timestamp(second), Value::Timestamp(micros));
        prop_assert_eq!(to_text(&early).cmp(&to_text(&late)), second.cmp(&micros));
    }

    #[test]
    fn no_text_panics(text in "[-0-9:. TZ+é]{0,40}") {
        for kind in Kind::ALL {
            from_text(&text, kind);
            from_numeric(&text, kind);
        }
    }
}

#[test]
fn a_timestamp_is_read_exactly_or_not_at_all() {
    assert_eq!(timestamp("1970-01-01 00:00:01"), Some(1_000_000));
    assert_eq!(timestamp("1970-01-01T01:00:00.5+01:00"), Some(500_000));
    assert_eq!(timestamp("1970-01-01T00:00:00Z"), Some(0));
    assert_eq!(timestamp("1970-01-01"), None);
    assert_eq!(timestamp("1970-01-01 00:00:00.0000001"), None);
    assert_eq!(timestamp("1970-01-01 00:00:00[Asia/Tokyo]"), None);
    assert_eq!(date("1970-01-01 12:00:00"), None);
}

#[test]
fn a_decimal_is_never_rounded() {
    let read = |text: &str| from_numeric(text, Kind::Decimal);
    assert_eq!(read("-19.90"), decimal_value("-19.90"));
    assert_eq!(
        read(&format!("1.5{}", "0".repeat(99))),
        decimal_value("1.5")
    );
    assert_eq!(read(&format!("1.{}1", "0".repeat(30))), None);
    assert_eq!(read(&"9".repeat(30)), None);
    for text in ["", "-", "1.", ".5", "+1", "1_0", "1e3", "NaN", " 1"] {
        assert_eq!(read(text), None, "{text}");
    }
    assert_eq!(read(&"0".repeat(1 << 20)), None);
    assert_eq!(from_float(19.9, Kind::Decimal), decimal_value("19.9"));
    assert_eq!(from_float(0.1 + 0.2, Kind::Decimal), None);
}

#[test]
fn an_integer_must_be_whole_and_in_range() {
    assert_eq!(from_numeric("100.00", Kind::I32), Some(Value::I64(100)));
    assert_eq!(from_numeric("100.01", Kind::I64), None);
    assert_eq!(from_integer(1 << 31, Kind::I32), None);
    assert_eq!(from_integer(1 << 63, Kind::I64), None);
    assert_eq!(from_integer((1 << 53) + 1, Kind::F64), None);
    assert_eq!(from_integer(2, Kind::Bool), None);
}

#[test]
fn json_is_well_formed_only_if_a_service_can_read_it() {
    let is_good = |text: &str| is_well_formed(&Value::Json(text.to_owned()));
    assert!(is_good(r#"{"a": [1, -2, 3.5, null, true, "é"]}"#));
    let deep = "[".repeat(200) + &"]".repeat(200);
    for text in ["", "{", "1 2", r#""\ud800""#, "1e999", &deep] {
        assert!(!is_good(text), "{text}");
    }
}
