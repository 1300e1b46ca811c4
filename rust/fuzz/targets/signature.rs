//! The inputs, outputs and name of an `ElementwiseKernel`, one to a line.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    let [inputs, outputs, name] = text.splitn(3, '\n').collect::<Vec<_>>()[..] else { return };
    if let Ok(kernel) = ndrs::cuda::ElementwiseKernel::new(inputs, outputs, "", name, "") {
        assert_eq!(kernel.arity().1, outputs.split(',').count());
        // All of it ends up in source code.
        assert!(
            text.chars()
                .all(|c| c.is_ascii_alphanumeric() || c.is_whitespace() || "_,".contains(c))
        );
    }
});
