//! A frame loop that reloads its kernel when the file is saved, and never waits for the compiler.
//!
//! `cargo run --release --example engine_loop -- runtime/examples/wave.cl [FRAMES]`

use std::path::Path;
use std::time::{Duration, SystemTime};

use cruller::{Context, Kernel, PendingProgram, Settings, Source};

const POINTS: usize = 1 << 16;

/// The newest version of a kernel file that builds.
struct HotKernel<'a> {
    path: &'a Path,
    saved: Option<SystemTime>,
    pending: Option<PendingProgram>,
    kernel: Option<Kernel>,
}

impl HotKernel<'_> {
    fn update(&mut self, context: &Context) {
        // The file may be missing for a moment while an editor saves it.
        let saved = self.path.metadata().and_then(|file| file.modified()).ok();
        if saved != self.saved
            && let Ok(source) = Source::from_file(self.path)
        {
            self.saved = saved;
            self.pending = Some(context.build_in_background(source));
        }
        let Some(built) = self.pending.as_ref().and_then(PendingProgram::poll) else { return };
        self.pending = None;
        match built.and_then(|program| program.kernel("wave")) {
            Ok(kernel) => {
                println!("loaded {}", self.path.display());
                self.kernel = Some(kernel);
            }
            Err(error) => eprintln!("{error}\nthe old kernel stays"),
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let path = args.next().ok_or("usage: engine_loop KERNEL.cl [FRAMES]")?;
    let frames = args.next().map_or(Ok(u32::MAX), |frames| frames.parse())?;
    std::fs::metadata(&path).map_err(|error| format!("{path}: {error}"))?;

    let context = Context::open(Settings::from_env())?;
    let queue = context.queue();
    let heights = context.buffer::<f32>(POINTS)?;
    let mut wave = HotKernel { path: Path::new(&path), saved: None, pending: None, kernel: None };

    for frame in 0..frames {
        wave.update(&context);
        if let Some(kernel) = &wave.kernel {
            // SAFETY: `wave` writes one height for each work-item. Whoever edits it must keep to that.
            match unsafe { queue.launch(kernel, POINTS, &[&heights, &(frame as f32 / 60.0)]) } {
                Ok(_) if frame % 30 == 0 => {
                    let first = queue.read(&heights)?[0];
                    let tier = kernel.tier().map_or(0, |tier| tier as u8);
                    println!("frame {frame}: height {first:.3}, tier {tier}");
                }
                Ok(_) => queue.finish()?,
                Err(error) => eprintln!("{error}"),
            }
        }
        std::thread::sleep(Duration::from_millis(16));
    }
    Ok(())
}
