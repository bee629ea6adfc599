//! The grammar, from text to postfix terms.

use std::ops::Range;

use winnow::ascii::{digit0, digit1};
use winnow::combinator::{alt, delimited, opt};
use winnow::error::EmptyError;
use winnow::prelude::*;
use winnow::token::{one_of, take_till, take_while};

use super::operation::{Binary, Unary};
use crate::error::{Place, excerpt};
use crate::{Error, Result};

/// The most brackets, signs and powers that may be open at once.
pub const MAX_DEPTH: usize = 200;

/// One step of a formula in postfix order.
#[derive(Debug, Clone, PartialEq)]
pub enum Term {
    Number(f64),
    Name(String),
    /// A name in backticks, which can only be a log's column.
    Column(String),
    /// Text in quotes, which can only be an action's label.
    Label(String),
    Unary(Unary),
    Binary(Binary),
    /// A comparison, of its operands in reverse if `flipped`. One that `continues` into another
    /// leaves its right operand behind, as `a < b` does in `a < b < c`.
    Compare {
        test: Binary,
        flipped: bool,
        continues: bool,
    },
    Call {
        function: String,
        arguments: usize,
    },
}

/// A formula that has been parsed, but whose names have no meaning yet.
#[derive(Debug, Clone)]
pub struct Formula {
    pub(super) terms: Vec<(Term, Range<usize>)>,
    place: Place,
    /// Where the text starts in `place`, unless escapes make the two differ.
    offset: Option<usize>,
}

impl Formula {
    /// Parses `text`, which is written at `place`.
    pub fn parse(text: &str, place: Place) -> Result<Self> {
        let formula = Self { terms: Vec::new(), offset: place.text().find(text), place };
        let mut grammar = Grammar { length: text.len(), rest: text, depth: 0, formula };
        grammar.expression(0)?;
        match grammar.peek() {
            (Token::End, _) => Ok(grammar.formula),
            _ => Err(grammar.unexpected("an operator")),
        }
    }

    /// A plain number.
    pub fn number(value: f64, place: Place) -> Self {
        Self { terms: vec![(Term::Number(value), 0..0)], place, offset: None }
    }

    /// An action's label.
    pub fn label(label: &str, place: Place) -> Self {
        Self { terms: vec![(Term::Label(label.to_owned()), 0..0)], place, offset: None }
    }

    /// The number, if the formula is nothing more.
    pub fn as_number(&self) -> Option<f64> {
        if let [(Term::Number(value), _)] = self.terms[..] { Some(value) } else { None }
    }

    /// The names of the values that it uses.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.terms.iter().filter_map(|(term, _)| match term {
            Term::Name(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// Where the formula is written.
    pub fn place(&self) -> &Place {
        &self.place
    }

    pub(super) fn place_of(&self, span: &Range<usize>) -> Place {
        match self.offset {
            Some(offset) => self.place.part(offset + span.start..offset + span.end),
            None => self.place.clone(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Token<'a> {
    Number(&'a str),
    Word(&'a str),
    Column(&'a str),
    Label(&'a str),
    Symbol(&'a str),
    End,
}

type Lexed<T> = winnow::Result<T, EmptyError>;

fn word<'a>(input: &mut &'a str) -> Lexed<&'a str> {
    let first = one_of(|c: char| c.is_alphabetic() || c == '_');
    (first, take_while(0.., |c: char| c.is_alphanumeric() || c == '_')).take().parse_next(input)
}

/// Whether a formula can refer to `text` without quotes.
pub fn is_name(mut text: &str) -> bool {
    word(&mut text).is_ok() && text.is_empty()
}

fn token<'a>(input: &mut &'a str) -> Lexed<Token<'a>> {
    let mantissa = alt(((digit1, opt(('.', digit0))).void(), ('.', digit1).void()));
    let exponent = (one_of(['e', 'E']), opt(one_of(['+', '-'])), digit1);
    let quoted = |quote: char| delimited(quote, take_till(0.., quote), quote);
    let pair = alt(("<=", ">=", "==", "!=", "**", "&&", "||"));
    alt((
        (mantissa, opt(exponent)).take().map(Token::Number),
        word.map(Token::Word),
        quoted('`').map(Token::Column),
        alt((quoted('\''), quoted('"'))).map(Token::Label),
        alt((pair, winnow::token::any.take())).map(Token::Symbol),
    ))
    .parse_next(input)
}

// How tightly each operator binds.
const OR: u8 = 1;
const AND: u8 = 2;
const COMPARISON: u8 = 3;
const SUM: u8 = 4;
const PRODUCT: u8 = 5;
const POWER: u8 = 6;

/// The operator, how tightly it binds, and whether it takes its operands in reverse.
fn infix(token: Token<'_>) -> Option<(Binary, u8, bool)> {
    Some(match token {
        Token::Word("or") => (Binary::Or, OR, false),
        Token::Word("and") => (Binary::And, AND, false),
        Token::Symbol(sign @ ("<" | ">")) => (Binary::Less, COMPARISON, sign == ">"),
        Token::Symbol(sign @ ("<=" | ">=")) => (Binary::AtMost, COMPARISON, sign == ">="),
        Token::Symbol("==") => (Binary::Equal, COMPARISON, false),
        Token::Symbol("!=") => (Binary::Unequal, COMPARISON, false),
        Token::Symbol("+") => (Binary::Add, SUM, false),
        Token::Symbol("-" | "−") => (Binary::Subtract, SUM, false),
        Token::Symbol("*") => (Binary::Multiply, PRODUCT, false),
        Token::Symbol("/") => (Binary::Divide, PRODUCT, false),
        Token::Symbol("^") => (Binary::Power, POWER, false),
        _ => return None,
    })
}

struct Grammar<'a> {
    length: usize,
    rest: &'a str,
    depth: usize,
    formula: Formula,
}

impl<'a> Grammar<'a> {
    fn next(&mut self) -> (Token<'a>, Range<usize>) {
        self.rest = self.rest.trim_start();
        let start = self.length - self.rest.len();
        let token = token(&mut self.rest).unwrap_or(Token::End);
        (token, start..self.length - self.rest.len())
    }

    fn peek(&mut self) -> (Token<'a>, Range<usize>) {
        let rest = self.rest;
        let next = self.next();
        self.rest = rest;
        next
    }

    fn take(&mut self, symbol: &str) -> bool {
        let found = self.peek().0 == Token::Symbol(symbol);
        if found {
            self.next();
        }
        found
    }

    fn emit(&mut self, term: Term, span: Range<usize>) {
        self.formula.terms.push((term, span));
    }

    /// Operands joined by operators that bind at least as tightly as `least`.
    fn expression(&mut self, least: u8) -> Result<()> {
        if self.depth > MAX_DEPTH {
            let message = format!("this formula is nested more than {MAX_DEPTH} deep");
            let error = Error::input(message).at(&self.formula.place.part(0..1));
            return Err(error.help("move parts of it into [define]"));
        }
        self.depth += 1;
        self.operand()?;
        let mut open_comparisons = 0;
        while let Some((operation, binding, flipped)) = infix(self.peek().0)
            && binding >= least
        {
            let (_, span) = self.next();
            self.expression(if binding == POWER { POWER } else { binding + 1 })?;
            if binding != COMPARISON {
                self.emit(Term::Binary(operation), span);
                continue;
            }
            let continues = matches!(infix(self.peek().0), Some((_, COMPARISON, _)));
            self.emit(Term::Compare { test: operation, flipped, continues }, span.clone());
            if continues {
                open_comparisons += 1;
            } else {
                for _ in 0..std::mem::take(&mut open_comparisons) {
                    self.emit(Term::Binary(Binary::And), span.clone());
                }
            }
        }
        self.depth -= 1;
        Ok(())
    }

    fn operand(&mut self) -> Result<()> {
        let rest = self.rest;
        let (token, span) = self.next();
        let term = match token {
            Token::Number(digits) => match digits.parse() {
                Ok(value) if f64::is_finite(value) => Term::Number(value),
                _ => {
                    let place = self.formula.place_of(&span);
                    return Err(Error::input("this number is too large").at(&place));
                }
            },
            Token::Symbol("+") => return self.expression(POWER),
            Token::Symbol("-" | "−") => {
                self.expression(POWER).map(|()| Term::Unary(Unary::Negate))?
            }
            Token::Word("not") => self.expression(COMPARISON).map(|()| Term::Unary(Unary::Not))?,
            Token::Symbol("(") => {
                self.expression(0)?;
                return if self.take(")") { Ok(()) } else { Err(self.unexpected("`)`")) };
            }
            Token::Word(name) if infix(token).is_none() => match self.take("(") {
                true => Term::Call { function: name.to_owned(), arguments: self.arguments()? },
                false => Term::Name(name.to_owned()),
            },
            Token::Column(name) => Term::Column(name.to_owned()),
            Token::Label(label) => Term::Label(label.to_owned()),
            _ => {
                self.rest = rest;
                return Err(self.unexpected("a number, a name or `(`"));
            }
        };
        self.emit(term, span);
        Ok(())
    }

    fn arguments(&mut self) -> Result<usize> {
        let mut count = 0;
        loop {
            self.expression(0)?;
            count += 1;
            if self.take(")") {
                return Ok(count);
            }
            if !self.take(",") {
                return Err(self.unexpected("`,` or `)`"));
            }
        }
    }

    fn unexpected(&mut self, expected: &str) -> Error {
        let (token, span) = self.peek();
        let found = match token {
            Token::End => "the formula ends".to_owned(),
            _ => format!("found `{}`", excerpt(&self.rest.trim_start()[..span.len()])),
        };
        let error = Error::input(format!("expected {expected}, but {found}"));
        let error = error.at(&self.formula.place_of(&span));
        error.help(match token {
            Token::Symbol("**") => "write a power as `x^2`",
            Token::Symbol("&&" | "&" | "||" | "|" | "!" | "~") => "write `and`, `or` and `not`",
            Token::Symbol("=") => "compare with `==`, `<=` or `>=`",
            Token::Symbol("?") | Token::Word("if") => "write a choice as `if(condition, a, b)`",
            Token::Symbol(",") => "write decimals with a point, as in `0.5`",
            Token::Symbol("[") => "put a log's column in backticks, as in `speed [m/s]`",
            Token::Word(_) | Token::Number(_) | Token::Symbol("(") => "write a product as `2*x`",
            _ => "formulas have + - * / ^, comparisons, `and`, `or`, `not` and functions",
        })
    }
}
