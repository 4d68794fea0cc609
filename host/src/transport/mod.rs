//! MCP on rmcp, over stdio, Streamable HTTP and legacy SSE.

mod arrival;
mod batch;
mod changes;
mod duplex;
mod exchange;
mod handler;
pub mod http;
mod in_flight;
mod inbox;
mod long_text;
mod revisions;
pub mod stdio;
mod wire;

pub use handler::tool_result;
