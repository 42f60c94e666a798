//! A frame loop of three kernels, which shows the tiers at work and writes its last frame as a PNG.

use std::error::Error;
use std::time::{Duration, Instant};

use cruller::settings::ByteSize;
use cruller::{Context, Settings, Tier};

const WIDTH: usize = 640;
const HEIGHT: usize = 360;
const HOT_FRAMES: usize = 60;
const TIME_LIMIT: Duration = Duration::from_secs(10);

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: demo OUTPUT.png")?;
    let started = Instant::now();
    // With a disk cache, every run but the first would start in tier 2, and have nothing to show.
    let context = Context::open(Settings::from_env().cache_size(ByteSize(0)))?;
    let queue = context.queue();
    let program = context.build(include_str!("frame.cl"))?;
    let march = program.kernel("march")?;
    let glow = program.kernel("glow")?;
    let tonemap = program.kernel("tonemap")?;
    let light = context.buffer::<[f32; 4]>(WIDTH * HEIGHT)?;
    let halo = context.buffer::<f32>(WIDTH * HEIGHT)?;
    let pixels = context.buffer::<[u8; 4]>(WIDTH * HEIGHT)?;
    println!("{WIDTH} x {HEIGHT} on {}", context.devices()[0].info().name);

    let mut waiting = vec![&march, &glow, &tonemap];
    let mut before = Vec::new();
    let mut after = Vec::new();
    for frame in 0.. {
        let frame_started = Instant::now();
        let kernels_waiting = waiting.len();
        // SAFETY: each buffer has an element for each pixel, and the kernels keep within the picture.
        unsafe {
            queue.launch(&march, [WIDTH, HEIGHT], &[&light, &(frame as f32 / 60.0)])?;
            queue.launch(&glow, [WIDTH, HEIGHT], &[&halo, &light, &2i32])?;
            queue.launch(&tonemap, WIDTH * HEIGHT, &[&pixels, &light, &halo])?.wait()?;
        }
        match kernels_waiting {
            _ if frame == 0 => println!("first frame after {:.1?}, compiling included", started.elapsed()),
            3 => before.push(frame_started.elapsed()),
            0 => after.push(frame_started.elapsed()),
            _ => {}
        }
        for kernel in waiting.extract_if(.., |kernel| kernel.tier() == Some(Tier::Two)) {
            println!("{} promoted by frame {frame}, after {:.0?}", kernel.info().name, started.elapsed());
        }
        if after.len() == HOT_FRAMES || started.elapsed() > TIME_LIMIT {
            break;
        }
    }
    for (when, mut frames) in [("before any promotion", before), ("after all promotions", after)] {
        frames.sort();
        match frames.get(frames.len() / 2) {
            Some(median) => println!("frame time {when}: {median:.2?} (median of {})", frames.len()),
            None => println!("frame time {when}: no such frame"),
        }
    }

    let mut encoder = png::Encoder::new(std::fs::File::create(&path)?, WIDTH as u32, HEIGHT as u32);
    encoder.set_color(png::ColorType::Rgba);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(queue.read(&pixels)?.as_flattened())?;
    writer.finish()?;
    println!("wrote {}", path.display());
    Ok(())
}
