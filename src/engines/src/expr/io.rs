//! Between values and the bytes of rows.

use super::compiler::Compiler;
use super::lists::Shape;
use super::types::Val;
use crate::code::{Backend, Cells, Graph, Ir, Machine, Place, Reg, Width};
use crate::word::{NAN, NULL, Word};
use std::slice::{from_raw_parts, from_raw_parts_mut};
use tickweir_schema::{Column, ColumnType, Schema};
use zerocopy::{FromBytes, IntoBytes};

const WORD: usize = size_of::<Word>();

/// How many words a saved value of this type takes.
fn width(kind: &ColumnType) -> usize {
    Shape::of(kind).map_or(1, |shape| shape.bytes() / WORD)
}

pub(crate) fn null_of(kind: &ColumnType) -> Word {
    if *kind == ColumnType::F64 { NAN } else { NULL }
}

#[inline(always)]
pub(crate) fn read<T: FromBytes>(row: &[u8], offset: usize) -> T {
    T::read_from_bytes(&row[offset..offset + size_of::<T>()]).expect("the length matches")
}

/// Values that are kept as words, for a later routine.
#[derive(Clone, Default)]
pub(crate) struct Saved(pub Vec<Val>);

impl Saved {
    pub fn width(&self) -> usize {
        self.0.iter().map(|value| width(&value.kind)).sum()
    }

    /// The words if every value is null.
    pub fn nulls(&self) -> Vec<Word> {
        self.0.iter().flat_map(|value| vec![null_of(&value.kind); width(&value.kind)]).collect()
    }

    /// The word at which one of the values starts.
    pub fn position(&self, reg: Reg) -> usize {
        self.0.iter().take_while(|value| value.reg != reg).map(|value| width(&value.kind)).sum()
    }

    fn places(&self, start: Place) -> impl Iterator<Item = (&Val, Place)> {
        self.0.iter().scan(start, |next, value| {
            Some((value, std::mem::replace(next, next.word(width(&value.kind)))))
        })
    }

    pub fn save(&self, graph: &Graph, start: Place) {
        for (value, place) in self.places(start) {
            match Shape::of(&value.kind) {
                Some(shape) => _ = shape.copy(graph, value.ir(graph), place),
                None => graph.write(place, value.ir(graph)),
            }
        }
    }

    pub fn restore(&self, graph: &Graph, start: Place) {
        for (Val { reg, kind, .. }, place) in self.places(start) {
            graph.bind(*reg, load_wide(graph, kind, place));
        }
    }
}

fn load_wide<'g>(graph: &'g Graph, kind: &ColumnType, place: Place) -> Ir<'g> {
    match Shape::of(kind) {
        Some(shape) => graph.address(place, shape.bytes()),
        None => graph.load(place, Width::of_word(*kind == ColumnType::F64)),
    }
}

/// The row that an engine writes, in its frame.
pub(crate) struct Writer {
    row: Cells,
    /// If the row has lists: the capacity of one that was too long and is null, or else 0.
    overflow: Option<Cells>,
    columns: Vec<Column>,
}

impl Writer {
    pub fn new(graph: &Graph, schema: &Schema, values: &[Val]) -> Self {
        let has_lists = values.iter().any(|value| Shape::of(&value.kind).is_some());
        Self {
            row: graph.shared_cells(&vec![0; schema.row_size / WORD]),
            overflow: has_lists.then(|| graph.shared_cells(&[0])),
            columns: schema.columns.clone(),
        }
    }

    #[inline(always)]
    pub fn row<'m>(&self, machine: &'m Machine) -> &'m [u8] {
        machine.frame.read(self.row).as_bytes()
    }

    #[inline(always)]
    pub fn overflow(&self, machine: &Machine) -> Option<Word> {
        Some(machine.frame.read(self.overflow?)[0]).filter(|&capacity| capacity > 0)
    }
}

impl Compiler<'_> {
    /// Takes a side's columns from the routine's first bytes.
    pub fn load(&self, side: usize) {
        self.load_from(side, Place::FIRST);
    }

    pub(super) fn load_from(&self, side: usize, row: Place) {
        for (column, value) in self.loaded(side) {
            self.graph.bind(value.reg, self.load_cell(&column.kind, row.byte(column.offset)));
        }
    }

    fn load_cell(&self, kind: &ColumnType, place: Place) -> Ir<'_> {
        let graph = &self.graph;
        let unless = |width, null: Word| {
            let cell = graph.load(place, width);
            cell.null_if(cell.equals(null))
        };
        match *kind {
            ColumnType::Symbol => unless(Width::U32, 0),
            ColumnType::Enum(_) => unless(Width::U8, 0),
            ColumnType::I32 => unless(Width::I32, i32::MIN.into()),
            ColumnType::Bool => {
                let cell = graph.load(place, Width::I8);
                cell.select(1, 0).null_if(cell.equals(Word::from(i8::MIN)))
            }
            ColumnType::Text(size) => {
                graph.look_up(self.texts, [graph.address(place, size)], move |texts, [cell]| {
                    // SAFETY: it is the address of this many bytes.
                    let cell = unsafe { from_raw_parts(cell as *const u8, size) };
                    texts.intern(cell.split(|&byte| byte == 0).next().unwrap_or(cell))
                })
            }
            _ => load_wide(graph, kind, place),
        }
    }

    /// Fills the writer's row with a value for each of its columns.
    pub fn write(&self, writer: &Writer, values: &[Val]) {
        let (graph, mut overflow) = (&self.graph, self.graph.int(0));
        for (Column { kind, offset, .. }, value) in writer.columns.iter().zip(values) {
            let (place, word) = (writer.row.start().byte(*offset), value.ir(graph));
            if let Some(shape) = Shape::of(&value.kind) {
                let (len, capacity) =
                    (self.write_list(value, shape, place), shape.capacity as Word);
                overflow = len.above(capacity).select(capacity, overflow);
                continue;
            }
            match *kind {
                ColumnType::Symbol => graph.store(place, Width::U32, word),
                ColumnType::Enum(_) => graph.store(place, Width::U8, word),
                ColumnType::Bool => {
                    graph.store(place, Width::I8, word.is_null().select(Word::from(i8::MIN), word));
                }
                ColumnType::Text(size) => {
                    let args = [word, graph.address(place, size)];
                    graph.call(self.texts, args, move |texts, [id, cell]| {
                        // SAFETY: it is the address of this many bytes, which no text shares.
                        let cell = unsafe { from_raw_parts_mut(cell as *mut u8, size) };
                        let (text, padding) = cell.split_at_mut(texts.get(id).len());
                        text.copy_from_slice(texts.get(id));
                        padding.fill(0);
                        0
                    });
                }
                _ => graph.write(place, word),
            }
        }
        writer.overflow.iter().for_each(|cells| graph.write(cells.at(0), overflow));
    }
}
