//! `OCL_OUTPUT_KERNEL_PERF`: the time of each kernel at each tier, summed from the devices' `run` spans.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Once;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::Subscriber;
use tracing::span::{Attributes, Id, Record};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use super::fields::JsonFields;
use crate::output;

/// By kernel name and tier.
static TOTALS: Mutex<BTreeMap<(String, u64), Total>> = Mutex::new(BTreeMap::new());

struct Total {
    launches: u32,
    time: Duration,
    shortest: Duration,
    longest: Duration,
}

struct OpenRun {
    row: (String, u64),
    started: Instant,
    /// By a GPU's own clock. Its span also covers the wait for earlier work.
    on_device: Option<Duration>,
}

struct KernelPerf;

pub(super) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>() -> impl Layer<S> {
    static PRINT_AT_EXIT: Once = Once::new();
    PRINT_AT_EXIT.call_once(|| cruller_host::process::at_exit(print_table));
    KernelPerf.with_filter(filter_fn(|metadata| metadata.name() == "run"))
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for KernelPerf {
    fn on_new_span(&self, attributes: &Attributes, id: &Id, context: Context<S>) {
        let JsonFields(fields) = JsonFields::of(|fields| attributes.record(fields));
        let row = || Some((fields.get("kernel")?.as_str()?.into(), fields.get("tier")?.as_u64()?));
        if let (Some(row), Some(span)) = (row(), context.span(id)) {
            span.extensions_mut().insert(OpenRun { row, started: Instant::now(), on_device: None });
        }
    }

    fn on_record(&self, id: &Id, values: &Record, context: Context<S>) {
        let JsonFields(fields) = JsonFields::of(|fields| values.record(fields));
        if let Some(span) = context.span(id)
            && let Some(run) = span.extensions_mut().get_mut::<OpenRun>()
        {
            run.on_device = fields.get("device_ns").and_then(|time| time.as_u64()).map(Duration::from_nanos);
        }
    }

    fn on_close(&self, id: Id, context: Context<S>) {
        let Some(OpenRun { row, started, on_device }) =
            context.span(&id).and_then(|span| span.extensions_mut().remove())
        else {
            return;
        };
        let time = on_device.unwrap_or_else(|| started.elapsed());
        let mut totals = TOTALS.lock();
        let total = totals.entry(row).or_insert(Total {
            launches: 0,
            time: Duration::ZERO,
            shortest: time,
            longest: time,
        });
        total.launches = total.launches.saturating_add(1);
        total.time += time;
        total.shortest = total.shortest.min(time);
        total.longest = total.longest.max(time);
    }
}

extern "C" fn print_table() {
    if crate::is_forked_child() {
        return;
    }
    // A thread that was ended by the exit would never give the lock back.
    let totals = if crate::has_lost_threads() { TOTALS.try_lock() } else { Some(TOTALS.lock()) };
    let Some(totals) = totals else { return };
    let Some(width) = totals.keys().map(|(kernel, _)| kernel.len().max(6)).max() else { return };
    let mut table =
        format!("{:width$}  tier  launches       total        mean    shortest     longest\n", "kernel");
    for ((kernel, tier), &Total { launches, time, shortest, longest }) in totals.iter() {
        let mean = time / launches;
        writeln!(
            table,
            "{kernel:width$}{tier:6}{launches:10}{time:>12.1?}{mean:>12.1?}{shortest:>12.1?}{longest:>12.1?}"
        )
        .ok();
    }
    output::print(format_args!("{table}"));
}
