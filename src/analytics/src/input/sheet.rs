//! A small file read whole: its standard columns as what they are, and the rest as they look.

use super::roles::{Content, Roles, side_sign, snake_case};
use crate::error::{Error, Result};
use crate::table::{Table, Values};
use std::path::Path;
use tickweir_files::{CellFile, Options, key};
use tickweir_schema::{Symbols, Timestamp};

pub(crate) struct Sheet {
    pub header: Vec<String>,
    pub len: usize,
    columns: Vec<(String, Values)>,
    aliases: Vec<(String, usize)>,
}

impl Sheet {
    pub fn read(path: &Path, roles: &Roles, options: &Options) -> Result<Self> {
        let mut file = CellFile::open(path, options, |names| roles.is_header(names))?;
        let header = file.names().to_vec();
        let found = roles.find(&header, path)?;
        let role_of =
            |column| found.iter().position(|&at| at == Some(column)).map(|at| roles.all[at]);
        let contents: Vec<_> = (0..header.len()).map(|at| Some(role_of(at)?.content)).collect();
        let date_column = contents.iter().position(|&content| content == Some(Content::Date));
        let mut columns: Vec<_> = (contents.iter().zip(&header))
            .map(|(content, name)| match content {
                Some(Content::Number) => (Values::Float(Vec::new()), None),
                Some(Content::Time) => (Values::Time(Vec::new()), None),
                Some(_) => (Values::Text(Vec::new()), None),
                None => (Values::Text(Vec::new()), names_a_time(name).then(Vec::new)),
            })
            .collect();
        let mut len = 0;
        while file.advance()? {
            let date = date_column.map(|column| file.date(column)).transpose()?.flatten();
            for (column, (values, times)) in columns.iter_mut().enumerate() {
                match values {
                    Values::Float(values) => values.push(file.float(column)?),
                    Values::Time(values) => values.push(file.time(column, date)?),
                    Values::Text(texts) if Some(column) == date_column => {
                        texts.push(date.map(|date| date.to_string()).unwrap_or_default());
                    }
                    Values::Text(texts) => texts.push(text(&file, column, contents[column])?),
                    Values::Int(_) => unreachable!("whole numbers are only ever inferred"),
                }
                match times.as_mut().map(|times| (file.time(column, date), times)) {
                    Some((Ok(time), times)) => times.push(time),
                    _ => *times = None,
                }
            }
            len += 1;
        }
        let mut sheet = Self { header, len, columns: Vec::new(), aliases: Vec::new() };
        for (column, (values, times)) in columns.into_iter().enumerate() {
            let (header, role) = (&sheet.header[column], role_of(column));
            let name = match role {
                Some(role) if key(role.name) == key(header) => role.name.to_owned(),
                _ if key(header).is_empty() => format!("column_{}", column + 1),
                _ => snake_case(header),
            };
            let values = match (role, values, times) {
                (_, _, Some(times)) => Values::Time(times),
                (None, Values::Text(texts), _) => {
                    if key(header).is_empty() && texts.iter().all(String::is_empty) {
                        continue;
                    }
                    inferred(texts)
                }
                (_, values, _) => values,
            };
            sheet.aliases.extend(role.map(|role| (key(role.name), sheet.columns.len())));
            sheet.columns.push((name, values));
        }
        Ok(sheet)
    }

    fn position(&self, role: &str) -> Option<usize> {
        let role = key(role);
        (self.aliases.iter().find(|(alias, _)| *alias == role).map(|&(_, index)| index))
            .or_else(|| self.columns.iter().position(|(name, _)| key(name) == role))
    }

    pub fn has(&self, role: &str) -> bool {
        self.position(role).is_some()
    }

    /// Empty for null, and throughout a column that is absent.
    pub fn texts(&self, role: &str) -> Vec<&str> {
        match self.position(role).map(|index| &self.columns[index].1) {
            Some(Values::Text(texts)) => texts.iter().map(String::as_str).collect(),
            _ => vec![""; self.len],
        }
    }

    pub fn floats(&self, role: &str) -> Vec<f64> {
        match self.position(role).map(|index| &self.columns[index].1) {
            Some(Values::Float(values)) => values.clone(),
            _ => vec![f64::NAN; self.len],
        }
    }

    /// For each row, the first of these columns that is not null.
    pub fn times(&self, roles: &[&str]) -> Vec<Timestamp> {
        let mut times = vec![Timestamp::NULL; self.len];
        for index in roles.iter().filter_map(|role| self.position(role)) {
            let Values::Time(values) = &self.columns[index].1 else { continue };
            let gaps = times.iter_mut().zip(values).filter(|(time, _)| time.is_null());
            gaps.for_each(|(time, value)| *time = *value);
        }
        times
    }

    /// Adds a column, or replaces the one that there is.
    pub fn set(&mut self, role: &str, values: Values) {
        match self.position(role) {
            Some(index) => self.columns[index].1 = values,
            None => self.columns.push((role.to_owned(), values)),
        }
    }

    pub fn into_table(self, name: &str, path: &Path, symbols: Symbols) -> Result<Table> {
        let table = Table::from_columns(name, self.len, &self.columns, symbols);
        Ok(Table { aliases: self.aliases, ..table.map_err(|error| Error::in_file(path, error))? })
    }
}

fn text(file: &CellFile, column: usize, content: Option<Content>) -> Result<String> {
    let text = file.text(column);
    if content == Some(Content::Side) && !text.is_empty() && side_sign(&text).is_none() {
        return Err(file.error(column, "is not a side; write buy or sell").into());
    }
    if text.contains('\0') {
        return Err(file.error(column, "has a NUL byte").into());
    }
    Ok(text.into_owned())
}

pub(crate) fn names_a_time(header: &str) -> bool {
    ["time", "timestamp"].iter().any(|end| key(header).ends_with(end))
}

/// Whether text is a number that loses nothing by being read as one, as `007` would.
pub(crate) fn is_number(text: &str) -> bool {
    let digits = text.trim_start_matches('-').as_bytes();
    let is_code = matches!(digits, [b'0', b'0'..=b'9', ..] | [b'+', ..])
        || (digits.iter().all(u8::is_ascii_digit) && text.parse::<i64>().is_err());
    !is_code && text.parse().is_ok_and(f64::is_finite)
}

fn inferred(texts: Vec<String>) -> Values {
    let mut filled = texts.iter().filter(|text| !text.is_empty());
    if filled.clone().next().is_none() || !filled.clone().all(|text| is_number(text)) {
        Values::Text(texts)
    } else if filled.all(|text| text.parse::<i64>().is_ok()) {
        Values::Int(texts.iter().map(|text| text.parse().unwrap_or(i64::MIN)).collect())
    } else {
        Values::Float(texts.iter().map(|text| text.parse().unwrap_or(f64::NAN)).collect())
    }
}
