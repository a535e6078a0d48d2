//! Writing values.

use super::{Header, MessageKind, Type, code};
use tickweir_schema::NULL_I64;

/// Appends q values to a buffer. A list's, vector's or atom's items follow its head.
pub trait Put {
    fn buffer(&mut self) -> &mut Vec<u8>;

    /// A whole message around the one value that `body` writes.
    #[inline]
    fn put_message(&mut self, kind: MessageKind, body: impl FnOnce(&mut Vec<u8>)) {
        let out = self.buffer();
        let start = out.len();
        out.extend_from_slice(&[1, kind as u8, 0, 0, 0, 0, 0, 0]);
        body(out);
        let len = (out.len() - start) as u32;
        out[start + 4..start + Header::BYTES].copy_from_slice(&len.to_le_bytes());
    }

    #[inline]
    fn put_atom(&mut self, kind: Type) -> &mut Self {
        self.buffer().push((kind as u8).wrapping_neg());
        self
    }

    #[inline]
    fn put_vector(&mut self, kind: Type, len: usize) -> &mut Self {
        self.buffer().extend_from_slice(&head(kind as u8, 0, len));
        self
    }

    /// An empty symbol vector with the grouped attribute.
    fn put_grouped_symbols(&mut self) -> &mut Self {
        self.buffer().extend_from_slice(&head(Type::Symbol as u8, 4, 0));
        self
    }

    #[inline]
    fn put_list(&mut self, len: usize) -> &mut Self {
        self.buffer().extend_from_slice(&head(code::LIST as u8, 0, len));
        self
    }

    /// A table up to its names. A list of its columns follows.
    fn put_table<'a>(&mut self, names: impl ExactSizeIterator<Item = &'a str>) -> &mut Self {
        self.buffer().extend_from_slice(&[code::TABLE as u8, 0, code::DICTIONARY as u8]);
        self.put_symbols(names)
    }

    fn put_symbols<'a>(&mut self, names: impl ExactSizeIterator<Item = &'a str>) -> &mut Self {
        self.put_vector(Type::Symbol, names.len());
        names.fold(self, |this, name| this.put_text(name))
    }

    #[inline]
    fn put_symbol(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.put_atom(Type::Symbol).put_text(text)
    }

    #[inline]
    fn put_string(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.put_vector(Type::Char, text.as_ref().len()).buffer().extend_from_slice(text.as_ref());
        self
    }

    fn put_null(&mut self) -> &mut Self {
        self.buffer().extend_from_slice(&[code::UNARY as u8, 0]);
        self
    }

    fn put_error(&mut self, text: &str) -> &mut Self {
        self.buffer().push(code::ERROR as u8);
        self.put_text(text)
    }

    /// An item of a symbol vector. It must hold no NUL.
    #[inline]
    fn put_text(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.buffer().extend_from_slice(text.as_ref());
        self.buffer().push(0);
        self
    }

    /// Items of an integer or temporal type. [`NULL_I64`] becomes its null, and a number beyond
    /// its range its infinity.
    #[inline(always)]
    fn put_integers(&mut self, kind: Type, items: impl ExactSizeIterator<Item = i64>) -> &mut Self {
        let fit = |n: i64, max: i64| if n == NULL_I64 { -max - 1 } else { n.clamp(-max, max) };
        let out = self.buffer();
        match kind.width() {
            Some(8) => fill(out, items.map(i64::to_le_bytes)),
            Some(4) => fill(out, items.map(|n| (fit(n, i32::MAX.into()) as i32).to_le_bytes())),
            Some(2) => fill(out, items.map(|n| (fit(n, i16::MAX.into()) as i16).to_le_bytes())),
            _ => fill(out, items.map(|n| [n.clamp(0, 255) as u8])),
        }
        self
    }

    /// Items of a floating type.
    #[inline(always)]
    fn put_floats(&mut self, kind: Type, items: impl ExactSizeIterator<Item = f64>) -> &mut Self {
        match kind {
            Type::Real => fill(self.buffer(), items.map(|x| (x as f32).to_le_bytes())),
            _ => fill(self.buffer(), items.map(f64::to_le_bytes)),
        }
        self
    }
}

impl Put for Vec<u8> {
    #[inline(always)]
    fn buffer(&mut self) -> &mut Vec<u8> {
        self
    }
}

#[inline]
fn head(code: u8, attribute: u8, len: usize) -> [u8; 6] {
    let [a, b, c, d] = (len as u32).to_le_bytes();
    [code, attribute, a, b, c, d]
}

#[inline(always)]
fn fill<const N: usize>(out: &mut Vec<u8>, items: impl ExactSizeIterator<Item = [u8; N]>) {
    let start = out.len();
    out.resize(start + N * items.len(), 0);
    out[start..].as_chunks_mut().0.iter_mut().zip(items).for_each(|(place, item)| *place = item);
}
