//! The error of each vectorised float32 function, against float64. CI takes a sample of the inputs,
//! and `make accuracy` takes them all.

use ndrs_kernels::{Elem, Isa, Kernel, Run, math};

type Function = (&'static str, fn(Elem, Isa) -> Option<Kernel>, fn(f64) -> f64, f64);

fn gated(x: f64, u: f64) -> f64 {
    if u < -700.0 { -0.0 } else { x / (1.0 + (-u).exp()) }
}

/// Each function, its oracle, and its bound in ULP.
const FUNCTIONS: [Function; 10] = [
    ("exp", math::exp, f64::exp, 2.0),
    ("log", math::log, f64::ln, 2.0),
    ("tanh", math::tanh, f64::tanh, 2.0),
    ("erf", math::erf, libm::erf, 2.0),
    ("sin", math::sin, f64::sin, 2.0),
    ("cos", math::cos, f64::cos, 2.0),
    ("sigmoid", math::sigmoid, |x| 1.0 / (1.0 + (-x).exp()), 4.0),
    ("silu", math::silu, |x| gated(x, x), 4.0),
    (
        "gelu",
        math::gelu,
        |x| if x < -40.0 { -0.0 } else { x * libm::erfc(-x / 2f64.sqrt()) / 2.0 },
        4.0,
    ),
    (
        "gelu_tanh",
        math::gelu_tanh,
        |x| gated(x, (8.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x * x * x)),
        4.0,
    ),
];

fn ulps(got: f32, exact: f64) -> f64 {
    if exact.is_nan() || got.is_nan() || exact == 0.0 || got.is_infinite() {
        let same = got.to_bits() == (exact as f32).to_bits() || got.is_nan() && exact.is_nan();
        return if same { 0.0 } else { f64::INFINITY };
    }
    let exponent = (exact.abs().to_bits() >> 52).clamp(1023 - 126, 1023 + 127);
    (f64::from(got) - exact).abs() * f64::from_bits((2 * 1023 + 23 - exponent) << 52)
}

fn measure(step: usize, chosen: impl Fn(&str) -> bool) {
    let (isas, mut failed) = (Isa::available(), vec![]);
    let special =
        [0.0, f32::INFINITY, f32::NAN, f32::MAX, 1.0, f32::MIN_POSITIVE].map(f32::to_bits);
    for (name, find, oracle, bound) in FUNCTIONS.into_iter().filter(|function| chosen(function.0)) {
        let mut worst = vec![(0.0, 0.0); isas.len()];
        let mut all = special
            .into_iter()
            .chain(special.map(|bits| bits | 1 << 31))
            .chain((0..=u32::MAX).step_by(step));
        let (mut inputs, mut exact, mut outputs) = (vec![], vec![], [0f32; 4096]);
        loop {
            inputs.splice(.., all.by_ref().take(outputs.len()).map(f32::from_bits));
            exact.splice(.., inputs.iter().map(|&x| oracle(x.into())));
            for (&isa, worst) in isas.iter().zip(&mut worst) {
                let run = Run {
                    out: outputs.as_mut_ptr().cast(),
                    args: [inputs.as_ptr().cast(); 3],
                    len: inputs.len(),
                };
                // SAFETY: both buffers hold `len` floats.
                unsafe { find(Elem::F32, isa).unwrap()(run) };
                for ((&x, &got), &exact) in inputs.iter().zip(&outputs).zip(&exact) {
                    let error = ulps(got, exact);
                    *worst = if error > worst.0 { (error, x) } else { *worst };
                }
            }
            if inputs.is_empty() {
                break;
            }
        }
        for (isa, (error, x)) in isas.iter().zip(worst) {
            println!("{name} on {}: {error:.2} ULP at {x:e}", isa.name());
            failed.extend((error > bound).then_some(name));
        }
    }
    assert!(failed.is_empty(), "{failed:?} passed their bounds");
}

#[test]
fn a_sample_of_inputs() {
    measure(2003, |_| true);
}

/// `FUNCTIONS=exp,log` chooses some.
#[test]
#[ignore = "takes many minutes; run it with `make accuracy`"]
fn every_input() {
    let chosen = std::env::var("FUNCTIONS").ok();
    measure(1, |name| {
        chosen.as_ref().is_none_or(|chosen| chosen.split(',').any(|own| own == name))
    });
}
