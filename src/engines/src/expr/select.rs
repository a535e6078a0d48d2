//! The columns of an output.

use super::compiler::Compiler;
use super::lists::published;
use super::syntax::{Expr, Item, Node};
use super::types::{Term, Val};
use crate::config::Setting;
use crate::error::{PlanError, Result, bail};
use tickweir_schema::Schema;

#[derive(Clone, Default)]
pub(crate) struct Columns(pub Vec<(String, Val)>);

impl Columns {
    /// Naming the same value twice, as in selecting a key, adds nothing.
    pub fn push(&mut self, name: &str, value: Val) -> Result<()> {
        match self.0.iter().find(|(known, _)| known == name) {
            None => self.0.push((name.to_owned(), value)),
            Some((_, known)) if *known == value => {}
            Some(_) => bail!("the output already has a column `{name}`; rename this one with `AS`"),
        }
        Ok(())
    }

    pub fn values(&self) -> Vec<Val> {
        self.0.iter().map(|(_, value)| value.clone()).collect()
    }

    pub fn schema(&self, table: &str) -> Result<Schema> {
        let kinds = self.0.iter().map(|(name, value)| (name.clone(), published(&value.kind)));
        Schema::pack(table, kinds).map_err(|error| PlanError::new(error.to_string()))
    }
}

impl Setting {
    pub(crate) fn expr(&self) -> Result<Expr> {
        Expr::parse(self.text()?, self.span())
    }
}

/// A column's own name, or the words of an expression: `sum(qty)` is `sum_qty`.
fn default_name(expr: &Expr, text: &str) -> String {
    if let Node::Name { name, .. } = &*expr.node {
        return name.clone();
    }
    let words = text.split(|letter: char| !letter.is_alphanumeric());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

impl Compiler<'_> {
    /// Adds the columns that `items` give. Each may use the names of those before it.
    pub fn select(&mut self, items: &[Setting], columns: &mut Columns) -> Result<()> {
        items.iter().try_for_each(|item| {
            self.select_one(item, columns).map_err(|error| error.at(&item.span()))
        })
    }

    /// The columns of a `by`. Those of a join's right side take the types of the left's.
    pub fn keys(
        &mut self,
        by: &[Setting],
        left: Option<&Columns>,
        keys: &mut Columns,
    ) -> Result<()> {
        for (index, setting) in by.iter().enumerate() {
            let Item { expr, aliases } = Item::parse(setting.text()?, setting.span())?;
            let value = match left {
                Some(left) => self.typed(&expr, &left.0[index].1.kind)?,
                None => self.scalar(&expr)?,
            };
            let name = aliases.into_iter().next().unwrap_or(default_name(&expr, setting.text()?));
            keys.0.push((name, value));
        }
        Ok(())
    }

    fn select_one(&mut self, item: &Setting, columns: &mut Columns) -> Result<()> {
        let Item { expr, aliases } = Item::parse(item.text()?, item.span())?;
        if let Node::All(table) = &*expr.node {
            return self.select_all(table.as_deref(), columns);
        }
        let stem = aliases.first().cloned().unwrap_or(default_name(&expr, item.text()?));
        let parts = match self.term(&expr)? {
            Term::Tuple(terms) => (0..terms.len())
                .map(|i| {
                    (
                        format!("{stem}{i}"),
                        Expr::call("at", [expr.clone(), Expr::new(Node::Int(i as i64))]),
                    )
                })
                .collect(),
            _ => vec![(stem, expr)],
        };
        if aliases.len() > 1 && aliases.len() != parts.len() {
            bail!("{} names for {} results", aliases.len(), parts.len());
        }
        for (index, (name, expr)) in parts.into_iter().enumerate() {
            let name = if aliases.len() > 1 { aliases[index].clone() } else { name };
            columns.push(&name, self.value(&expr)?)?;
            self.aliases.push((name, expr));
        }
        Ok(())
    }

    /// Every input column whose name the output does not have yet.
    pub fn select_all(&mut self, table: Option<&str>, columns: &mut Columns) -> Result<()> {
        let sides: Vec<_> =
            self.scope.sides.iter().copied().filter(|&s| self.is_called(s, table)).collect();
        if sides.is_empty() {
            bail!("`*` stands for no columns here");
        }
        for side in sides {
            for (index, column) in self.schema(side).columns.iter().enumerate() {
                if columns.0.iter().all(|(name, _)| *name != column.name) {
                    columns.push(&column.name, self.column(side, index))?;
                }
            }
        }
        Ok(())
    }
}
