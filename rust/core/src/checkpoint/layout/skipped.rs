//! Tells a loader which modules of a quantised model are not quantised.
//!
//! Their stored names would not do. A tied or new head is not in the checkpoint, and transformers
//! changes the start of a name as it loads: `bert.` comes and goes with the class, and
//! `language_model.model.layers.0` becomes `model.language_model.layers.0`. So a module is known by
//! the end of its name, from its list of layers on.

use super::names::{ROUTERS, VISION_TOWERS, is_router};
use crate::error::Result;
use std::collections::BTreeSet;

/// A head that shares the embedding's weight is not in a checkpoint, but a loader still makes it.
const TIED_HEAD: &str = "lm_head";
/// The part of a name that loaders add and remove most freely.
const WRAPPER: &str = "model";
/// Loaders join the experts of a layer into one module of this name.
const EXPERTS: &str = "experts";
/// Matches any number of parts at the start of a name.
const ANY_START: &str = r"(.*\.)?";

/// The Linear modules of a model that are not quantised. A loader takes all the others to be.
#[derive(Clone, Debug)]
pub struct SkippedModules {
    /// Their names as they are stored, such as `lm_head`.
    pub(super) names: Vec<String>,
    /// Regular expressions in Python's syntax, which are matched at the start of a name.
    pub(super) patterns: Vec<String>,
}

impl SkippedModules {
    /// Takes the names of the weights that are quantised, and those of the model's other tensors
    /// that have two or more axes. Fails if a loader could not tell the two apart.
    pub fn new(quantized: &[&str], plain: &[&str]) -> Result<SkippedModules> {
        let chosen = modules_of(quantized);
        let mut others = modules_of(plain);

        let mut patterns = BTreeSet::new();
        // A plain vision tower gets one pattern, since vLLM has names of its own for what is in it.
        for tower in VISION_TOWERS {
            let is_inside = |module: &Module| module.contains(&tower);
            if others.iter().any(is_inside) && !chosen.iter().any(is_inside) {
                patterns.insert(format!(r"{ANY_START}{tower}\..*"));
                others.retain(|module| !is_inside(module));
            }
        }
        for other in &others {
            // `outside_layers` covers what is in no layer, unless its name ends like a chosen one's.
            let looks_chosen = || chosen.iter().any(|module| Ending::of(module).matches(other));
            if layer_position(other).is_some() || looks_chosen() {
                patterns.insert(pattern_for(other, &chosen)?);
            }
        }
        if plain.iter().any(|name| is_router(name)) {
            patterns.insert(format!("{ANY_START}({})$", ROUTERS.join("|")));
        }
        let patterns = [outside_layers(&chosen)].into_iter().chain(patterns).collect();

        let mut names: BTreeSet<&str> =
            plain.iter().filter_map(|name| name.strip_suffix(".weight")).collect();
        if !chosen.iter().any(|module| module.ends_with(&[TIED_HEAD])) {
            names.insert(TIED_HEAD);
        }
        Ok(SkippedModules { names: names.into_iter().map(String::from).collect(), patterns })
    }
}

/// The parts of a module's name, between its dots.
type Module<'a> = Vec<&'a str>;

fn modules_of<'a>(tensors: &[&'a str]) -> BTreeSet<Module<'a>> {
    let mut modules = BTreeSet::new();
    for name in tensors {
        let parts: Module = name.split('.').collect();
        if let Some(position) = parts.iter().position(|&part| part == EXPERTS) {
            modules.insert(parts[..=position].to_vec());
        } else if let [module @ .., "weight"] = &parts[..] {
            modules.insert(module.to_vec());
        }
    }
    modules.remove(&Module::new());
    modules
}

fn is_number(part: &str) -> bool {
    !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit())
}

/// Which part of a name is the number of the layer that holds the module.
fn layer_position(module: &[&str]) -> Option<usize> {
    (1..module.len() - 1).find(|&position| is_number(module[position]))
}

/// A pattern for every module that is in no numbered layer, and is not one of `chosen`.
fn outside_layers(chosen: &BTreeSet<Module>) -> String {
    let mut pattern = String::from(r"(?!.*\.\d+\.)");
    for module in chosen.iter().filter(|module| layer_position(module).is_none()) {
        pattern += &format!("(?!{})", Ending::of(module).pattern());
    }
    pattern + ".*"
}

/// The most general pattern that matches a module, and none of `chosen`.
fn pattern_for(module: &Module, chosen: &BTreeSet<Module>) -> Result<String> {
    let exact = Ending::of(module);
    for ending in [exact.in_any_layer(), exact] {
        let rivals: Vec<&Module> = chosen.iter().filter(|other| ending.matches(other)).collect();
        let Some(first_rival) = rivals.first() else { return Ok(ending.pattern()) };
        // Some earlier part, such as `vision_tower`, must set the module apart.
        for part in module.iter().filter(|&&part| part != WRAPPER && !is_number(part)) {
            if rivals.iter().all(|rival| !rival.contains(part)) {
                return Ok(format!(r"(?={ANY_START}{}\.){}", escape(part), ending.pattern()));
            }
        }
        for part in first_rival.iter().filter(|&&part| part != WRAPPER && !is_number(part)) {
            if !module.contains(part) && rivals.iter().all(|rival| rival.contains(part)) {
                return Ok(format!(r"(?!{ANY_START}{}\.){}", escape(part), ending.pattern()));
            }
        }
    }
    let name = module.join(".");
    if module.ends_with(&[EXPERTS]) {
        bail!(Value, "a loader joins all of {name} into one, so all or none must be quantised");
    }
    bail!(Value, "a loader could not tell {name} from the quantised layers by its name")
}

#[derive(Clone, Copy, PartialEq)]
enum Part<'a> {
    Literal(&'a str),
    AnyNumber,
    Any,
}

/// The last parts of a module's name, which loaders leave as they are.
struct Ending<'a>(Vec<Part<'a>>);

impl<'a> Ending<'a> {
    fn of(module: &[&'a str]) -> Ending<'a> {
        let start = match (layer_position(module), module) {
            (Some(position), _) => position - 1,
            (None, [.., WRAPPER, _]) => module.len() - 1,
            (None, _) => module.len().saturating_sub(2),
        };
        let mut parts: Vec<Part> = module[start..].iter().copied().map(Part::Literal).collect();
        // The block that holds the experts is renamed too, as from `block_sparse_moe` to `mlp`.
        if let [_, _, .., block, Part::Literal(EXPERTS)] = &mut parts[..] {
            *block = Part::Any;
        }
        Ending(parts)
    }

    fn in_any_layer(&self) -> Ending<'a> {
        let mut parts = self.0.clone();
        if let [_, Part::Literal(number), _, ..] = parts[..]
            && is_number(number)
        {
            parts[1] = Part::AnyNumber;
        }
        Ending(parts)
    }

    fn matches(&self, module: &[&str]) -> bool {
        let Some(start) = module.len().checked_sub(self.0.len()) else { return false };
        self.0.iter().zip(&module[start..]).all(|(wanted, &part)| match *wanted {
            Part::Literal(literal) => part == literal,
            Part::AnyNumber => is_number(part),
            Part::Any => true,
        })
    }

    /// A regular expression for whole names that end so. That of experts also matches each of them.
    fn pattern(&self) -> String {
        let mut parts = Vec::new();
        for part in &self.0 {
            parts.push(match part {
                Part::Literal(literal) => escape(literal),
                Part::AnyNumber => r"\d+".into(),
                Part::Any => "[^.]+".into(),
            });
        }
        let inner = if self.0.ends_with(&[Part::Literal(EXPERTS)]) { r"(\..*)?" } else { "" };
        format!("{ANY_START}{}{inner}$", parts.join(r"\."))
    }
}

fn escape(literal: &str) -> String {
    let mut escaped = String::new();
    for character in literal.chars() {
        if character.is_ascii_punctuation() && character != '_' {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The pattern of one plain weight beside one that is quantised.
    fn pattern(quantized: &str, plain: &str) -> Result<String> {
        let quantized = format!("{quantized}.weight");
        let plain = format!("{plain}.weight");
        Ok(SkippedModules::new(&[&quantized], &[&plain])?.patterns.remove(1))
    }

    #[test]
    fn a_pattern_is_as_general_as_it_can_be() {
        for (quantized, plain, want) in [
            ("a.h.0.up", "a.h.0.d+n", r"(.*\.)?h\.\d+\.d\+n$"),
            ("a.h.0.up", "a.h.1.up", r"(.*\.)?h\.1\.up$"),
            ("text.h.0.up", "model.eye.h.0.up", r"(?=(.*\.)?eye\.)(.*\.)?h\.\d+\.up$"),
            ("text.h.0.up", "model.visual.h.0.up", r"(.*\.)?visual\..*"),
            ("mtp.h.0.up", "model.h.0.up", r"(?!(.*\.)?mtp\.)(.*\.)?h\.\d+\.up$"),
            ("a.head.fc", "b.head.fc", r"(?=(.*\.)?b\.)(.*\.)?head\.fc$"),
            ("h.0.up", "h.0.moe.experts.3.w1", r"(.*\.)?h\.\d+\.[^.]+\.experts(\..*)?$"),
        ] {
            assert_eq!(pattern(quantized, plain).unwrap(), want);
        }
    }

    #[test]
    fn refuses_what_a_loader_could_not_tell_apart() {
        assert!(pattern("model.h.0.up", "h.0.up").is_err());
        assert!(pattern("h.0.moe.experts.0.w1", "h.0.moe.experts.0.w2").is_err());
    }
}
