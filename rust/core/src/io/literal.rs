//! The Python literals that a .npy header is written in.

/// Containers may nest this deep.
const MAX_DEPTH: usize = 32;

#[derive(Debug, PartialEq)]
pub(super) enum Literal {
    Bool(bool),
    Int(usize),
    Text(String),
    /// A tuple or a list.
    Items(Vec<Literal>),
    Dict(Vec<(Literal, Literal)>),
}

/// Parses text that is one literal and white space.
pub(super) fn parse(text: &str) -> Option<Literal> {
    let mut parser = Parser(text);
    parser.value(0).filter(|_| parser.0.trim_start().is_empty())
}

/// A string literal in plain ASCII.
pub(super) fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        ' '..='~' if !"'\\".contains(c) => c.to_string(),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("'{}'", text.chars().map(escape).collect::<String>())
}

struct Parser<'a>(&'a str);

impl Parser<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.0.trim_start().strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn sequence<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        let mut items = vec![];
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") {
                return self.eat(close).then_some(items);
            }
        }
        Some(items)
    }

    fn value(&mut self, depth: usize) -> Option<Literal> {
        let inner = |parser: &mut Self| parser.value(depth + 1);
        match () {
            _ if depth > MAX_DEPTH => None,
            _ if self.eat("True") => Some(Literal::Bool(true)),
            _ if self.eat("False") => Some(Literal::Bool(false)),
            _ if self.eat("(") => self.sequence(")", inner).map(Literal::Items),
            _ if self.eat("[") => self.sequence("]", inner).map(Literal::Items),
            _ if self.eat("{") => {
                let pair = |parser: &mut Self| {
                    Some((inner(parser).filter(|_| parser.eat(":"))?, inner(parser)?))
                };
                self.sequence("}", pair).map(Literal::Dict)
            }
            _ if self.eat("'") || self.eat("u'") => self.text('\''),
            _ if self.eat("\"") => self.text('"'),
            _ => {
                let start = self.0.trim_start();
                self.0 = start.trim_start_matches(|c: char| c.is_ascii_digit());
                let number = start[..start.len() - self.0.len()].parse().ok()?;
                // Python 2 wrote its long integers as `3L`.
                self.eat("L");
                Some(Literal::Int(number))
            }
        }
    }

    fn text(&mut self, quote: char) -> Option<Literal> {
        let (mut text, mut rest) = (String::new(), self.0.chars());
        loop {
            let code = |rest: &mut std::str::Chars, digits| {
                char::from_u32(
                    u32::from_str_radix(&rest.take(digits).collect::<String>(), 16).ok()?,
                )
            };
            text.push(match rest.next()? {
                '\\' => match rest.next()? {
                    'n' => '\n',
                    'r' => '\r',
                    't' => '\t',
                    'x' => code(&mut rest, 2)?,
                    'u' => code(&mut rest, 4)?,
                    'U' => code(&mut rest, 8)?,
                    other => other,
                },
                end if end == quote => break,
                other => other,
            });
        }
        self.0 = rest.as_str();
        Some(Literal::Text(text))
    }
}
