//! Reads the subscripts of an `einsum`, and checks them against the operands' shapes.

use super::labels::{Extents, LETTERS, Label, LabelSet, Labels, Occurrences};
use crate::error::{Result, Tuple};
use crate::tensor::Tensor;
use smallvec::SmallVec;

/// A label for each axis of the operands and of the result.
pub(super) struct Subscripts {
    pub inputs: SmallVec<[Labels; 3]>,
    pub output: Labels,
}

/// The text of one operand's subscripts, or of the result's.
struct Written {
    letters: Labels,
    /// How many of the letters come before the ellipsis, if there is one.
    ellipsis: Option<usize>,
}

impl Written {
    fn parse(text: &str) -> Result<Written> {
        let mut written = Written { letters: Labels::new(), ellipsis: None };
        let mut characters = text.chars();
        while let Some(character) = characters.next() {
            match character {
                'A'..='Z' => written.letters.push(character as u8 - b'A'),
                'a'..='z' => written.letters.push(character as u8 - b'a' + 26),
                ' ' => {}
                '.' if written.ellipsis.is_none() && characters.as_str().starts_with("..") => {
                    written.ellipsis = Some(written.letters.len());
                    characters.nth(1);
                }
                '.' => bail!(Value, "einsum: {text:?} has a '.' that is not part of its one '...'"),
                _ => bail!(Value, "einsum: {character:?} in {text:?} is not a letter of ASCII"),
            }
        }
        Ok(written)
    }

    /// The labels, with `ellipsis_rank` of them in place of the ellipsis.
    fn expand(self, ellipsis_rank: usize) -> Labels {
        let mut labels = self.letters;
        if let Some(position) = self.ellipsis {
            for from_last in 0..ellipsis_rank {
                labels.insert(position, (LETTERS.len() + from_last) as Label);
            }
        }
        labels
    }
}

/// A label as an error names it.
fn describe(label: Label) -> String {
    match LETTERS.get(usize::from(label)) {
        Some(&letter) => format!("{:?}", char::from(letter)),
        None => "an axis of '...'".into(),
    }
}

/// The result's subscripts where none are written: the ellipsis, then the letters that occur only once.
fn implicit_output(letters: Occurrences) -> Written {
    Written { letters: (letters.once - letters.twice).iter().collect(), ellipsis: Some(0) }
}

fn explicit_output(text: &str, known: LabelSet, ellipsis_rank: usize) -> Result<Written> {
    let output = Written::parse(text)?;
    for (position, &label) in output.letters.iter().enumerate() {
        if !known.has(label) {
            bail!(Value, "einsum: the output has {}, which no operand has", describe(label));
        }
        if output.letters[..position].contains(&label) {
            bail!(Value, "einsum: the output has {} more than once", describe(label));
        }
    }
    if ellipsis_rank > 0 && output.ellipsis.is_none() {
        bail!(Value, "einsum: the output {text:?} needs a '...', since an operand has axes there");
    }
    Ok(output)
}

impl Subscripts {
    pub fn parse(text: &str, operands: &[&Tensor]) -> Result<Subscripts> {
        let arrow = text.as_bytes().windows(2).position(|pair| pair == b"->");
        let inputs_text = &text[..arrow.unwrap_or(text.len())];
        let named = 1 + inputs_text.bytes().filter(|&byte| byte == b',').count();
        if named != operands.len() {
            bail!(Value, "einsum: {text:?} is for {named} operands, not {}", operands.len());
        }

        let mut inputs = SmallVec::new();
        let mut letters = Occurrences::default();
        let mut ellipsis_rank = 0;
        for (number, (part, operand)) in inputs_text.split([',']).zip(operands).enumerate() {
            let written = Written::parse(part)?;
            let unnamed = operand.ndim().checked_sub(written.letters.len());
            let Some(unnamed) = unnamed.filter(|&axes| axes == 0 || written.ellipsis.is_some())
            else {
                let shape = Tuple(operand.shape());
                bail!(Value, "einsum: {part:?} does not match shape {shape} of operand {number}")
            };
            for &letter in &written.letters {
                letters.add(LabelSet::of(&[letter]));
            }
            ellipsis_rank = ellipsis_rank.max(unnamed);
            inputs.push(written.expand(unnamed));
        }
        let output = match arrow {
            Some(arrow) => explicit_output(&text[arrow + 2..], letters.once, ellipsis_rank)?,
            None => implicit_output(letters),
        };
        Ok(Subscripts { inputs, output: output.expand(ellipsis_rank) })
    }

    /// The length for each label. An axis of length 1 broadcasts against those of other operands.
    pub fn extents(&self, operands: &[&Tensor]) -> Result<Extents> {
        let mut extents = Extents::ones();
        for (number, (labels, operand)) in self.inputs.iter().zip(operands).enumerate() {
            let shape = operand.shape();
            for (axis, (&label, &extent)) in labels.iter().zip(shape).enumerate() {
                let known = &mut extents.0[usize::from(label)];
                let expected = match labels[..axis].iter().position(|&earlier| earlier == label) {
                    Some(earlier) => shape[earlier],
                    None if extent == 1 || *known == 1 => extent,
                    None => *known,
                };
                if extent != expected {
                    bail!(
                        Value,
                        "einsum: {} has length {expected}, but {extent} on axis {axis} of operand {number}",
                        describe(label)
                    );
                }
                if extent != 1 {
                    *known = extent;
                }
            }
        }
        Ok(extents)
    }
}
