//! q values with an encoder of their own, so that the codec is never checked against itself.

use tickweir_kdb::wire::{Order, Reader, Value};

#[derive(Clone, Debug, PartialEq)]
pub enum Q {
    /// A type and the item's little-endian bytes.
    Atom(u8, Vec<u8>),
    Vector(u8, Vec<Vec<u8>>),
    List(Vec<Q>),
    Dictionary(Box<[Q; 2]>),
    Table(Vec<(String, Q)>),
    Null,
    Error(String),
}

pub const TIMESTAMP: u8 = 12;
pub const DATE: u8 = 14;
pub const TIMESPAN: u8 = 16;
pub const NULL: i64 = i64::MIN;

/// Integers of any integer or temporal type.
pub fn numbers(kind: u8, items: &[i64]) -> Q {
    let width = match kind {
        1 | 4 => 1,
        5 => 2,
        7 | TIMESTAMP | TIMESPAN => 8,
        _ => 4,
    };
    let narrow = |n: i64| if n == NULL { n >> (64 - 8 * width) } else { n };
    Q::Vector(kind, items.iter().map(|&n| narrow(n).to_le_bytes()[..width].to_vec()).collect())
}

pub fn longs(items: &[i64]) -> Q {
    numbers(7, items)
}

pub fn floats(items: &[f64]) -> Q {
    Q::Vector(9, items.iter().map(|x| x.to_le_bytes().to_vec()).collect())
}

pub fn reals(items: &[f32]) -> Q {
    Q::Vector(8, items.iter().map(|x| x.to_le_bytes().to_vec()).collect())
}

pub fn symbols(items: &[&str]) -> Q {
    Q::Vector(11, items.iter().map(|text| text.as_bytes().to_vec()).collect())
}

pub fn symbol(text: &str) -> Q {
    symbols(&[text]).item(0)
}

pub fn string(text: &str) -> Q {
    Q::Vector(10, text.bytes().map(|byte| vec![byte]).collect())
}

pub fn list<const N: usize>(items: [Q; N]) -> Q {
    Q::List(items.into())
}

pub fn table(names: &[&str], columns: impl IntoIterator<Item = Q>) -> Q {
    Q::Table(names.iter().map(|&name| name.to_owned()).zip(columns).collect())
}

pub fn call(function: &str, table: &str, argument: Q) -> Q {
    list([string(function), symbol(table), argument])
}

pub fn from_hex(hex: &str) -> Vec<u8> {
    (0..hex.len()).step_by(2).map(|i| u8::from_str_radix(&hex[i..i + 2], 16).unwrap()).collect()
}

impl Q {
    pub fn items(&self) -> Vec<Q> {
        match self {
            Self::Vector(kind, items) => {
                items.iter().map(|x| Self::Atom(*kind, x.clone())).collect()
            }
            Self::List(items) => items.clone(),
            Self::Table(columns) => columns.iter().map(|(_, column)| column.clone()).collect(),
            other => panic!("{other:?} has no items"),
        }
    }

    pub fn item(&self, index: usize) -> Q {
        self.items().swap_remove(index)
    }

    pub fn as_long(&self) -> i64 {
        let Self::Atom(_, bytes) = self else { panic!("{self:?} is no atom") };
        i64::from_le_bytes(bytes[..].try_into().unwrap())
    }

    pub fn error(&self) -> &str {
        let Self::Error(text) = self else { panic!("{self:?} is no error") };
        text
    }

    pub fn bytes(&self, order: Order) -> Vec<u8> {
        let item = |kind: u8, bytes: &[u8]| match kind {
            11 => [bytes, &[0]].concat(),
            2 => bytes.to_vec(),
            _ if order == Order::Big => bytes.iter().rev().copied().collect(),
            _ => bytes.to_vec(),
        };
        let head =
            |kind, len: usize| [vec![kind, 0], item(6, &(len as u32).to_le_bytes())].concat();
        let all = |items: &[Q]| items.iter().flat_map(|item| item.bytes(order)).collect();
        match self {
            Self::Atom(kind, bytes) => [vec![kind.wrapping_neg()], item(*kind, bytes)],
            Self::Vector(kind, items) => {
                [head(*kind, items.len()), items.iter().flat_map(|x| item(*kind, x)).collect()]
            }
            Self::List(items) => [head(0, items.len()), all(items)],
            Self::Dictionary(pair) => [vec![99], all(&pair[..])],
            Self::Table(columns) => {
                let names: Vec<_> = columns.iter().map(|(name, _)| name.as_str()).collect();
                [vec![98, 0, 99], all(&[symbols(&names), Self::List(self.items())])]
            }
            Self::Null => [vec![101], vec![0]],
            Self::Error(text) => [vec![128], item(11, text.as_bytes())],
        }
        .concat()
    }

    /// `kind` is 0 for async and 1 for sync.
    pub fn message(&self, kind: u8) -> Vec<u8> {
        frame(kind, &self.bytes(Order::Little))
    }

    /// `None` if it holds a function.
    pub fn of(value: Value) -> Option<Self> {
        let items = |vector: tickweir_kdb::wire::Vector| -> Vec<Vec<u8>> {
            match vector.kind.width() {
                Some(width) => vector.bytes().chunks(width).map(Vec::from).collect(),
                None => vector.symbols().map(Vec::from).collect(),
            }
        };
        let all =
            |list: tickweir_kdb::wire::List| list.iter().map(Self::of).collect::<Option<Vec<_>>>();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Some(match value {
            Value::Atom(atom) => Self::Atom(atom.kind as u8, items(atom).remove(0)),
            Value::Vector(vector) => Self::Vector(vector.kind as u8, items(vector)),
            Value::List(list) => Self::List(all(list)?),
            Value::Dictionary(pair) => Self::Dictionary(all(pair)?.try_into().unwrap()),
            Value::Table { names, columns } => {
                Self::Table(names.symbols().map(text).zip(all(columns)?).collect())
            }
            Value::Null => Self::Null,
            Value::Error(error) => Self::Error(text(error)),
            Value::Function => return None,
        })
    }

    pub fn parse(bytes: &[u8]) -> Self {
        let mut reader = Reader::new(bytes, Order::Little);
        let value = Self::of(reader.value().unwrap()).unwrap();
        assert_eq!(reader.rest(), b"");
        value
    }
}

pub fn frame(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[1, kind, 0, 0], &(body.len() as u32 + 8).to_le_bytes()[..], body].concat()
}
