//! The Python literals that a .npy header is written in.

use std::str::Chars;

/// Containers may nest this deep.
const MAX_DEPTH: usize = 32;

#[derive(Debug, PartialEq)]
pub(super) enum Literal {
    Bool(bool),
    Int(usize),
    Text(String),
    /// A tuple or a list.
    Sequence(Vec<Literal>),
    Dict(Vec<(Literal, Literal)>),
}

/// Parses text that is one literal and white space.
pub(super) fn parse(text: &str) -> Option<Literal> {
    let mut parser = Parser { rest: text };
    let literal = parser.value(0)?;
    parser.rest.trim_start().is_empty().then_some(literal)
}

/// A string literal in plain ASCII.
pub(super) fn quoted(text: &str) -> String {
    let mut literal = String::from("'");
    for character in text.chars() {
        if matches!(character, ' '..='~') && !matches!(character, '\'' | '\\') {
            literal.push(character);
        } else {
            literal += &format!("\\U{:08x}", u32::from(character));
        }
    }
    literal + "'"
}

struct Parser<'a> {
    /// The text that has yet to be parsed.
    rest: &'a str,
}

impl Parser<'_> {
    /// Moves past white space and `token`, if that comes next.
    fn eat(&mut self, token: &str) -> bool {
        let Some(rest) = self.rest.trim_start().strip_prefix(token) else { return false };
        self.rest = rest;
        true
    }

    fn value(&mut self, depth: usize) -> Option<Literal> {
        if depth > MAX_DEPTH {
            None
        } else if self.eat("True") {
            Some(Literal::Bool(true))
        } else if self.eat("False") {
            Some(Literal::Bool(false))
        } else if self.eat("(") {
            self.items_until(")", |parser| parser.value(depth + 1)).map(Literal::Sequence)
        } else if self.eat("[") {
            self.items_until("]", |parser| parser.value(depth + 1)).map(Literal::Sequence)
        } else if self.eat("{") {
            self.items_until("}", |parser| parser.key_and_value(depth + 1)).map(Literal::Dict)
        } else if self.eat("'") || self.eat("u'") {
            self.text_until('\'')
        } else if self.eat("\"") {
            self.text_until('"')
        } else {
            self.integer()
        }
    }

    /// Items with commas between them, and perhaps after the last, up to the bracket `close`.
    fn items_until<T>(
        &mut self,
        close: &str,
        mut parse_item: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(parse_item(self)?);
            if !self.eat(",") {
                return self.eat(close).then_some(items);
            }
        }
        Some(items)
    }

    fn key_and_value(&mut self, depth: usize) -> Option<(Literal, Literal)> {
        let key = self.value(depth)?;
        if !self.eat(":") {
            return None;
        }
        Some((key, self.value(depth)?))
    }

    fn integer(&mut self) -> Option<Literal> {
        let start = self.rest.trim_start();
        let digit_count = start.bytes().take_while(u8::is_ascii_digit).count();
        let number = start[..digit_count].parse().ok()?;
        self.rest = &start[digit_count..];
        // Python 2 wrote its long integers as `3L`.
        self.eat("L");
        Some(Literal::Int(number))
    }

    fn text_until(&mut self, quote: char) -> Option<Literal> {
        let mut text = String::new();
        let mut characters = self.rest.chars();
        loop {
            match characters.next()? {
                '\\' => text.push(unescape(&mut characters)?),
                character if character == quote => break,
                character => text.push(character),
            }
        }
        self.rest = characters.as_str();
        Some(Literal::Text(text))
    }
}

/// Reads what follows a backslash.
fn unescape(characters: &mut Chars) -> Option<char> {
    let digit_count = match characters.next()? {
        'n' => return Some('\n'),
        'r' => return Some('\r'),
        't' => return Some('\t'),
        'x' => 2,
        'u' => 4,
        'U' => 8,
        other => return Some(other),
    };
    let digits: String = characters.take(digit_count).collect();
    char::from_u32(u32::from_str_radix(&digits, 16).ok()?)
}

#[cfg(test)]
mod tests {
    use super::Literal::{Bool, Dict, Int, Sequence, Text};
    use super::*;

    #[test]
    fn parses_nested_containers() {
        let want = Dict(vec![
            (Text("a".into()), Sequence(vec![Int(2), Int(30)])),
            (Text("b".into()), Sequence(vec![Bool(true), Sequence(vec![]), Bool(false)])),
        ]);
        assert_eq!(parse(" {'a': (2, 30L,), u'b' : [True, (), False] , }\n"), Some(want));
    }

    #[test]
    fn reads_pythons_escapes() {
        let text = parse(r#""\x41\u00e9\U0001f600\n\\\"'""#);
        assert_eq!(text, Some(Text("Aé😀\n\\\"'".into())));
    }

    #[test]
    fn quoted_text_is_ascii_and_parses_back() {
        for text in ["", "plain name", "it's", "back\\slash", "é\n\0😀"] {
            let literal = quoted(text);
            assert!(literal.is_ascii());
            assert_eq!(parse(&literal), Some(Text(text.into())));
        }
    }

    #[test]
    fn refuses_what_is_not_one_literal() {
        let unfinished = ["", "(1", "'open", "{'a'}", "{'a': }", "(,)", "(1 2)", "1 2"];
        let unsupported = ["-1", "1.5", "None", "99999999999999999999", r"'\ud800'", r"'\xg0'"];
        for text in unfinished.into_iter().chain(unsupported) {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    #[test]
    fn limits_nesting() {
        let nested = |depth| format!("{}1{}", "(".repeat(depth), ")".repeat(depth));
        assert!(parse(&nested(MAX_DEPTH)).is_some());
        assert!(parse(&nested(MAX_DEPTH + 1)).is_none());
    }
}
