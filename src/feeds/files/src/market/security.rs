//! Security codes, however they are written.

use super::codes::{EXCHANGES, find};
use crate::read::{Cell, Problem, Text, digits, value};
use tickweir_schema::{Exchange, Name, SymbolId};

const CODES: u32 = 1_000_000;
const NOT_A_CODE: Problem = "is not a security code of SSE or SZSE, such as 600519 or 600519.SH";

/// Six digits, and the exchange if it is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Security {
    pub code: u32,
    pub exchange: Exchange,
}

impl Security {
    /// Parsing threads cannot number symbols in order of appearance, so they leave a stand-in that
    /// needs no dictionary. Those from here on index a block's list of other names.
    pub const STAND_INS: u32 = 1 + 2 * CODES;

    pub fn read(cell: Cell) -> Result<Self, Problem> {
        Self::quick(cell).or_else(|| Self::parse(&cell.spelling())).ok_or(NOT_A_CODE)
    }

    #[inline(always)]
    pub fn quick(cell: Cell) -> Option<Self> {
        match cell {
            Cell::Text(text) => Self::usual(text),
            Cell::Int(code @ 1..1_000_000) => {
                Some(Self { code: code as u32, exchange: Exchange::NULL })
            }
            _ => None,
        }
    }

    #[inline(always)]
    fn usual(text: Text) -> Option<Self> {
        let (values, count) = digits(text.word(0)?);
        let (count, exchange) = match text.len {
            len @ 1..=6 if count >= len => (len, Exchange::NULL),
            9 if count == 6 && text.tail[6..8] == *b".S" => match text.tail[8] {
                b'H' => (6, Exchange::SSE),
                b'Z' => (6, Exchange::SZSE),
                _ => return None,
            },
            _ => return None,
        };
        Some(Self { code: value(values, count) as u32, exchange }).filter(|found| found.code > 0)
    }

    /// `SH600000`, `600000.XSHG`, `sz.000001`, `1`, `600000.0`, or `="000001"` from a spreadsheet.
    #[cold]
    fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok()?.trim_matches(['=', '"', '\'']);
        let is_affix = |c: char| c.is_ascii_alphabetic() || c == '.';
        let number = text.trim_matches(is_affix);
        let affix = text.replacen(number, "", 1);
        let exchange = find(EXCHANGES, affix.trim_matches('.').as_bytes())?;
        let code = u32::try_from(Cell::of(number.as_bytes()).exact(0).ok()?).ok()?;
        (1..CODES).contains(&code).then_some(Self { code, exchange })
    }

    /// The last code in a path, for files that hold one security and do not name it.
    pub fn in_path(path: &str) -> Option<Self> {
        let words = path.rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '.');
        let is_code = |word: &&str| word.bytes().filter(u8::is_ascii_digit).count() == 6;
        words.filter(is_code).find_map(|word| {
            let mut stems =
                std::iter::successors(Some(word), |word| Some(word.rsplit_once('.')?.0));
            stems.find_map(|stem| Self::parse(stem.as_bytes()))
        })
    }

    /// The exchange whose stocks, funds or bonds have such codes.
    #[inline]
    pub fn or_by_code(self) -> Result<Self, Problem> {
        let exchange = match (self.exchange, self.code / 1_000) {
            (Exchange::NULL, 110..=119 | 204 | 500..=699 | 900) => Exchange::SSE,
            (Exchange::NULL, 0..=4 | 120..=189 | 200..=201 | 300..=309) => Exchange::SZSE,
            (Exchange::NULL, _) => return Err("could be on either exchange; add .SH or .SZ"),
            (stated, _) => stated,
        };
        Ok(Self { exchange, ..self })
    }

    #[inline]
    pub fn to_number(self) -> i64 {
        i64::from(self.code) << 8 | i64::from(self.exchange.0)
    }

    #[inline]
    pub fn of_number(number: i64) -> Self {
        Self { code: (number >> 8) as u32, exchange: Exchange(number as u8) }
    }

    #[inline]
    pub fn stand_in(self) -> SymbolId {
        SymbolId(1 + self.code + if self.exchange == Exchange::SZSE { CODES } else { 0 })
    }

    pub fn of_stand_in(id: SymbolId) -> Self {
        let exchange = if id.0 > CODES { Exchange::SZSE } else { Exchange::SSE };
        Self { code: (id.0 - 1) % CODES, exchange }
    }

    pub fn name(self) -> Name {
        Name::new(format!("{:06}{}", self.code, self.exchange.suffix())).expect("nine letters fit")
    }
}
