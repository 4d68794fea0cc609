//! `plugin!`, which turns tools, prompts and resources into a component's exports.

use crate::{Contents, Json, Reply, Result};
use serde_json::Value;

/// Implemented by `#[tool]` and `#[prompt]`.
pub trait Callable<Output> {
    const NAME: &'static str;
    const DEFINITION: Json;

    fn call(arguments: &str) -> Result<Output>;
}

pub trait Resources {
    /// A JSON array of MCP resource templates.
    const TEMPLATES: &'static str = "[]";

    /// MCP resources, each with `uri` and `name`.
    fn list() -> Result<Vec<Value>>;

    /// An empty list means that there is no such resource.
    fn read(uri: &str) -> Result<Vec<Contents>>;
}

/// Tools that are known only at run time. Call `client::list_changed` when they change.
pub trait DynamicTools {
    /// MCP tool definitions. This runs with read-only grants.
    fn list() -> Vec<Value>;

    fn call(name: &str, arguments: Value) -> Result<Reply>;
}

pub fn with_dynamic_tools<T: DynamicTools>(manifest: &str) -> String {
    let mut manifest: Value = serde_json::from_str(manifest).expect("the manifest is JSON");
    if let Some(tools) = manifest["tools"].as_array_mut() {
        tools.extend(T::list());
    }
    manifest["dynamic"] = true.into();
    manifest.to_string()
}

/// Exports the plugin. Only `tools` is required; the others come in this order.
///
/// ```ignore
/// plugin! {
///     tools: [add_note, delete_note],
///     dynamic_tools: Saved,            // implements `DynamicTools`
///     prompts: [summarise],
///     resources: Notes,                // implements `Resources`
///     completion: complete,            // fn(target, argument, value, filled: Value) -> Vec<String>
///     needs: r#"write = ["~/notes"]"#, // TOML that `plugin inspect` suggests; it grants nothing
/// }
/// ```
#[macro_export]
macro_rules! plugin {
    (
        tools: [$($tool:ty),* $(,)?]
        $(, dynamic_tools: $dynamic:ty)?
        $(, prompts: [$($prompt:ty),* $(,)?])?
        $(, resources: $resources:ty)?
        $(, completion: $complete:path)?
        $(, needs: $needs:literal)?
        $(,)?
    ) => {
        const _: () = {
            use $crate::internal::{self, Callable};
            use $crate::{Json, Message, Reply};
            type Stopped<T> = ::core::result::Result<T, internal::plugin::combined_mcp::plugin::types::Stop>;

            const MANIFEST: Json = Json::Join(&[
                Json::Text(r#"{"tools":["#),
                Json::List(&[$(<$tool as Callable<Reply>>::DEFINITION),*]),
                Json::Text("]"),
                $(
                    Json::Text(r#","prompts":["#),
                    Json::List(&[$(<$prompt as Callable<Vec<Message>>>::DEFINITION),*]),
                    Json::Text("]"),
                )?
                $(
                    Json::Text(r#","resourceTemplates":"#),
                    Json::Text(<$resources as $crate::Resources>::TEMPLATES),
                )?
                Json::Text("}"),
            ]);
            const BYTES: [u8; MANIFEST.size()] = MANIFEST.bytes();

            // Lets the host list an embedded plugin's tools without compiling it.
            #[used]
            #[unsafe(link_section = "combined-mcp:manifest")]
            static SECTION: [u8; MANIFEST.size()] = BYTES;

            struct Exports;

            impl internal::plugin::exports::combined_mcp::plugin::tools::Guest for Exports {
                fn describe() -> String {
                    let manifest = String::from_utf8_lossy(&BYTES).into_owned();
                    $(let manifest = internal::with_dynamic_tools::<$dynamic>(&manifest);)?
                    $(
                        let needs = $crate::serde_json::Value::from($needs);
                        let manifest = format!(r#"{{"needs":{needs},{}"#, &manifest[1..]);
                    )?
                    manifest
                }

                fn call(name: String, arguments: String) -> Stopped<Reply> {
                    $(if name == <$tool as Callable<Reply>>::NAME {
                        return Ok(<$tool as Callable<Reply>>::call(&arguments)?);
                    })*
                    let _reply: $crate::Result<Reply> = Err(format!("no tool is named {name}").into());
                    $(
                        let arguments = $crate::serde_json::from_str(&arguments).map_err($crate::Error::from)?;
                        let _reply = <$dynamic as $crate::DynamicTools>::call(&name, arguments);
                    )?
                    Ok(_reply?)
                }
            }
            internal::plugin::export_tools!(Exports);

            $(
                impl internal::prompts::exports::combined_mcp::plugin::prompts::Guest for Exports {
                    fn get(name: String, arguments: String) -> Stopped<Vec<Message>> {
                        $(if name == <$prompt as Callable<Vec<Message>>>::NAME {
                            return Ok(<$prompt as Callable<Vec<Message>>>::call(&arguments)?);
                        })*
                        Err($crate::Error::from(format!("no prompt is named {name}")).into())
                    }
                }
                internal::prompts::export_prompts!(Exports);
            )?

            $(
                impl internal::resources::exports::combined_mcp::plugin::resources::Guest for Exports {
                    fn list() -> ::core::result::Result<String, String> {
                        match <$resources as $crate::Resources>::list() {
                            Ok(list) => Ok($crate::serde_json::Value::from(list).to_string()),
                            Err(error) => Err(error.message().unwrap_or("a listing cannot ask for input").to_owned()),
                        }
                    }

                    fn read(uri: String) -> Stopped<Vec<$crate::Contents>> {
                        Ok(<$resources as $crate::Resources>::read(&uri)?)
                    }
                }
                internal::resources::export_resources!(Exports);
            )?

            $(
                impl internal::completion::exports::combined_mcp::plugin::completion::Guest for Exports {
                    fn complete(target: String, argument: String, value: String, filled: String) -> Vec<String> {
                        let filled = $crate::serde_json::from_str(&filled).unwrap_or_default();
                        $complete(&target, &argument, &value, filled)
                    }
                }
                internal::completion::export_completion!(Exports);
            )?
        };
    };
}
