//! `OCL_TRACE`: spans in the JSON trace format that Perfetto opens, one event a line.
//!
//! Each event is written at once, by the thread that it happened on, and followed by the closing bracket, which the
//! next overwrites. So there is no writer thread and nothing to do at exit, and a host that crashes leaves a whole
//! file.

use std::collections::HashSet;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cruller_host::{clock, file, output, thread};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use super::fields::JsonFields;

/// Platforms that name the same file share it.
static FILES: Mutex<Vec<(PathBuf, Arc<Mutex<TraceFile>>)>> = Mutex::new(Vec::new());

pub(super) struct Perfetto(Arc<Mutex<TraceFile>>);

struct TraceFile {
    file: File,
    /// Where the closing bracket starts. A pipe has no such place, and gets none.
    end: Option<u64>,
    named_threads: HashSet<u32>,
}

/// When a span was last entered.
struct Entered(u64);

pub(super) fn layer(path: &Path) -> Option<Perfetto> {
    let path = with_process_id(path);
    let mut files = FILES.lock();
    if let Some((_, file)) = files.iter().find(|(open, _)| *open == path) {
        return Some(Perfetto(file.clone()));
    }
    let file = TraceFile::create(&path).inspect_err(|error| {
        output::print(format_args!("cruller: OCL_TRACE: cannot write {}: {error}\n", path.display()));
    });
    let file = Arc::new(Mutex::new(file.ok()?));
    files.push((path, file.clone()));
    Some(Perfetto(file))
}

fn with_process_id(path: &Path) -> PathBuf {
    let bytes = path.as_os_str().as_encoded_bytes();
    let Some(at) = memchr::memmem::rfind(bytes, b"%p") else { return path.into() };
    let name = [&bytes[..at], std::process::id().to_string().as_bytes(), &bytes[at + 2..]].concat();
    file::name_from_bytes(&name).into_owned().into()
}

impl TraceFile {
    fn create(path: &Path) -> std::io::Result<Self> {
        let file = File::create(path)?;
        let end = file.metadata()?.is_file().then_some(0);
        let mut trace = Self { file, end, named_threads: HashSet::new() };
        let process = json!({"ph": "M", "name": "process_name", "pid": std::process::id(), "args": {"name": "Cruller"}});
        trace.write(format!("[{process}"))?;
        Ok(trace)
    }

    fn write(&mut self, text: String) -> std::io::Result<()> {
        let Some(end) = &mut self.end else { return self.file.write_all(text.as_bytes()) };
        let size = text.len() as u64;
        file::write_at(&self.file, (text + "\n]\n").as_bytes(), *end)?;
        *end += size;
        Ok(())
    }
}

impl Perfetto {
    fn write(&self, mut event: Value) {
        let process = std::process::id();
        let thread = thread::id();
        event["pid"] = process.into();
        event["tid"] = thread.into();
        let mut text = format!(",\n{event}");
        let mut file = self.0.lock();
        if file.named_threads.insert(thread) {
            let event = json!({"ph": "M", "name": "thread_name", "pid": process, "tid": thread, "args": {"name": thread::name()}});
            text += &format!(",\n{event}");
        }
        // A full disk costs the trace, not the host.
        file.write(text).ok();
    }
}

fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1000.0
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Perfetto {
    fn on_new_span(&self, attributes: &Attributes, id: &Id, context: Context<S>) {
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(JsonFields::of(|fields| attributes.record(fields)));
        }
    }

    fn on_record(&self, id: &Id, values: &Record, context: Context<S>) {
        if let Some(span) = context.span(id)
            && let Some(fields) = span.extensions_mut().get_mut::<JsonFields>()
        {
            values.record(fields);
        }
    }

    fn on_enter(&self, id: &Id, context: Context<S>) {
        if let Some(span) = context.span(id) {
            span.extensions_mut().replace(Entered(clock::now()));
        }
    }

    fn on_exit(&self, id: &Id, context: Context<S>) {
        let now = clock::now();
        let Some(span) = context.span(id) else { return };
        let extensions = span.extensions();
        let (Some(&Entered(start)), Some(JsonFields(args))) = (extensions.get(), extensions.get()) else {
            return;
        };
        // A span's own name is a constant, so the compiler's phases carry theirs in a field.
        let phase = args.get("name").and_then(Value::as_str).filter(|_| span.name() == "phase");
        let name = phase.unwrap_or(span.name());
        let category = span.metadata().target();
        let (start, duration) = (microseconds(start), microseconds(now.saturating_sub(start)));
        self.write(
            json!({"ph": "X", "name": name, "cat": category, "ts": start, "dur": duration, "args": args}),
        );
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        let JsonFields(mut args) = JsonFields::of(|fields| event.record(fields));
        let name = args.remove("message").unwrap_or("event".into());
        let category = event.metadata().target();
        self.write(json!({"ph": "i", "s": "t", "name": name, "cat": category, "ts": microseconds(clock::now()), "args": args}));
    }
}
