//! What a rule's expression comes to for one request. It knows the common fields and operators, and takes any
//! other comparison for false.

use std::iter::Peekable;
use std::vec::IntoIter;

use ipnet::IpNet;

use super::edge::Visitor;
use super::expression::tokens;

const DEEPEST: usize = 40;

#[derive(PartialEq)]
enum Term {
    Text(String),
    Truth(bool),
}

struct Reader<'a> {
    tokens: Peekable<IntoIter<&'a str>>,
    visitor: &'a Visitor<'a>,
    depth: usize,
}

fn evaluate(expression: &str, visitor: &Visitor<'_>) -> Option<Term> {
    Reader { tokens: tokens(expression).into_iter().peekable(), visitor, depth: 0 }.any()
}

pub fn matches(expression: &str, visitor: &Visitor<'_>) -> bool {
    evaluate(expression, visitor) == Some(Term::Truth(true))
}

pub fn text(expression: &str, visitor: &Visitor<'_>) -> Option<String> {
    evaluate(expression, visitor).map(Term::into_text)
}

impl Term {
    fn into_text(self) -> String {
        if let Self::Text(text) = self { text } else { String::new() }
    }

    fn holds(&self) -> bool {
        *self == Self::Truth(true)
    }
}

impl Reader<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.tokens.next_if_eq(&token).is_some()
    }

    fn any(&mut self) -> Option<Term> {
        let mut term = self.all()?;
        while self.eat("or") {
            term = Term::Truth(self.all()?.holds() | term.holds());
        }
        Some(term)
    }

    fn all(&mut self) -> Option<Term> {
        let mut term = self.comparison()?;
        while self.eat("and") {
            term = Term::Truth(self.comparison()?.holds() & term.holds());
        }
        Some(term)
    }

    fn comparison(&mut self) -> Option<Term> {
        let mut is_negated = false;
        while self.eat("not") {
            is_negated = !is_negated;
        }
        let left = self.operand()?;
        let is_operator =
            |token: &&str| ["eq", "ne", "contains", "in", "matches", "wildcard"].contains(token);
        let holds = match self.tokens.next_if(is_operator) {
            None if !is_negated => return Some(left),
            None => left.holds(),
            Some("in") if self.eat("{") => {
                let (left, mut is_among) = (left.into_text(), false);
                while !self.eat("}") {
                    let item = self.operand()?.into_text();
                    let is_inside = item.parse::<IpNet>().ok().zip(left.parse::<std::net::IpAddr>().ok());
                    is_among |= item == left
                        || is_inside.is_some_and(|(network, address)| network.contains(&address));
                }
                is_among
            }
            Some(operator) => {
                let (left, right) = (left.into_text(), self.operand()?.into_text());
                match operator {
                    "eq" => left == right,
                    "ne" => left != right,
                    "contains" => left.contains(&right),
                    _ => false,
                }
            }
        };
        Some(Term::Truth(holds != is_negated))
    }

    fn operand(&mut self) -> Option<Term> {
        let (token, visitor) = (self.tokens.next()?, self.visitor);
        let Some(function) = token.strip_suffix('(') else {
            return Some(match token {
                "true" => Term::Truth(true),
                "http.host" => Term::Text(visitor.host.to_owned()),
                "http.request.uri.path" => Term::Text(visitor.path().to_owned()),
                "ip.src" => Term::Text(visitor.address.to_string()),
                "cf.client.bot" => Term::Truth(visitor.is_bot),
                _ => Term::Text(serde_json::from_str(token).unwrap_or_else(|_| token.to_owned())),
            });
        };
        self.depth = Some(self.depth + 1).filter(|depth| *depth < DEEPEST)?;
        let mut arguments = vec![self.any()?];
        while self.eat(",") {
            arguments.push(self.any()?);
        }
        self.depth -= usize::from(self.eat(")").then_some(true)?);
        if function.is_empty() {
            return arguments.pop();
        }
        let texts = Vec::from_iter(arguments.into_iter().map(Term::into_text));
        Some(match (function, texts.as_slice()) {
            ("starts_with", [text, start]) => Term::Truth(text.starts_with(start)),
            ("lower", [text]) => Term::Text(text.to_lowercase()),
            ("concat", _) => Term::Text(texts.concat()),
            ("substring", [text, start]) => Term::Text(text.get(start.parse().ok()?..)?.to_owned()),
            _ => Term::Truth(false),
        })
    }
}
