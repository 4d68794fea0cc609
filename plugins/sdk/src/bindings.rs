//! One generated module a world, so that a plugin exports only what it implements.

pub mod plugin {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "plugin",
        pub_export_macro: true,
        export_macro_name: "export_tools",
        default_bindings_module: "::combined_mcp_sdk::internal::plugin",
        // Or the types that only the other worlds use would be left out.
        generate_unused_types: true,
    });
}

pub mod prompts {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "with-prompts",
        pub_export_macro: true,
        export_macro_name: "export_prompts",
        default_bindings_module: "::combined_mcp_sdk::internal::prompts",
        with: { "combined-mcp:plugin/types@1.0.0": crate::bindings::plugin::combined_mcp::plugin::types },
    });
}

pub mod resources {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "with-resources",
        pub_export_macro: true,
        export_macro_name: "export_resources",
        default_bindings_module: "::combined_mcp_sdk::internal::resources",
        with: { "combined-mcp:plugin/types@1.0.0": crate::bindings::plugin::combined_mcp::plugin::types },
    });
}

pub mod completion {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "with-completion",
        pub_export_macro: true,
        export_macro_name: "export_completion",
        default_bindings_module: "::combined_mcp_sdk::internal::completion",
        with: { "combined-mcp:plugin/types@1.0.0": crate::bindings::plugin::combined_mcp::plugin::types },
    });
}

pub mod names {
    wit_bindgen::generate!({ path: "../../wit", world: "with-names" });
}

pub mod hints {
    wit_bindgen::generate!({ path: "../../wit", world: "with-hints" });
}

pub mod project_store {
    wit_bindgen::generate!({ path: "../../wit", world: "with-project-store" });
}

pub mod reading {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "with-reading",
        with: { "combined-mcp:plugin/types@1.0.0": crate::bindings::plugin::combined_mcp::plugin::types },
    });
}

pub mod run_to_end {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "with-run-to-end",
        with: { "combined-mcp:plugin/run@1.0.0": crate::bindings::plugin::combined_mcp::plugin::run },
    });
}

pub mod search {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "with-search",
        with: { "combined-mcp:plugin/files@1.0.0": crate::bindings::plugin::combined_mcp::plugin::files },
    });
}

pub mod documents {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "with-documents",
        with: { "combined-mcp:plugin/types@1.0.0": crate::bindings::plugin::combined_mcp::plugin::types },
    });
}

pub mod worktree {
    wit_bindgen::generate!({ path: "../../wit", world: "with-worktree" });
}

pub mod transaction {
    wit_bindgen::generate!({ path: "../../wit", world: "with-transaction" });
}
