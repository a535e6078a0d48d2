//! Parsing: SQL text to a small tree in which every operator is a call.

use super::Term;
use crate::error::{PlanError, Result, Span, bail};
use sqlparser::ast::{self, BinaryOperator as Binary, Expr as Sql, UnaryOperator as Unary};
use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{self, Location, Token, TokenWithSpan, Tokenizer};
use std::sync::Arc;

const MAX_TOKENS: usize = 4_000;
pub(super) const MAX_DEPTH: usize = 128;

/// SQL reserves hundreds of words that make good column names, such as `open`. Only these stay so.
const KEYWORDS: &[Keyword] = {
    use Keyword::*;
    &[
        AND, AS, BETWEEN, CASE, CAST, DISTINCT, ELSE, END, FALSE, FILTER, FROM, IN, INTERVAL, IS,
        LIKE, NOT, NULL, OR, THEN, TRUE, WHEN, WHERE,
    ]
};

/// A parsed expression.
#[derive(Clone, Debug)]
pub struct Expr {
    pub(crate) node: Arc<Node>,
    pub(crate) span: Span,
}

#[derive(Debug)]
pub(crate) enum Node {
    Name {
        table: Option<String>,
        name: String,
    },
    Int(i64),
    Float(f64),
    Bool(bool),
    /// Null, text, or a value that is already compiled.
    Term(Term),
    List(Vec<Expr>),
    Call {
        name: String,
        args: Vec<Arg>,
    },
    /// `*`, or `table.*`.
    All(Option<String>),
}

#[derive(Clone, Debug)]
pub(crate) struct Arg {
    pub name: Option<String>,
    pub value: Expr,
}

/// An item of a `select`: an expression and the names after its `AS`.
pub struct Item {
    pub expr: Expr,
    pub aliases: Vec<String>,
}

impl Expr {
    /// `span` is the place of `text`, with its quotes, in a TOML file; errors point into it.
    pub fn parse(text: &str, span: Option<std::ops::Range<usize>>) -> Result<Self> {
        let Item { expr, aliases } = Item::parse(text, span.clone())?;
        if aliases.is_empty() {
            Ok(expr)
        } else {
            Err(PlanError::new("`AS` has no use here").at(&span))
        }
    }

    pub(crate) fn new(node: Node) -> Self {
        Self { node: Arc::new(node), span: None }
    }

    /// An operator is named as it is written, such as `+`.
    pub fn call(name: &str, args: impl IntoIterator<Item = Expr>) -> Self {
        let args: Vec<_> = args.into_iter().map(|value| Arg { name: None, value }).collect();
        let span = args.iter().fold(None, |span, arg| union(span, &arg.value.span));
        Self { span, ..Self::new(Node::Call { name: name.to_owned(), args }) }
    }

    pub(crate) fn known(term: impl Into<Term>) -> Self {
        Self::new(Node::Term(term.into()))
    }

    pub(crate) fn bare_name(&self) -> Option<&str> {
        if let Node::Name { table: None, name } = &*self.node { Some(name) } else { None }
    }

    pub fn column(name: &str) -> Self {
        Self::new(Node::Name { table: None, name: name.to_owned() })
    }

    /// The table, if one is named, and the column.
    pub fn as_name(&self) -> Option<(Option<&str>, &str)> {
        let Node::Name { table, name } = &*self.node else { return None };
        Some((table.as_deref(), name))
    }

    /// The function or operator as written, and its arguments. A `FILTER` is the last of them.
    pub fn as_call(&self) -> Option<(&str, Vec<Expr>)> {
        let Node::Call { name, args } = &*self.node else { return None };
        Some((name, args.iter().map(|arg| arg.value.clone()).collect()))
    }

    pub fn span(&self) -> Span {
        self.span.clone()
    }

    /// Replaces parts from the top down, without looking inside what replaces them.
    pub fn rewrite(&self, replace: &mut impl FnMut(&Expr) -> Result<Option<Expr>>) -> Result<Self> {
        if let Some(replacement) = replace(self)? {
            return Ok(replacement);
        }
        let node = match &*self.node {
            Node::List(items) => {
                Node::List(items.iter().map(|item| item.rewrite(replace)).collect::<Result<_>>()?)
            }
            Node::Call { name, args } => {
                let inner = |arg: &Arg| {
                    Ok(Arg { value: arg.value.rewrite(replace)?, name: arg.name.clone() })
                };
                Node::Call {
                    name: name.clone(),
                    args: args.iter().map(inner).collect::<Result<_>>()?,
                }
            }
            _ => return Ok(self.clone()),
        };
        Ok(Self { node: Arc::new(node), span: self.span.clone() })
    }

    pub(crate) fn substitute(&self, bindings: &[(&str, Expr)]) -> Result<Self> {
        let bound = |name: &str| bindings.iter().find(|(known, _)| *known == name);
        self.rewrite(&mut |expr| {
            Ok(expr.bare_name().and_then(bound).map(|(_, value)| value.clone()))
        })
    }
}

impl Item {
    pub fn parse(text: &str, span: Span) -> Result<Self> {
        let source = Source { text, span };
        source.item().map_err(|error| error.at(&source.span))
    }
}

fn union(a: Span, b: &Span) -> Span {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.start.min(b.start)..a.end.max(b.end)),
        (a, b) => a.or(b.clone()),
    }
}

struct Source<'a> {
    text: &'a str,
    span: Span,
}

impl Source<'_> {
    /// The place in the TOML text, where the string is written without escapes.
    fn place(&self, span: tokenizer::Span) -> Span {
        let outer = self.span.clone()?;
        let start = match outer.len().checked_sub(self.text.len()) {
            Some(2) if span.start.line > 0 => outer.start + 1,
            _ => return Some(outer),
        };
        let offset = |Location { line, column }| {
            let lines = self.text.split_inclusive('\n').take(line as usize - 1);
            let before: usize = lines.map(str::len).sum();
            let within = self.text[before..].chars().take(column as usize - 1);
            start + before + within.map(char::len_utf8).sum::<usize>()
        };
        Some(offset(span.start)..offset(span.end))
    }

    fn tokens(&self) -> Result<Vec<TokenWithSpan>> {
        let raw = (Tokenizer::new(&GenericDialect, self.text).tokenize_with_location())
            .map_err(|error| PlanError::new(error.message))?;
        let mut tokens: Vec<TokenWithSpan> = Vec::new();
        for mut next in raw.into_iter().filter(|next| !matches!(next.token, Token::Whitespace(_))) {
            let previous = tokens.iter().rev().nth(1).map(|token| token.token.clone());
            let in_interval =
                matches!(previous, Some(Token::Word(w)) if w.keyword == Keyword::INTERVAL);
            if let Token::Word(word) = &mut next.token {
                // A number that runs into a word, as in `60s`, is a duration.
                if let Some(last) =
                    tokens.last_mut().filter(|last| last.span.end == next.span.start)
                    && let Token::Number(number, _) = &last.token
                {
                    last.token = Token::SingleQuotedString(format!("{number}{}", word.value));
                    last.span.end = next.span.end;
                    continue;
                }
                if !KEYWORDS.contains(&word.keyword) && !in_interval {
                    word.keyword = Keyword::NoKeyword;
                }
            }
            tokens.push(next);
        }
        if tokens.len() > MAX_TOKENS {
            bail!("an expression may have {MAX_TOKENS} tokens; split it with aliases or functions");
        }
        Ok(tokens)
    }

    fn item(&self) -> Result<Item> {
        let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(self.tokens()?);
        let (sql, aliases) = parse_item(&mut parser).map_err(|error| {
            let message = match error {
                ParserError::RecursionLimitExceeded => "the expression is nested too deeply".into(),
                ParserError::ParserError(text) | ParserError::TokenizerError(text) => text,
            };
            PlanError::new(message.split(" at Line").next().unwrap_or_default())
        })?;
        let rest = parser.peek_token();
        if rest.token != Token::EOF {
            let message = format!("unexpected `{rest}`; to name a result, write `AS name`");
            return Err(PlanError::new(message).at(&self.place(rest.span)));
        }
        let mut expr = self.convert(&sql, 0)?;
        expr.span = expr.span.or(self.span.clone());
        Ok(Item { expr, aliases: aliases.into_iter().map(|alias| alias.value).collect() })
    }

    fn convert(&self, sql: &Sql, depth: usize) -> Result<Expr> {
        if depth > MAX_DEPTH {
            bail!("an expression may nest {MAX_DEPTH} deep; split it with aliases");
        }
        let sub = |sql: &Sql| self.convert(sql, depth + 1);
        let call = |name: &str, args: &[&Sql]| -> Result<Expr> {
            Ok(Expr::call(name, args.iter().map(|arg| sub(arg)).collect::<Result<Vec<_>>>()?))
        };
        match sql {
            Sql::Nested(inner) | Sql::UnaryOp { op: Unary::Plus, expr: inner } => sub(inner),
            Sql::BinaryOp { left, op, right } => call(operator(op)?, &[left, right]),
            Sql::Function(function) => self.function(function, depth),
            _ => self.convert_rare(sql, &sub, &call),
        }
    }

    // Apart, to keep the frames of a deep recursion small.
    fn convert_rare(
        &self,
        sql: &Sql,
        sub: &dyn Fn(&Sql) -> Result<Expr>,
        call: &dyn Fn(&str, &[&Sql]) -> Result<Expr>,
    ) -> Result<Expr> {
        let not_if =
            |negated: bool, expr| Ok(if negated { Expr::call("not", [expr]) } else { expr });
        let placed = |node, span| Ok(Expr { span: self.place(span), ..Expr::new(node) });
        let text = |text: String| Expr::known(Term::Text(text));
        let is =
            |expr: &Sql, flag| Ok(Expr::call("same", [sub(expr)?, Expr::new(Node::Bool(flag))]));
        match sql {
            Sql::Identifier(id) => {
                placed(Node::Name { table: None, name: id.value.clone() }, id.span)
            }
            Sql::CompoundIdentifier(parts) if parts.len() == 2 => {
                let (table, name) = (Some(parts[0].value.clone()), parts[1].value.clone());
                placed(Node::Name { table, name }, parts[0].span.union(&parts[1].span))
            }
            Sql::Wildcard(_) => Ok(Expr::new(Node::All(None))),
            Sql::QualifiedWildcard(table, _) => Ok(Expr::new(Node::All(Some(table.to_string())))),
            Sql::Value(value) => placed(literal(&value.value)?, value.span),
            Sql::UnaryOp { op: Unary::Minus, expr } => call("neg", &[expr]),
            Sql::UnaryOp { op: Unary::Not, expr } => call("not", &[expr]),
            Sql::IsNull(expr) => call("isnull", &[expr]),
            Sql::IsNotNull(expr) => not_if(true, call("isnull", &[expr])?),
            Sql::IsTrue(expr) => is(expr, true),
            Sql::IsFalse(expr) => is(expr, false),
            Sql::IsNotTrue(expr) => not_if(true, is(expr, true)?),
            Sql::IsNotFalse(expr) => not_if(true, is(expr, false)?),
            Sql::IsNotDistinctFrom(a, b) => call("same", &[a, b]),
            Sql::IsDistinctFrom(a, b) => not_if(true, call("same", &[a, b])?),
            Sql::Between { expr, negated, low, high } => {
                not_if(*negated, call("between", &[expr, low, high])?)
            }
            Sql::In { expr, target: ast::InTarget::List(list), negated, .. } => {
                let args: Vec<_> = [&**expr].into_iter().chain(list).collect();
                not_if(*negated, call("in", &args)?)
            }
            Sql::Like { negated, expr, pattern, escape_char: None, .. } => {
                not_if(*negated, call("like", &[expr, pattern])?)
            }
            Sql::Cast { expr, data_type, .. } => {
                Ok(Expr::call("cast", [sub(expr)?, text(data_type.to_string())]))
            }
            Sql::Interval(ast::Interval { value, leading_field, .. }) => {
                let unit = leading_field.as_ref().map(ToString::to_string).unwrap_or_default();
                let amount = value.to_string().replace('\'', "");
                Ok(text(format!("{amount}{}", unit.to_lowercase())))
            }
            Sql::Case { operand, conditions, else_result, .. } => {
                let mut args = Vec::new();
                for ast::CaseWhen { condition, result } in conditions {
                    let equals = |operand: &Sql| call("=", &[operand, condition]);
                    args.push(operand.as_deref().map_or_else(|| sub(condition), equals)?);
                    args.push(sub(result)?);
                }
                args.push(else_result.as_deref().map_or(Ok(Expr::known(Term::Null)), sub)?);
                Ok(Expr::call("case", args))
            }
            Sql::Array(ast::Array { elem: items, .. }) | Sql::Tuple(items) => {
                Ok(Expr::new(Node::List(items.iter().map(sub).collect::<Result<_>>()?)))
            }
            Sql::CompoundFieldAccess { root, access_chain } => match &access_chain[..] {
                [ast::AccessExpr::Subscript(ast::Subscript::Index { index })] => {
                    call("at", &[root, index])
                }
                _ => bail!("`{sql}` is not supported"),
            },
            _ => bail!("`{sql}` is not supported"),
        }
    }

    fn function(&self, function: &ast::Function, depth: usize) -> Result<Expr> {
        let mut name = function.name.to_string();
        let span = function.name.0.first().and_then(|part| self.place(part.as_ident()?.span));
        let unsupported = || PlanError::new(format!("`{function}` is not supported")).at(&span);
        let ast::FunctionArguments::List(list) = &function.args else { return Err(unsupported()) };
        let is_plain = list.clauses.is_empty() && function.over.is_none();
        if !is_plain || !function.within_group.is_empty() || function.null_treatment.is_some() {
            return Err(unsupported());
        }
        if list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct) {
            name = name
                .eq_ignore_ascii_case("count")
                .then_some("nunique")
                .ok_or_else(unsupported)?
                .into();
        }
        let mut args = Vec::new();
        for arg in &list.args {
            let (name, value) = match arg {
                ast::FunctionArg::Unnamed(value) => (None, value),
                ast::FunctionArg::Named { name, arg, .. } => (Some(name.value.clone()), arg),
                ast::FunctionArg::ExprNamed { .. } => return Err(unsupported()),
            };
            let value = match value {
                ast::FunctionArgExpr::Expr(sql) => self.convert(sql, depth + 1)?,
                _ => Expr::new(Node::Int(1)),
            };
            args.push(Arg { name, value });
        }
        if let Some(filter) = &function.filter {
            args.push(Arg { name: Some("where".into()), value: self.convert(filter, depth + 1)? });
        }
        Ok(Expr { span, ..Expr::new(Node::Call { name, args }) })
    }
}

fn parse_item(parser: &mut Parser) -> Result<(Sql, Vec<ast::Ident>), ParserError> {
    let sql = parser.parse_wildcard_expr()?;
    if !parser.parse_keyword(Keyword::AS) {
        return Ok((sql, Vec::new()));
    }
    if !parser.consume_token(&Token::LParen) {
        return Ok((sql, vec![parser.parse_identifier()?]));
    }
    let aliases = parser.parse_comma_separated(Parser::parse_identifier)?;
    parser.expect_token(&Token::RParen)?;
    Ok((sql, aliases))
}

fn operator(operator: &Binary) -> Result<&'static str> {
    Ok(match operator {
        Binary::Plus => "+",
        Binary::Minus => "-",
        Binary::Multiply => "*",
        Binary::Divide => "/",
        Binary::DuckIntegerDivide => "div",
        Binary::Modulo => "%",
        Binary::Eq => "=",
        Binary::NotEq => "<>",
        Binary::Lt => "<",
        Binary::LtEq => "<=",
        Binary::Gt => ">",
        Binary::GtEq => ">=",
        Binary::And => "and",
        Binary::Or => "or",
        _ => bail!("the operator `{operator}` is not supported"),
    })
}

fn literal(value: &ast::Value) -> Result<Node> {
    Ok(match value {
        ast::Value::Number(digits, _) => match (digits.parse(), digits.parse()) {
            (Ok(whole), _) => Node::Int(whole),
            (_, Ok(float)) => Node::Float(float),
            _ => bail!("`{digits}` is not a number"),
        },
        ast::Value::SingleQuotedString(text) => Node::Term(Term::Text(text.clone())),
        ast::Value::Boolean(flag) => Node::Bool(*flag),
        ast::Value::Null => Node::Term(Term::Null),
        _ => bail!("`{value}` is not supported"),
    })
}
