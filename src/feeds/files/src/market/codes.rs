//! The short codes that files use for kinds, types, sides, exchanges and phases.

use super::config::Event::{self, *};
use crate::read::{Cell, Text};
use tickweir_schema::{Exchange, Phase, Side};

// The exchanges' letters, the same as decimal ASCII values, and the words that tickweir prints.
#[rustfmt::skip]
pub(super) const KINDS: &[(&str, Event)] = &[
    ("A", Order), ("D", Cancel), ("T", Trade), ("S", Status),
    ("add", Order), ("cancel", Cancel), ("trade", Trade), ("status", Status),
];
#[rustfmt::skip]
pub(super) const ORDER_TYPES: &[(&str, Event)] = &[
    ("1", Market), ("2", Limit), ("U", OwnBest), ("A", Limit), ("D", Cancel),
    ("49", Market), ("50", Limit), ("85", OwnBest),
    ("market", Market), ("limit", Limit), ("own_best", OwnBest),
];
#[rustfmt::skip]
pub(super) const TRADE_TYPES: &[(&str, Event)] = &[
    ("F", Trade), ("4", Cancel), ("70", Trade), ("52", Cancel),
    ("trade", Trade), ("cancel", Cancel),
];
#[rustfmt::skip]
pub(super) const SIDES: &[(&str, Side)] = &[
    ("B", Side::BUY), ("S", Side::SELL), ("1", Side::BUY), ("2", Side::SELL),
    ("49", Side::BUY), ("50", Side::SELL), ("buy", Side::BUY), ("sell", Side::SELL),
    ("N", Side::NULL), ("0", Side::NULL), ("", Side::NULL),
];
#[rustfmt::skip]
pub(super) const EXCHANGES: &[(&str, Exchange)] = &[
    ("XSHG", Exchange::SSE), ("SH", Exchange::SSE), ("sse", Exchange::SSE), ("101", Exchange::SSE),
    ("XSHE", Exchange::SZSE), ("SZ", Exchange::SZSE), ("szse", Exchange::SZSE),
    ("102", Exchange::SZSE), ("SS", Exchange::SSE), ("", Exchange::NULL),
];
#[rustfmt::skip]
const PHASES: &[(&str, Phase)] = &[
    ("START", Phase::PRE_OPEN), ("OCALL", Phase::OPENING_AUCTION), ("TRADE", Phase::CONTINUOUS),
    ("SUSP", Phase::HALTED), ("CCALL", Phase::CLOSING_AUCTION), ("CLOSE", Phase::CLOSED),
    ("ENDTR", Phase::CLOSED),
];

/// SSE's word for a phase, or ours. A status that means nothing here is still a status.
pub(crate) fn phase(cell: Cell) -> Phase {
    let text = cell.spelling();
    let label = || Phase::from_label(str::from_utf8(&text).ok()?);
    find(PHASES, &text).or_else(label).unwrap_or(Phase::NULL)
}

pub(super) fn find<T: Copy>(codes: &[(impl AsRef<str>, T)], text: &[u8]) -> Option<T> {
    let found = codes.iter().find(|(code, _)| code.as_ref().as_bytes().eq_ignore_ascii_case(text));
    found.map(|&(_, meaning)| meaning)
}

/// One column's codes, with a table that finds a code as usually written in one probe.
#[derive(Clone)]
pub(super) struct Codes<T> {
    all: Vec<(String, T)>,
    slots: Box<[(u64, Option<T>); 256]>,
}

#[inline(always)]
fn slot(key: u64) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize
}

/// The top byte tells it from the key of any text.
#[inline(always)]
fn number_key(number: i64) -> u64 {
    !(number as u64)
}

impl<T: Copy> Codes<T> {
    pub fn new(codes: impl IntoIterator<Item = (impl AsRef<str>, T)>) -> Self {
        let owned =
            |(code, meaning): (_, T)| (String::from(AsRef::<str>::as_ref(&code).trim()), meaning);
        let all: Vec<_> = codes.into_iter().map(owned).collect();
        let mut slots = Box::new([(0, None); 256]);
        for (code, meaning) in all.iter().rev() {
            let texts =
                [code.clone(), format!("{code} ")].into_iter().filter(|text| text.len() < 8);
            let words =
                texts.map(|text| text.bytes().rfold(0, |word, byte| word << 8 | u64::from(byte)));
            for key in words.rev().chain(code.parse::<u16>().map(|n| number_key(n.into()))) {
                slots[slot(key)] = (key, Some(*meaning));
            }
        }
        Self { all, slots }
    }

    /// The meaning of a code that is written as usual.
    #[inline(always)]
    pub fn quick(&self, cell: Cell) -> Option<T> {
        let key = match cell {
            Cell::Text(text @ Text { len: ..8, .. }) => text.word(0)? & ((1 << (8 * text.len)) - 1),
            Cell::Int(number @ 0..) => number_key(number),
            _ => return None,
        };
        let (known, meaning) = self.slots[slot(key)];
        std::hint::select_unpredictable(known == key, meaning, None)
    }

    /// Allows for spaces, letter case and `2.0`.
    #[cold]
    pub fn search(&self, cell: Cell) -> Option<T> {
        let as_number = || match cell.exact(0).ok()? {
            tickweir_schema::NULL_I64 => find(&self.all, b""),
            number => find(&self.all, number.to_string().as_bytes()),
        };
        find(&self.all, &cell.spelling()).or_else(as_number)
    }

    #[cold]
    pub fn complaint(&self) -> String {
        let codes: Vec<_> =
            self.all.iter().map(|(code, _)| &**code).filter(|code| !code.is_empty()).collect();
        format!("is not one of the codes {}", codes.join(", "))
    }
}
