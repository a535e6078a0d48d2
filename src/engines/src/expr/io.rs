//! Between rows and registers.

use super::program::{Frame, Reg, RegisterFile, Registers};
use crate::word::{NAN, NULL, Word};
use tickweir_schema::{Column, ColumnType, Schema};
use zerocopy::{FromBytes, IntoBytes};

/// How many registers a value of this type takes.
pub(crate) fn width(kind: &ColumnType) -> usize {
    if let ColumnType::List(..) = kind { kind.size() / 8 } else { 1 }
}

pub(crate) fn null_of(kind: &ColumnType) -> Word {
    if *kind == ColumnType::F64 { NAN } else { NULL }
}

/// Whether a cell's bytes are those of its registers.
fn is_wide(kind: &ColumnType) -> bool {
    kind.align() == 8
}

#[inline(always)]
pub(crate) fn read<T: FromBytes>(row: &[u8], offset: usize) -> T {
    T::read_from_bytes(&row[offset..offset + size_of::<T>()]).expect("the length matches")
}

#[inline(always)]
fn unless<T: PartialEq + Into<Word>>(null: T, value: T) -> Word {
    if value == null { NULL } else { value.into() }
}

/// Copies the columns that expressions use into their registers.
#[derive(Default)]
pub(crate) struct Loader {
    wide: Vec<(u16, Reg)>,
    symbols: Vec<(u16, Reg)>,
    narrow: Vec<(Column, Reg)>,
    /// Every register that is loaded, and its null.
    pub regs: Vec<Reg>,
    pub nulls: Vec<Word>,
}

impl Loader {
    pub fn add(&mut self, column: &Column, reg: Reg) {
        for word in 0..width(&column.kind) {
            let place = ((column.offset + 8 * word) as u16, reg.plus(word));
            match &column.kind {
                kind if is_wide(kind) => self.wide.push(place),
                ColumnType::Symbol => self.symbols.push(place),
                _ => self.narrow.push((column.clone(), reg)),
            }
            self.regs.push(place.1);
            self.nulls.push(if word == 0 { null_of(&column.kind) } else { 0 });
        }
    }

    #[inline(always)]
    pub fn load(&self, row: &[u8], frame: &mut Frame) {
        let registers = &mut *frame.registers;
        for &(offset, reg) in &self.wide {
            registers[reg] = read(row, offset.into());
        }
        for &(offset, reg) in &self.symbols {
            registers[reg] = unless(0_u32, read(row, offset.into()));
        }
        if !self.narrow.is_empty() {
            self.load_narrow(row, frame);
        }
    }

    fn load_narrow(&self, row: &[u8], frame: &mut Frame) {
        for (Column { kind, offset, .. }, reg) in &self.narrow {
            frame.registers[*reg] = match kind {
                ColumnType::Enum(_) => unless(0_u8, row[*offset]),
                ColumnType::I32 => unless(i32::MIN, read(row, *offset)),
                ColumnType::Bool if read::<i8>(row, *offset) == i8::MIN => NULL,
                ColumnType::Bool => (row[*offset] != 0).into(),
                _ => {
                    let cell = &row[*offset..][..kind.size()];
                    frame.texts.intern(cell.split(|&byte| byte == 0).next().unwrap_or(cell))
                }
            };
        }
    }
}

/// Copies registers into a row.
pub(crate) struct Writer {
    /// The register of each leading word of the row.
    words: Vec<Reg>,
    narrow: Vec<(Column, Reg)>,
    row: Vec<Word>,
    /// Whether some column needs more than a copy.
    is_plain: bool,
    lists: Vec<Column>,
    /// A list that was too long for its column in the last row, and was written as null.
    pub overflowed: Option<usize>,
}

impl Writer {
    /// `regs` go with the columns of `schema`, which [`Schema::pack`] laid out.
    pub fn new(schema: &Schema, regs: &[Reg]) -> Self {
        let columns = schema.columns.iter().cloned().zip(regs.iter().copied());
        let (wide, mut narrow): (Vec<_>, Vec<_>) = columns.partition(|(c, _)| is_wide(&c.kind));
        let spread = |(column, reg): &(Column, Reg)| {
            (0..width(&column.kind)).map(|word| reg.plus(word)).collect::<Vec<_>>()
        };
        let mut words: Vec<_> = wide.iter().flat_map(spread).collect();
        // A lone symbol shares its word only with padding, so the copy may fill both.
        if let [(Column { kind: ColumnType::Symbol, .. }, reg)] = narrow[..] {
            words.push(reg);
        }
        let lists = wide.into_iter().map(|(column, _)| column).filter(|c| width(&c.kind) > 1);
        let lists: Vec<_> = lists.collect();
        if words.len() * 8 == schema.row_size && lists.is_empty() {
            narrow.retain(|(column, _)| column.kind != ColumnType::Symbol);
        }
        let is_plain = narrow.is_empty() && lists.is_empty();
        let row = vec![0; schema.row_size / 8];
        Self { words, narrow, row, is_plain, lists, overflowed: None }
    }

    #[inline(always)]
    pub fn write(&mut self, frame: &Frame) -> &[u8] {
        frame.registers.gather(&self.words, &mut self.row);
        if !self.is_plain {
            self.write_rest(frame);
        }
        self.row.as_bytes()
    }

    fn write_rest(&mut self, frame: &Frame) {
        let registers: &Registers = &frame.registers;
        for (Column { kind, offset, .. }, reg) in &self.narrow {
            let (cell, word) = (&mut self.row.as_mut_bytes()[*offset..], registers[*reg]);
            match kind {
                ColumnType::Symbol => cell[..4].copy_from_slice((word as u32).as_bytes()),
                ColumnType::Enum(_) => cell[0] = word as u8,
                ColumnType::Bool => cell[0] = if word == NULL { i8::MIN } else { word as i8 } as u8,
                _ => {
                    let text = frame.texts.get(word);
                    cell[..text.len()].copy_from_slice(text);
                    cell[text.len()..kind.size()].fill(0);
                }
            }
        }
        self.overflowed = None;
        for Column { kind, offset, .. } in &self.lists {
            let cell = &mut self.row[offset / 8..][..width(kind)];
            if let ColumnType::List(_, capacity) = kind
                && cell[0] > *capacity as Word
            {
                cell.fill(0);
                (cell[0], self.overflowed) = (NULL, Some(*capacity));
            }
        }
    }
}
