//! The parser: YAML values, ports, options, lmflow's keys, the order of nodes, and the limits.

use super::graph::Graph;
use super::kernels::Kernels;
use super::parse::{MAX_BYTES, parse};
use super::value::{self, Options, Value};

/// Parses a graph that may use `Any`, a user's kernel that takes any ports and options.
fn load(yaml: &str) -> Result<Graph, String> {
    parse(yaml.as_bytes(), &Kernels::default().with("Any", |inputs, _| Ok(inputs.to_vec())))
}

#[track_caller]
fn assert_refused(yaml: &str, words: &str) {
    match load(yaml) {
        Ok(_) => panic!("accepted: {yaml}"),
        Err(why) => assert!(why.contains(words), "{why:?} lacks {words:?}"),
    }
}

/// A graph of one node named `n`, from `in` to `out`, with more keys.
fn one_node(keys: &str) -> String {
    let node = format!("{{name: n, input_ports: [in], output_ports: [out], {keys}}}");
    format!("{{nodes: [{node}], input_ports: [in], output_ports: [out]}}")
}

fn node(name: &str, inputs: &str, outputs: &str) -> String {
    format!("{{name: {name}, kernel: Any, input_ports: [{inputs}], output_ports: [{outputs}]}}")
}

fn graph_of(nodes: &[String]) -> String {
    format!("{{input_ports: [in], nodes: [{}]}}", nodes.join(", "))
}

#[test]
fn yaml_becomes_plain_values() {
    let text = |text: &str| Value::Text(text.into());
    let cases = [
        ("~", Value::Null),
        ("true", Value::Bool(true)),
        ("no", text("no")),
        ("y", text("y")),
        ("-7", Value::Int(-7)),
        ("18446744073709551615", Value::Int(u64::MAX.into())),
        ("1e-3", Value::Float(0.001)),
        ("-.inf", Value::Float(f64::NEG_INFINITY)),
        ("'1'", text("1")),
        ("[&a 1, *a]", Value::List(vec![Value::Int(1), Value::Int(1)])),
        ("{k: v}", Value::Map(Options::from([("k".into(), text("v"))]))),
    ];
    for (yaml, want) in cases {
        assert_eq!(value::parse(format!("[{yaml}]").as_bytes()), Ok(Value::List(vec![want])));
    }
}

#[test]
fn ports_are_ordered_by_tag_and_index() {
    let cases: [(&str, &[&str]); 5] = [
        ("b, a", &["b", "a"]),
        ("'T:1:b', 'T:0:a'", &["a", "b"]),
        ("'Z:z0', 'A:a0', 'Z:z1'", &["z0", "z1", "a0"]),
        ("'T:10:late', plain, 'T:9:early'", &["early", "late", "plain"]),
        ("1, true", &["1", "true"]),
    ];
    for (written, want) in cases {
        let graph = load(&format!("input_ports: [{written}]")).unwrap();
        assert_eq!(graph.port_names, want);
        assert_eq!(graph.input_count, want.len());
    }
}

#[test]
fn malformed_ports_are_refused() {
    for port in ["", "T:", "T:x:a", "T:-1:a", "T:0:", "T:0:a:b"] {
        assert_refused(&format!("input_ports: ['{port}']"), "is not name, TAG:name or");
    }
    assert_refused("input_ports: ['T:a', 'T:0:b']", r#""a" and "b" have the same tag and index"#);
    assert_refused("input_ports: [[a]]", "a port must be a name, not a list");
}

#[test]
fn each_port_has_one_producer() {
    assert_refused(&graph_of(&[node("n", "in", "in")]), "the other is the graph's input");
    assert_refused(&graph_of(&[node("n", "in", "a, a")]), "the other is this node");
    assert_refused(
        &graph_of(&[node("first", "in", "a"), node("second", "in", "a")]),
        r#"node "second": the port "a" has two producers; the other is node "first""#,
    );
    assert_refused(&graph_of(&[node("n", "typo", "a")]), r#""n": the port "typo" has no producer"#);
    assert_refused("{input_ports: a, output_ports: b}", r#"output_ports: the port "b" has no"#);
    assert_refused("{input_ports: a, output_ports: [a, a]}", r#"output_ports: "a" is repeated"#);
}

#[test]
fn nodes_in_any_order_are_sorted_after_their_sources() {
    let diamond = [
        node("top", "in", "a, b"),
        node("left", "a", "c"),
        node("right", "b, in", "d"),
        node("bottom", "c, d", "e"),
    ];
    let mut permutations = 0;
    for code in 0..256 {
        let order = [code & 3, (code >> 2) & 3, (code >> 4) & 3, code >> 6];
        if !(0..4).all(|index| order.contains(&index)) {
            continue;
        }
        permutations += 1;
        let graph = load(&graph_of(&order.map(|index| diamond[index].clone()))).unwrap();
        let names: Vec<&str> = graph.nodes.iter().map(|node| node.name.as_str()).collect();
        // The two middle nodes do not depend on each other, so they stay as they were written.
        let position = |index| order.iter().position(|&written| written == index);
        let want = if position(1) < position(2) {
            ["top", "left", "right", "bottom"]
        } else {
            ["top", "right", "left", "bottom"]
        };
        assert_eq!(names, want);
        let read = graph.nodes[3].inputs.iter().map(|&port| graph.port_names[port].as_str());
        assert!(read.eq(["c", "d"]));
    }
    assert_eq!(permutations, 24);
}

#[test]
fn a_cycle_is_reported_by_a_node_that_is_in_it() {
    let nodes = [node("after", "a", "b"), node("before", "in", "c"), node("loop", "c, a", "a")];
    assert_refused(&graph_of(&nodes), r#"node "loop": it is in a cycle"#);
}

#[test]
fn a_node_without_a_name_goes_by_its_number() {
    let nodes = [node("n", "in", "a"), "{input_ports: [a]}".into()];
    assert_refused(&graph_of(&nodes), r##"node "#2": it names no kernel"##);
    assert_refused(&graph_of(&["7".into()]), "node 1 must be a mapping, not 7");
}

#[test]
fn lmflows_features_are_accepted_only_where_they_have_no_effect() {
    let harmless = [
        "executor: cpu, max_in_flight: 4",
        "on_error: abort, mode: first, unmatched: drop",
        "rate: 0, back_edges: [], routes: {}, type: ''",
        "input_policy: sync",
        "input_policy: {type: immediate}",
    ];
    for keys in harmless {
        assert_eq!(load(&one_node(&format!("kernel: Any, {keys}"))).err(), None);
    }
    let refused = [
        ("on_error: skip", r#"lmflow's on_error "skip" is not supported"#),
        ("mode: abort", r#"lmflow's mode "abort" is not supported"#),
        ("rate: 30", "lmflow's rate is not supported"),
        ("input_policy: {type: fixed_size}", r#"input_policy "fixed_size" is not"#),
        ("kernels: Any", r#"unknown key "kernels""#),
    ];
    for (keys, words) in refused {
        assert_refused(&one_node(&format!("kernel: Any, {keys}")), words);
    }
    let two_inputs = "{kernel: Any, input_ports: [in, in], input_policy: immediate}";
    assert_refused(&graph_of(&[two_inputs.into()]), r#"input_policy "immediate" is not"#);
    assert_refused(&graph_of(&[node("n", "", "a")]), "source nodes");
}

#[test]
fn bad_options_are_refused_by_name() {
    let cases = [
        ("Cast", "dtype: complex64", r#"unknown dtype "complex64""#),
        ("Cast", "dtype: u7", r#"unknown dtype "u7""#),
        ("Affine", "scale: []", "scale is an empty list"),
        ("Affine", "shift: .nan", "shift must be a number"),
        ("Affine", "axis: [0, 1]", "axis must be one number"),
        // These two integers are the same float64.
        ("Clamp", "min: 9007199254740993, max: 9007199254740992", "is above max"),
        ("Reduce", "op: median", r#"unknown op "median""#),
        ("Transpose", "axes: [0, 64]", "axes cannot be 64"),
        ("Invert", "dtype: u8", r#"unknown option "dtype"; expected none"#),
        ("Sink", "", "SinkKernel has 1 input port and 0 for output, not 1 and 1"),
    ];
    for (kernel, options, words) in cases {
        assert_refused(
            &one_node(&format!("kernel: {kernel}Kernel, options: {{{options}}}")),
            words,
        );
    }
}

#[test]
fn the_queue_size_has_a_default() {
    let size = |text: &str| load(&format!("{{input_ports: a, max_queue_size: {text}}}"));
    for (text, want) in [("~", 100), ("0", 100), ("3", 3)] {
        assert_eq!(size(text).unwrap().queue_size, want);
    }
    assert!(size("-1").is_err());
    assert!(size("1.5").is_err());
}

#[test]
#[cfg_attr(miri, ignore = "parses 10,000 ports")]
fn input_past_a_limit_is_refused() {
    let ports = |count: usize| (0..count).map(|n| format!("p{n}")).collect::<Vec<_>>().join(", ");
    assert!(load(&format!("input_ports: [{}]", ports(128))).is_ok());
    assert_refused(&format!("input_ports: [{}]", ports(129)), "input_ports, not 129");
    assert_refused("input_ports: []", "input_ports, not 0");

    // The graph's input is one more port.
    assert!(load(&graph_of(&[node("n", "in", &ports(9_999))])).is_ok());
    assert_refused(&graph_of(&[node("n", "in", &ports(10_000))]), "limit of 10000");

    let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    assert!(value::parse(nested(32).as_bytes()).is_ok());
    assert!(value::parse(nested(33).as_bytes()).is_err());
    assert_refused(&" ".repeat(MAX_BYTES + 1), "past the limit");
}

#[test]
#[cfg_attr(miri, ignore = "parses hundreds of files")]
fn a_damaged_file_gives_a_graph_or_a_printable_error() {
    let whole = one_node("kernel: AffineKernel, options: {scale: [1, 2], dtype: f16}");
    assert!(load(&whole).is_ok());
    for position in 0..whole.len() {
        assert!(load(&whole[..position]).is_err());
        for byte in [b':', b'[', b'*', 0x1b, 0xff] {
            let mut damaged = whole.clone().into_bytes();
            damaged[position] = byte;
            if let Err(why) = parse(&damaged, &Kernels::default()) {
                assert!(!why.contains(char::is_control), "{why:?}");
            }
        }
    }
}
