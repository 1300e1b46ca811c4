//! The error of each float32 function of one operand, against float64. CI takes a sample of the inputs,
//! and `make accuracy` takes them all.

use ndrs_kernels::{Elem, Isa, Kernel, Run, math};

/// A vectorised function, its oracle, and the most that they may differ.
struct Function {
    name: &'static str,
    kernel: fn(Elem, Isa) -> Option<Kernel>,
    oracle: fn(f64) -> f64,
    max_ulps: f64,
}

const FUNCTIONS: [Function; 23] = [
    Function { name: "exp", kernel: math::exp, oracle: f64::exp, max_ulps: 2.0 },
    Function { name: "log", kernel: math::log, oracle: f64::ln, max_ulps: 2.0 },
    Function { name: "tanh", kernel: math::tanh, oracle: f64::tanh, max_ulps: 2.0 },
    Function { name: "erf", kernel: math::erf, oracle: libm::erf, max_ulps: 2.0 },
    Function { name: "sin", kernel: math::sin, oracle: f64::sin, max_ulps: 2.0 },
    Function { name: "cos", kernel: math::cos, oracle: f64::cos, max_ulps: 2.0 },
    Function { name: "tan", kernel: math::tan, oracle: f64::tan, max_ulps: 2.0 },
    Function { name: "expm1", kernel: math::expm1, oracle: f64::exp_m1, max_ulps: 2.0 },
    Function { name: "log1p", kernel: math::log1p, oracle: f64::ln_1p, max_ulps: 2.0 },
    Function { name: "log2", kernel: math::log2, oracle: f64::log2, max_ulps: 2.0 },
    Function { name: "log10", kernel: math::log10, oracle: f64::log10, max_ulps: 2.0 },
    Function { name: "asin", kernel: math::asin, oracle: f64::asin, max_ulps: 2.0 },
    Function { name: "acos", kernel: math::acos, oracle: f64::acos, max_ulps: 2.0 },
    Function { name: "atan", kernel: math::atan, oracle: f64::atan, max_ulps: 2.0 },
    Function { name: "sinh", kernel: math::sinh, oracle: f64::sinh, max_ulps: 2.0 },
    Function { name: "cosh", kernel: math::cosh, oracle: f64::cosh, max_ulps: 2.0 },
    Function { name: "asinh", kernel: math::asinh, oracle: libm::asinh, max_ulps: 2.0 },
    Function { name: "acosh", kernel: math::acosh, oracle: acosh, max_ulps: 2.0 },
    Function { name: "atanh", kernel: math::atanh, oracle: libm::atanh, max_ulps: 2.0 },
    Function { name: "sigmoid", kernel: math::sigmoid, oracle: sigmoid, max_ulps: 4.0 },
    Function { name: "silu", kernel: math::silu, oracle: silu, max_ulps: 4.0 },
    Function { name: "gelu", kernel: math::gelu, oracle: gelu, max_ulps: 4.0 },
    Function { name: "gelu_tanh", kernel: math::gelu_tanh, oracle: gelu_tanh, max_ulps: 4.0 },
];

fn acosh(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// `x * sigmoid(u)`.
fn gated(x: f64, u: f64) -> f64 {
    if u < -700.0 { -0.0 } else { x / (1.0 + (-u).exp()) }
}

fn silu(x: f64) -> f64 {
    gated(x, x)
}

fn gelu(x: f64) -> f64 {
    if x < -40.0 { -0.0 } else { x * libm::erfc(-x / 2f64.sqrt()) / 2.0 }
}

fn gelu_tanh(x: f64) -> f64 {
    gated(x, (8.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x * x * x))
}

/// The error of `got` in units of float32's last place. Zeros, infinities and NaN must be exact.
fn ulps(got: f32, exact: f64) -> f64 {
    if exact.is_nan() || got.is_nan() || exact == 0.0 || got.is_infinite() {
        let same = got.to_bits() == (exact as f32).to_bits() || got.is_nan() && exact.is_nan();
        return if same { 0.0 } else { f64::INFINITY };
    }
    let exponent = (exact.abs().to_bits() >> 52).clamp(1023 - 126, 1023 + 127);
    let ulps_per_unit = f64::from_bits((2 * 1023 + 23 - exponent) << 52);
    (f64::from(got) - exact).abs() * ulps_per_unit
}

#[derive(Clone, Default)]
struct Worst {
    ulps: f64,
    input: f32,
}

/// The worst error on each instruction set, over the special values and every `step`th float32.
fn worst_errors(function: &Function, isas: &[Isa], step: usize) -> Vec<Worst> {
    let special = [0.0, f32::INFINITY, f32::NAN, f32::MAX, 1.0, f32::MIN_POSITIVE];
    let sampled = (0..=u32::MAX).step_by(step).map(f32::from_bits);
    let mut remaining = special.into_iter().chain(special.map(|x| -x)).chain(sampled);
    let mut worst = vec![Worst::default(); isas.len()];
    let mut outputs = [0f32; 4096];
    loop {
        let inputs: Vec<f32> = remaining.by_ref().take(outputs.len()).collect();
        if inputs.is_empty() {
            return worst;
        }
        let exact: Vec<f64> = inputs.iter().map(|&x| (function.oracle)(x.into())).collect();
        for (&isa, worst) in isas.iter().zip(&mut worst) {
            let kernel = (function.kernel)(Elem::F32, isa).unwrap();
            let out = outputs.as_mut_ptr().cast();
            // SAFETY: both buffers hold `len` floats.
            unsafe { kernel(Run { out, args: [inputs.as_ptr().cast(); 3], len: inputs.len() }) };
            for (i, &input) in inputs.iter().enumerate() {
                let ulps = ulps(outputs[i], exact[i]);
                if ulps > worst.ulps {
                    *worst = Worst { ulps, input };
                }
            }
        }
    }
}

fn measure(step: usize, is_chosen: impl Fn(&str) -> bool) {
    let isas = Isa::available();
    let mut failed = vec![];
    for function in FUNCTIONS.iter().filter(|function| is_chosen(function.name)) {
        for (isa, Worst { ulps, input }) in isas.iter().zip(worst_errors(function, &isas, step)) {
            println!("{} on {}: {ulps:.2} ULP at {input:e}", function.name, isa.name());
            if ulps > function.max_ulps {
                failed.push(function.name);
            }
        }
    }
    assert!(failed.is_empty(), "{failed:?} are less accurate than their bounds");
}

#[test]
fn a_sample_of_inputs() {
    measure(4001, |_| true);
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
