//! Lists at run time.
//!
//! A list's value is null, or the address of its length. If that is within the list's capacity,
//! that many items follow, as in a row. A row's lists hold no names, so a list of symbols, labels
//! or texts has a word for each item, and is published as text such as `[buy;sell]`.

use super::compiler::Compiler;
use super::io::{null_of, read};
use super::types::Val;
use crate::code::{Graph, Ir, Place};
use crate::word::{NULL, Word};
use std::io::Write;
use std::slice::{from_raw_parts, from_raw_parts_mut};
use tickweir_schema::{ColumnType, Name, SymbolId};
use zerocopy::IntoBytes;

const WORD: usize = size_of::<Word>();

#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub capacity: usize,
    pub item_bytes: usize,
    /// If the items are names, the most bytes in one.
    longest_name: Option<usize>,
}

impl Shape {
    pub fn of(kind: &ColumnType) -> Option<Self> {
        let ColumnType::List(element, capacity) = kind else { return None };
        let longest_name = match &**element {
            ColumnType::Symbol => Some(Name::MAX_BYTES),
            ColumnType::Enum(labels) => labels.iter().map(String::len).max(),
            ColumnType::Text(bytes) => Some(*bytes),
            _ => None,
        };
        let item_bytes = longest_name.map_or(element.size(), |_| WORD);
        Some(Self { capacity: *capacity, item_bytes, longest_name })
    }

    pub fn bytes(self) -> usize {
        WORD + (self.capacity * self.item_bytes).next_multiple_of(WORD)
    }

    /// A list's length, and its items' bytes.
    ///
    /// # Safety
    /// `list` is the value of a list of this shape, in a routine that is running.
    unsafe fn open<'a>(self, list: Word) -> (Word, &'a [u8]) {
        if list == NULL {
            return (NULL, &[]);
        }
        // SAFETY: see the top of this file.
        unsafe {
            let len = (list as *const Word).read_unaligned();
            let items = if len as usize <= self.capacity { len as usize } else { 0 };
            (len, from_raw_parts((list as *const u8).add(WORD), items * self.item_bytes))
        }
    }

    /// Gives the list's length.
    pub fn copy<'g>(self, graph: &'g Graph, list: Ir<'g>, to: Place) -> Ir<'g> {
        graph.call(
            graph.share(()),
            [list, graph.address(to, self.bytes())],
            move |(), [list, to]| {
                // SAFETY: the arguments are a list, and room for one elsewhere.
                let ((len, items), cell) =
                    unsafe { (self.open(list), from_raw_parts_mut(to as *mut u8, self.bytes())) };
                cell[..WORD].copy_from_slice(len.as_bytes());
                cell[WORD..][..items.len()].copy_from_slice(items);
                cell[WORD + items.len()..].fill(0);
                len
            },
        )
    }
}

/// The type of the column in which a value is published.
pub(super) fn published(kind: &ColumnType) -> ColumnType {
    match Shape::of(kind) {
        Some(Shape { capacity, longest_name: Some(bytes), .. }) => {
            ColumnType::Text(1 + capacity * (bytes + 1))
        }
        _ => kind.clone(),
    }
}

impl Compiler<'_> {
    pub(super) fn is_null_list(&mut self, list: &Val, shape: Shape) -> Val {
        self.once([list], &[], ColumnType::Bool, |graph, list| {
            graph.look_up(graph.share(()), list, move |(), [list]| {
                // SAFETY: it is a list of this shape.
                let (len, _) = unsafe { shape.open(list) };
                (len == NULL).into()
            })
        })
    }

    /// An item of a list whose items are words, or null if there is no such item.
    pub(super) fn item(&mut self, list: &Val, shape: Shape, index: &Val, kind: ColumnType) -> Val {
        let null = null_of(&kind);
        self.once([list, index], &[], kind, |graph, args| {
            graph.look_up(graph.share(()), args, move |(), [list, index]| {
                // SAFETY: it is a list of this shape.
                let (_, items) = unsafe { shape.open(list) };
                items.chunks_exact(WORD).nth(index as usize).map_or(null, |item| read(item, 0))
            })
        })
    }

    /// Writes a list into its cell, as null if it is too long, and gives its length.
    pub(super) fn write_list(&self, list: &Val, shape: Shape, cell: Place) -> Ir<'_> {
        let (graph, bytes) = (&self.graph, published(&list.kind).size());
        let (ColumnType::List(element, _), Some(_)) = (list.kind.clone(), shape.longest_name)
        else {
            let len = shape.copy(graph, list.ir(graph), cell);
            graph.write(cell, len.null_if(len.above(shape.capacity as Word)));
            return len;
        };
        let args = [list.ir(graph), graph.address(cell, bytes)];
        graph.call_with_symbols(self.texts, args, move |texts, symbols, [list, cell]| {
            // SAFETY: the arguments are a list, and the address of this many bytes elsewhere.
            let ((len, items), mut cell) =
                unsafe { (shape.open(list), from_raw_parts_mut(cell as *mut u8, bytes)) };
            cell.fill(0);
            if len as usize > shape.capacity {
                return len;
            }
            let mut put =
                |text: &[u8]| cell.write_all(text).expect("the cell has room for every name");
            put(b"[");
            for (index, id) in
                items.chunks_exact(WORD).map(|item| read::<Word>(item, 0)).enumerate()
            {
                put(if index > 0 { b";" } else { b"" });
                put(match &*element {
                    ColumnType::Symbol => symbols.name(SymbolId(id as u32)).bytes(),
                    ColumnType::Enum(labels) => labels
                        .get(id.wrapping_sub(1) as usize)
                        .map_or(b"", |label| label.as_bytes()),
                    _ => texts.get(id),
                });
            }
            put(b"]");
            len
        })
    }
}
