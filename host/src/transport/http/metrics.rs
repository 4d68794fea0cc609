//! `/metrics`, in Prometheus's text format. What is not a count of calls is read at the scrape.

use super::Daemon;
use crate::blocking::blocking;
use axum::extract::State;
use axum::response::IntoResponse;
use http::header::CONTENT_TYPE;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;
use std::sync::Arc;

pub const ROUTE: &str = "/metrics";

pub async fn scrape(State(daemon): State<Arc<Daemon>>) -> impl IntoResponse {
    let text = blocking(move || {
        let mut text = String::new();
        prometheus_text::encode(&mut text, &collect(&daemon)).expect("a string has room");
        text
    });
    ([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text.await)
}

fn collect(daemon: &Daemon) -> Registry {
    let dispatcher = &daemon.dispatcher;
    let mut metrics = Registry::with_prefix("combined_mcp");
    metrics.register("build", "The version", Info::new([("version", env!("CARGO_PKG_VERSION"))]));

    let counters = dispatcher.audit.counters();
    for tool in &dispatcher.registry.current().tools {
        counters.start_at_zero(&tool.listed.name);
    }
    counters.register(&mut metrics);

    let gauge = |value: usize| ConstGauge::new(value as i64);
    metrics.register(
        "active_calls",
        "Calls that are running or waiting",
        gauge(dispatcher.active_calls()),
    );
    metrics.register("sessions", "Open HTTP sessions", gauge(daemon.session_slots.in_use()));

    let processes = Family::<_, Gauge>::default();
    for (kind, count) in dispatcher.registry.process_counts() {
        processes.get_or_create(&[("kind", kind)]).set(count as i64);
    }
    metrics.register("processes", "Running commands and hosted servers", processes);

    match dispatcher.registry.history_bytes() {
        Ok(bytes) => {
            let help = "The room on disk of the history's finished steps, in all projects";
            metrics.register("history_size_bytes", help, gauge(bytes as usize));
        }
        Err(error) => tracing::warn!("cannot read the history's size: {error}"),
    }
    metrics
}
