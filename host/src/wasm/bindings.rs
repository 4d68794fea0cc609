//! What a plugin exports. Each capability has the bindings of its own imports.

wasmtime::component::bindgen!({
    path: "../wit",
    inline: "
        package combined-mcp:host;

        world plugin-exports {
            export combined-mcp:plugin/tools@1.0.0;
            export combined-mcp:plugin/prompts@1.0.0;
            export combined-mcp:plugin/resources@1.0.0;
            export combined-mcp:plugin/completion@1.0.0;
        }
    ",
    exports: { default: async },
});

pub use self::combined_mcp::plugin as imported;
pub use self::exports::combined_mcp::plugin as exported;

pub mod decoder {
    wasmtime::component::bindgen!({ path: "../plugins/decoders/decoder.wit", exports: { default: async } });
}
