//! The parameter lists of a user's elementwise kernel, such as `"T x, raw int32 table"`.

use crate::dtype::DType;
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ParameterType {
    Fixed(DType),
    /// A letter that stands for the dtype of its arguments.
    Placeholder(char),
}

#[derive(Debug)]
pub(super) struct Parameter {
    /// Whether the code gets a pointer to index, and not one element.
    pub is_raw: bool,
    pub r#type: ParameterType,
    pub name: String,
}

pub(super) fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The parameters in a list that is separated by commas, and may be blank.
pub(super) fn parse(list: &str) -> Result<Vec<Parameter>> {
    if list.trim().is_empty() {
        return Ok(vec![]);
    }
    list.split(',').map(parse_parameter).collect()
}

fn parse_parameter(text: &str) -> Result<Parameter> {
    let words: Vec<&str> = text.split_whitespace().collect();
    let (["raw", type_name, name] | [type_name, name]) = words[..] else {
        let text = text.trim();
        bail!(Value, "ElementwiseKernel: expected a parameter such as \"T x\", not {text:?}");
    };
    // `i` is taken: it is the element's position.
    if !is_identifier(name) || name == "i" {
        bail!(Value, "ElementwiseKernel: {name:?} cannot name a parameter");
    }
    let r#type = match *type_name.as_bytes() {
        [letter] if letter.is_ascii_alphabetic() => ParameterType::Placeholder(letter.into()),
        _ => ParameterType::Fixed(type_name.parse()?),
    };
    Ok(Parameter { is_raw: words.len() == 3, r#type, name: name.into() })
}
