//! Simulates a galaxy in Cruller, draws each frame with wgpu from the same memory, and writes the last as a PNG.

mod drawing;
mod sharing;
mod vulkan;

use anyhow::Context as _;
use cruller::{Platform, Settings};

use crate::drawing::{HEIGHT, Painter, WIDTH};
use crate::sharing::SharedStars;
use crate::vulkan::Gpu;

const STARS: usize = 100_000;
const FRAMES: usize = 90;
const FRAME_SECONDS: f32 = 1.0 / 60.0;

fn main() -> anyhow::Result<()> {
    let path = std::env::args_os().nth(1).context("usage: particles OUTPUT.png")?;
    let gpu = Gpu::open()?;
    let mut stars = SharedStars::new(&gpu, &Platform::new(Settings::from_env()), STARS)?;
    println!("{} draws what {:?} simulates, {}", gpu.name, stars.queue.device(), stars.way());

    let program = stars.queue.context().build(include_str!("../galaxy.cl"))?;
    let (scatter, advance) = (program.kernel("scatter")?, program.kernel("advance")?);
    let painter = Painter::new(&gpu.device);
    for frame in 0..FRAMES {
        // SAFETY: each work-item touches its own star.
        stars.simulate(|queue, stars| unsafe {
            if frame == 0 {
                queue.launch(&scatter, STARS, &[stars])?;
            }
            queue.launch(&advance, STARS, &[stars, &FRAME_SECONDS])
        })?;
        stars.draw(|vertices| painter.draw(vertices, STARS as u32));
    }

    let mut encoder = png::Encoder::new(std::fs::File::create(&path)?, WIDTH, HEIGHT);
    encoder.set_color(png::ColorType::Rgba);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&painter.read_pixels(&gpu.queue)?)?;
    writer.finish()?;
    println!("wrote {}", path.display());
    Ok(())
}
