//! Runs the fuzz target that `FUZZ_TARGET` names under libFuzzer.

#![no_main]

use std::{env, fs, path::Path, process, sync::LazyLock};

use robotgate::fuzz::{FuzzCheck, TARGETS};

/// Without a valid `FUZZ_TARGET`, the program prints the name of each target and exits.
static CHECKS: LazyLock<&[FuzzCheck]> = LazyLock::new(|| {
    let selected_name = env::var("FUZZ_TARGET").unwrap_or_default();
    let Some((_, checks)) = TARGETS.into_iter().find(|(name, _)| *name == selected_name) else {
        println!("{}", TARGETS.map(|(name, _)| name).join("\n"));
        process::exit(if selected_name.is_empty() { 0 } else { 2 });
    };
    checks
});

/// Writes the target's seeds to the directory `FUZZ_CORPUS`, if it is set.
fn write_seeds() {
    let seeds = CHECKS.iter().flat_map(|check| (check.build_seeds)());
    let Some(directory) = env::var_os("FUZZ_CORPUS") else { return };
    for (index, seed) in seeds.enumerate() {
        fs::write(Path::new(&directory).join(format!("seed-{index}")), seed)
            .expect("FUZZ_CORPUS is a writable directory");
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| {
    for check in *CHECKS {
        (check.check_input)(input);
    }
});
