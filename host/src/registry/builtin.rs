//! The components that `build.rs` built.

use crate::wasm::Code;

macro_rules! embed {
    ($($name:literal),*) => {
        pub const NAMES: [&str; 4] = [$($name),*];
        static FILES: [(&[u8], &str); 4] = [$((
            include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".wasm")),
            include_str!(concat!(env!("OUT_DIR"), "/", $name, ".sha256")),
        )),*];
    };
}

embed!("fs", "git", "web", "memory");

pub fn all() -> impl Iterator<Item = (&'static str, Code)> {
    let code = |(wasm, digest): &(&'static [u8], &str)| {
        Code::built_in(wasm, digest).expect("the SDK wrote its manifest")
    };
    NAMES.into_iter().zip(FILES.iter().map(code))
}
