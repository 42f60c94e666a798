//! Where spans go.
//!
//! By default, to the host's own subscriber. `OCL_LOG`, `OCL_TRACE` and `OCL_OUTPUT_KERNEL_PERF` give a platform a
//! subscriber of its own instead. That one is never made global: it is entered around each piece of our work.

mod fields;
mod kernel_perf;
mod perfetto;

use std::sync::LazyLock;

use tracing::dispatcher::{DefaultGuard, Dispatch};
use tracing::subscriber::NoSubscriber;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::layer::{Layer, SubscriberExt};

use crate::Settings;

pub(crate) struct Tracer(Option<Dispatch>);

impl Tracer {
    pub(crate) fn new(settings: &Settings) -> Self {
        let log = settings.log.as_ref().and_then(|filter| filter.parse::<Targets>().ok()).map(|filter| {
            let layer =
                tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
            let layer = layer.with_timer(tracing_subscriber::fmt::time::uptime()).with_thread_names(true);
            layer.with_span_events(FmtSpan::CLOSE).with_filter(filter).boxed()
        });
        let trace = settings.trace.as_deref().and_then(perfetto::layer).map(Layer::boxed);
        let perf = settings.output_kernel_perf.then(|| kernel_perf::layer().boxed());
        let layers: Vec<_> = [log, trace, perf].into_iter().flatten().collect();
        if layers.is_empty() {
            return Self(None);
        }
        // While `tracing` knows only one subscriber, the first thread to reach a span decides for good whether it is
        // enabled, even a thread that has not entered our subscriber. A second one, which does nothing, turns that
        // shortcut off.
        static SECOND: LazyLock<Dispatch> = LazyLock::new(|| Dispatch::new(NoSubscriber::new()));
        LazyLock::force(&SECOND);
        Self(Some(Dispatch::new(tracing_subscriber::registry().with(layers))))
    }

    pub(crate) fn enter(&self) -> Option<DefaultGuard> {
        self.0.as_ref().map(tracing::dispatcher::set_default)
    }
}
