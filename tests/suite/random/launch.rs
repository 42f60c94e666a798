//! Launches a random kernel on guarded buffers, and takes every byte of them afterwards.

use cruller::{AsArg, Buffer, Context, Format, Image, ImageShape, Kernel, Local, Program, Result, WorkSize};
use fastrand::Rng;

use super::kernel::Subject;
use super::kinds::POINTERS;
use crate::support::{Case, Edge, data, guarded_buffer};

const MOST_ITEMS: usize = 256;
/// The texels of an image that is read. One that is written has a texel for each work-item.
const PICTURE: [usize; 2] = [37, 5];

/// What a kernel's parameter is given.
#[derive(Clone, Copy)]
pub enum Argument {
    /// 16 KiB of random bytes, which are only read.
    Input,
    /// So many random bytes for each work-item.
    Random(usize),
    /// So many zero bytes for each work-item.
    Zeroed(usize),
    Picture(Format),
    Canvas(Format),
    Local(usize),
    Salt,
    Rounds,
}

pub const INPUT_BYTES: usize = 16 << 10;

#[derive(Clone, Debug)]
pub struct RandomLaunch {
    pub global: [usize; 2],
    pub local: [usize; 2],
    pub offset: [usize; 2],
    pub salt: i32,
    /// From 1 to 4.
    pub rounds: i32,
    /// Whether all inputs are one buffer.
    pub aliases: bool,
    pub edge: Edge,
}

impl RandomLaunch {
    /// At most 128 by 2 work-items, in groups of one of `widths`.
    pub fn new(random: &mut Rng, widths: &[usize]) -> Self {
        let local = [*random.choice(widths).unwrap(), random.usize(1..3)];
        let groups = random.usize(1..=(MOST_ITEMS / 2 / local[0]).min(6));
        let (salt, rounds) = (random.i32(..), random.i32(1..5));
        let edge = if random.u8(..4) == 0 { Edge::Start } else { Edge::End };
        Self { global: [local[0] * groups, 2], local, offset: [0; 2], salt, rounds, aliases: false, edge }
    }

    /// A launch that breaks some of the guards of this one.
    pub fn varied(&self, random: &mut Rng, widths: &[usize]) -> Self {
        let other = Self::new(random, widths);
        let same_range = Self { global: self.global, local: self.local, ..other };
        match random.u8(..4) {
            0 => Self { aliases: true, ..same_range },
            1 => Self { offset: [random.usize(1..100), random.usize(..3)], ..same_range },
            2 => other,
            _ => same_range,
        }
    }

    pub fn items(&self) -> usize {
        self.global[0] * self.global[1]
    }

    /// An argument as the first comments of a kernel file give it.
    pub fn spell(&self, argument: Argument) -> String {
        match argument {
            Argument::Input => format!("in:u8:{INPUT_BYTES}"),
            Argument::Random(each) | Argument::Zeroed(each) => format!("out:u8:{}", each * self.items()),
            Argument::Picture(_) => format!("image:{}x{}", PICTURE[0], PICTURE[1]),
            Argument::Canvas(_) => format!("image:{}x{}", self.global[0], self.global[1]),
            Argument::Local(bytes) => format!("local:{bytes}"),
            Argument::Salt => format!("i32:{}", self.salt),
            Argument::Rounds => format!("i32:{}", self.rounds),
        }
    }
}

/// All rivals share one front end, and could share its errors. So the reference is built with `REFERENCE` defined,
/// and a kernel then spells out what the others leave to the compiler.
#[derive(Clone, Copy)]
pub enum Role {
    Reference,
    Rival,
    /// A rival that is built with `-g`.
    Debugged,
}

/// A buffer after a launch.
pub struct Contents {
    launch: usize,
    name: String,
    pub bytes: Vec<u8>,
}

pub fn first_difference(got: &[Contents], expected: &[Contents]) -> Option<String> {
    got.iter().zip(expected).find_map(|(Contents { launch, name, bytes }, expected)| {
        let mut differing = (0..bytes.len()).filter(|&at| bytes[at] != expected.bytes[at]);
        let at = differing.next()?;
        let word = at & !3..bytes.len().min((at | 3) + 1);
        Some(format!(
            "launch {launch} leaves byte {at} of `{name}` wrong, and {} more. Its word is {:02x?}, not {:02x?}",
            differing.count(),
            &bytes[word.clone()],
            &expected.bytes[word],
        ))
    })
}

impl Subject {
    /// Gives every buffer and image after each launch.
    pub fn run(&self, context: &Context, role: Role) -> Vec<Contents> {
        let source = match role {
            Role::Reference => format!("#define REFERENCE\n{}", self.source),
            Role::Rival => self.source.clone(),
            Role::Debugged => format!("// options: -g\n{}", self.source),
        };
        let program = context.build(Case::with_options(&source)).unwrap_or_else(|error| panic!("{error}"));
        let kernel = program.kernel(&self.name).unwrap();
        let mut contents = Vec::new();
        for (launch, number) in self.launches.iter().zip(1..) {
            for (name, buffer) in self.launch(context, &program, &kernel, launch).unwrap() {
                let bytes = context.queue().read(&buffer).unwrap();
                contents.push(Contents { launch: number, name: name.into(), bytes });
            }
        }
        contents
    }

    pub fn first_launch(&self, context: &Context) -> Result<Buffers<'_>> {
        let program = context.build(Case::with_options(&self.source))?;
        self.launch(context, &program, &program.kernel(&self.name)?, &self.launches[0])
    }

    fn launch(
        &self,
        context: &Context,
        program: &Program,
        kernel: &Kernel,
        launch: &RandomLaunch,
    ) -> Result<Buffers<'_>> {
        let (arguments, buffers) = self.arguments(context, launch);
        let run = |kernel: &Kernel, size: WorkSize, arguments: &[&dyn AsArg]| {
            // SAFETY: the generator keeps each kernel within buffers of these sizes, or else it is checked.
            unsafe { context.queue().launch(kernel, size, arguments) }?.wait()
        };
        let relocator = self.has(&POINTERS).then(|| program.kernel("relocate").unwrap());
        let relocate = |attaches: i32| {
            let named = |name| &buffers.iter().find(|(each, _)| *each == name).unwrap().1;
            if let Some(kernel) = &relocator {
                run(kernel, launch.items().into(), &[named("links"), named("out"), &attaches]).unwrap();
            }
        };
        let size = WorkSize::new(&launch.global).local(launch.local).offset(launch.offset);
        relocate(1);
        run(kernel, size, &arguments.iter().map(Box::as_ref).collect::<Vec<_>>())?;
        relocate(0);
        Ok(buffers)
    }

    /// Fresh arguments, and the buffers behind them.
    fn arguments(&self, context: &Context, launch: &RandomLaunch) -> (Vec<Box<dyn AsArg>>, Buffers<'_>) {
        let mut arguments = Vec::<Box<dyn AsArg>>::new();
        let mut buffers = Buffers::new();
        let mut input = None;
        for (&(declaration, argument), place) in self.parameters.iter().zip(1..) {
            let mut buffer = |bytes: Vec<u8>| {
                let buffer = guarded_buffer(context, &bytes, launch.edge);
                buffers.push((declaration.rsplit([' ', '*']).next().unwrap(), buffer.clone()));
                buffer
            };
            let random = |bytes| data(bytes, false, place);
            let mut image = |[width, height]: [usize; 2], format: Format| {
                let texels = buffer(random(width * height * format.texel_size()));
                Box::new(Image::over(&texels, ImageShape::d2(width, height), format, [0; 2]).unwrap())
            };
            arguments.push(match argument {
                Argument::Input if launch.aliases => {
                    Box::new(input.get_or_insert_with(|| buffer(random(INPUT_BYTES))).clone())
                }
                Argument::Input => Box::new(buffer(random(INPUT_BYTES))),
                Argument::Random(each) => Box::new(buffer(random(each * launch.items()))),
                Argument::Zeroed(each) => Box::new(buffer(vec![0; each * launch.items()])),
                Argument::Picture(format) => image(PICTURE, format),
                Argument::Canvas(format) => image(launch.global, format),
                Argument::Local(bytes) => Box::new(Local(bytes)),
                Argument::Salt => Box::new(launch.salt),
                Argument::Rounds => Box::new(launch.rounds),
            });
        }
        (arguments, buffers)
    }
}

/// Buffers, by the names of their parameters.
type Buffers<'a> = Vec<(&'a str, Buffer<u8>)>;
