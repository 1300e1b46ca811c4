//! The keys that a graph and a node may have, and which of lmflow's are ignored or refused.

use super::keys::Keys;
use super::value::Value;

/// The keys of one kind of mapping.
pub(super) struct Schema {
    /// The keys that say what to compute.
    used: &'static [&'static str],
    /// lmflow's keys that say only how to schedule or observe the work.
    hints: &'static [&'static str],
    unsupported: &'static [Feature],
}

/// A key of lmflow's that changes what is computed. It is accepted only where it has no effect.
enum Feature {
    /// Any value but an empty one or 0 has an effect.
    Switch { key: &'static str },
    /// Its default may also be written out.
    Choice { key: &'static str, default: &'static str },
    /// `input_policy`, which is a name, or a mapping with the name as its `type`.
    InputPolicy,
}

pub(super) const GRAPH: Schema = Schema {
    used: &["nodes", "input_ports", "output_ports"],
    hints: &[
        "executors",
        "max_queue_size",
        "max_queued_packets",
        "watchdog_ms",
        "buffer_pool_max_bytes",
        "stats",
        "stats_timing",
    ],
    unsupported: &[Feature::Switch { key: "include" }, Feature::Switch { key: "subgraphs" }],
};

pub(super) const NODE: Schema = Schema {
    used: &["name", "kernel", "input_ports", "output_ports", "options"],
    hints: &["executor", "max_in_flight", "input_queues"],
    unsupported: &[
        Feature::InputPolicy,
        Feature::Choice { key: "on_error", default: "abort" },
        Feature::Switch { key: "type" },
        Feature::Switch { key: "back_edges" },
        Feature::Switch { key: "rate" },
        Feature::Switch { key: "routes" },
        Feature::Choice { key: "mode", default: "first" },
        Feature::Choice { key: "unmatched", default: "drop" },
    ],
};

impl Schema {
    /// Refuses unknown keys, and lmflow's features that are in use.
    pub fn check(&self, keys: &Keys) -> Result<(), String> {
        let mut known = [self.used, self.hints].concat();
        for feature in self.unsupported {
            feature.refuse_if_used(keys)?;
            known.push(feature.key());
        }
        keys.refuse_unknown(&known, "key")
    }
}

impl Feature {
    fn key(&self) -> &'static str {
        match *self {
            Feature::Switch { key } | Feature::Choice { key, .. } => key,
            Feature::InputPolicy => "input_policy",
        }
    }

    /// Whether this choice behaves as the default does, on the node that has these `keys`.
    fn is_harmless(&self, choice: &str, keys: &Keys) -> bool {
        match *self {
            Feature::Switch { .. } => false,
            Feature::Choice { default, .. } => choice == default,
            Feature::InputPolicy => {
                // A node with one input never waits for another, whatever its policy.
                let has_one_input = keys.list("input_ports").len() == 1;
                choice == "sync" || choice == "immediate" && has_one_input
            }
        }
    }

    fn refuse_if_used(&self, keys: &Keys) -> Result<(), String> {
        let key = self.key();
        let value = match (self, keys.get(key)) {
            (Feature::InputPolicy, Some(Value::Map(policy))) => policy.get("type"),
            (_, value) => value,
        };
        match value {
            None | Some(Value::Int(0) | Value::Float(0.0)) => Ok(()),
            Some(Value::List(items)) if items.is_empty() => Ok(()),
            Some(Value::Map(items)) if items.is_empty() => Ok(()),
            Some(Value::Text(text)) if text.is_empty() || self.is_harmless(text, keys) => Ok(()),
            Some(Value::Text(text)) => Err(format!("lmflow's {key} {text:?} is not supported")),
            Some(_) => Err(format!("lmflow's {key} is not supported")),
        }
    }
}
