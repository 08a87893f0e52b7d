//! What a jail's name server says. It asks no other, so nothing leaves by DNS.

use std::ops::Range;

use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};

use crate::Destination;

/// As DNS has it without extensions. A query is far shorter.
pub(crate) const MAX_QUERY: usize = 512;
/// Where a header has its counts of answers, authorities and additional records.
const RECORD_COUNTS: Range<usize> = 6..12;

pub(crate) struct Reply {
    pub bytes: Vec<u8>,
    /// The name, if it is a host's and is not listed. It is safe to show.
    pub unlisted: Option<String>,
}

/// Most resolvers find a listed name in the hosts file, and come here only for the others.
pub(crate) fn reply(query: &[u8], listed: &[Destination]) -> Option<Reply> {
    // Only the question matters, so a service's bytes never reach the parsers of records.
    let mut query = query.to_vec();
    query.get_mut(RECORD_COUNTS)?.fill(0);
    let query = Packet::parse(&query).ok()?;
    let [question] = &query.questions[..] else {
        return None;
    };
    let name = question.qname.to_string().to_ascii_lowercase();
    let found = listed.iter().find(|own| own.name == name);

    let mut reply = Packet::new_reply(query.id());
    reply.set_flags(PacketFlag::AUTHORITATIVE_ANSWER | PacketFlag::RECURSION_AVAILABLE);
    reply.questions.push(question.clone());
    match found {
        Some(own) if question.qtype == QTYPE::TYPE(TYPE::A) => {
            let address = RData::A((*own.inside.ip()).into());
            let record = ResourceRecord::new(question.qname.clone(), CLASS::IN, 0, address);
            reply.answers.push(record);
        }
        Some(_) => {}
        None => *reply.rcode_mut() = RCODE::NameError,
    }
    // Servers ask for the names of their own addresses, and do without.
    let is_news = found.is_none() && question.qtype != QTYPE::TYPE(TYPE::PTR);
    let plain = |c: char| match c {
        'a'..='z' | '0'..='9' | '-' | '_' | '.' => c,
        _ => '?',
    };
    Some(Reply {
        bytes: reply.build_bytes_vec().ok()?,
        unlisted: is_news.then(|| name.chars().map(plain).collect()),
    })
}

#[cfg(test)]
mod tests {
    use simple_dns::{Name, Question};

    use super::*;
    use crate::Way;

    fn listed() -> [Destination; 1] {
        [Destination {
            name: "api.test".into(),
            inside: "127.0.2.1:443".parse().unwrap(),
            way: Way::LookUp(Vec::new()),
        }]
    }

    fn query(name: &str, kind: TYPE) -> Vec<u8> {
        let mut query = Packet::new_query(7);
        let question = Question::new(
            Name::new_unchecked(name),
            kind.into(),
            CLASS::IN.into(),
            false,
        );
        query.questions.push(question);
        query.build_bytes_vec().unwrap()
    }

    /// The code, the number of answers, and the name to log.
    fn asked(name: &str, kind: TYPE) -> (RCODE, usize, Option<String>) {
        let Reply { bytes, unlisted } = reply(&query(name, kind), &listed()).unwrap();
        let packet = Packet::parse(&bytes).unwrap();
        assert_eq!(packet.id(), 7);
        (packet.rcode(), packet.answers.len(), unlisted)
    }

    #[test]
    fn only_listed_names_exist() {
        let missing = |name: Option<&str>| (RCODE::NameError, 0, name.map(String::from));
        assert_eq!(asked("API.test", TYPE::A), (RCODE::NoError, 1, None));
        assert_eq!(asked("api.test", TYPE::AAAA), (RCODE::NoError, 0, None));
        assert_eq!(asked("x.api.test", TYPE::TXT), missing(Some("x.api.test")));
        assert_eq!(asked("1.2.0.127.in-addr.arpa", TYPE::PTR), missing(None));
        assert_eq!(
            asked("a\n\x1b\"b.test", TYPE::A),
            missing(Some("a???b.test"))
        );
    }

    #[test]
    fn what_follows_the_question_is_not_read() {
        let plain = query("api.test", TYPE::A);
        let mut more = [&plain[..], &[0xff; 7]].concat();
        more[RECORD_COUNTS].fill(1);
        let [plain, more] = [plain, more].map(|own| reply(&own, &listed()).unwrap().bytes);
        assert_eq!(plain, more);
    }

    #[test]
    fn a_spoilt_query_gets_a_short_reply_or_none() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut bytes = query("www.api.test", TYPE::A);
            bytes.extend(std::iter::repeat_with(|| random.u8(..)).take(24));
            for _ in 0..random.usize(1..4) {
                let place = random.usize(..bytes.len());
                bytes[place] = [random.u8(..), 0xc0, 0, 1][random.usize(..4)];
            }
            bytes.truncate(random.usize(..2 * bytes.len()));
            assert!(reply(&bytes, &listed()).is_none_or(|own| own.bytes.len() <= MAX_QUERY));
        }
    }
}
