//! One stock's rows of one table, by column.

use tickweir_schema::ColumnType;

/// Every cell is a word: a float's bits, a whole number, a time or a symbol's id.
pub(crate) type Word = i64;

pub(crate) const NULL: Word = i64::MIN;

#[inline(always)]
pub(crate) fn float(word: Word) -> f64 {
    f64::from_bits(word as u64)
}

/// Null rather than infinity.
#[inline(always)]
pub(crate) fn word(float: f64) -> Word {
    (if float.is_finite() { float } else { f64::NAN }).to_bits() as Word
}

pub(crate) fn null_of(kind: &ColumnType) -> Word {
    if *kind == ColumnType::F64 { word(f64::NAN) } else { NULL }
}

/// The first column is the time.
#[derive(Default)]
pub(crate) struct Ticks {
    pub columns: Vec<Vec<Word>>,
}

impl Ticks {
    /// Empties the columns, and keeps their memory.
    pub fn reset(&mut self, width: usize) {
        self.columns.resize_with(width, Vec::new);
        self.columns.iter_mut().for_each(Vec::clear);
    }

    #[inline]
    pub fn times(&self) -> &[Word] {
        &self.columns[0]
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.times().len()
    }

    pub fn append(&mut self, later: &Self) {
        self.columns.iter_mut().zip(&later.columns).for_each(|(ours, more)| ours.extend(more));
    }

    /// Becomes these rows of `source`.
    pub fn gather(&mut self, source: &Self, rows: &[usize]) {
        self.reset(source.columns.len());
        for (ours, theirs) in self.columns.iter_mut().zip(&source.columns) {
            ours.extend(rows.iter().map(|&row| theirs[row]));
        }
    }

    pub fn keep(&mut self, rows: &[usize]) {
        let all = std::mem::take(self);
        self.gather(&all, rows);
    }

    /// Puts late ticks in their place. Those of one time stay in order of arrival.
    pub fn sort(&mut self) {
        let times = self.times();
        if !times.is_sorted() {
            let mut rows: Vec<_> = (0..times.len()).collect();
            rows.sort_by_key(|&row| times[row]);
            self.keep(&rows);
        }
    }
}
