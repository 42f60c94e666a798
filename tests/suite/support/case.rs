//! A kernel file whose first comments say how to launch it, as in `benches/README.md`. The data are those
//! of `benches/clrun.c`, so any OpenCL runtime can run the same case.

use std::path::Path;

use cruller::{
    AsArg, Buffer, ChannelOrder, ChannelType, Context, Format, ImageShape, Kernel, Local, Program, Source,
    WorkSize,
};

use super::Programs;

#[derive(Clone, Debug)]
pub enum Parameter {
    Buffer {
        bytes: usize,
        floats: bool,
    },
    /// The same buffer as an earlier parameter.
    Alias(usize),
    Image(usize, usize),
    Local(usize),
    Int(i32),
    Float(f32),
}

#[derive(Clone, Debug)]
pub struct Case {
    pub name: String,
    pub source: String,
    pub global: Vec<usize>,
    pub local: Option<Vec<usize>>,
    pub offset: Option<Vec<usize>>,
    /// The first is the output.
    pub parameters: Vec<Parameter>,
}

/// A case's kernel, built.
pub struct BuiltCase {
    pub context: Context,
    pub kernel: Kernel,
}

fn number<T: std::str::FromStr>(word: &str) -> T {
    word.trim_end_matches('*').parse().unwrap_or_else(|_| panic!("{word:?} is no number"))
}

impl Case {
    /// Every case in a folder of the repository.
    pub fn all_in(folder: &str) -> Vec<Self> {
        let files = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder)).unwrap();
        let read = |path: &Path| {
            Self::parse(path.file_stem().unwrap().to_str().unwrap(), &std::fs::read_to_string(path).unwrap())
        };
        let mut cases: Vec<_> = files.map(|file| read(&file.unwrap().path())).collect();
        cases.sort_by(|a, b| a.name.cmp(&b.name));
        assert!(!cases.is_empty(), "{folder} is empty");
        cases
    }

    pub fn parse(name: &str, source: &str) -> Self {
        let sizes = |key| {
            Some(Self::words(source, key).map(number).collect::<Vec<_>>()).filter(|sizes| !sizes.is_empty())
        };
        let parameter = |word: &str| match word.split([':', 'x']).collect::<Vec<_>>()[..] {
            ["in" | "out", kind, count] => Parameter::Buffer {
                bytes: number::<usize>(count) * if kind == "u8" { 1 } else { 4 },
                floats: kind == "f32",
            },
            ["image", width, height] => Parameter::Image(number(width), number(height)),
            ["local", bytes] => Parameter::Local(number(bytes)),
            ["i32", value] => Parameter::Int(number(value)),
            ["f32" | "tick", value] => Parameter::Float(number(value)),
            _ => panic!("{name}: unknown argument {word:?}"),
        };
        Self {
            name: name.into(),
            source: source.into(),
            global: sizes("global").unwrap(),
            local: sizes("local"),
            offset: None,
            parameters: Self::words(source, "args").map(parameter).collect(),
        }
    }

    /// The words of every `// KEY:` comment.
    pub fn words<'a>(source: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
        source
            .lines()
            .filter_map(move |line| line.strip_prefix("// ")?.strip_prefix(key)?.strip_prefix(':'))
            .flat_map(str::split_whitespace)
    }

    /// The words of its `// options:` comments.
    pub fn options(source: &str) -> String {
        Self::words(source, "options").collect::<Vec<_>>().join(" ")
    }

    /// A source with the options that it names.
    pub fn with_options(source: &str) -> Source {
        Source::new(source).options(Self::options(source))
    }

    pub fn build(&self, context: &Context) -> BuiltCase {
        let program = context
            .program(Self::with_options(&self.source))
            .unwrap_or_else(|error| panic!("{}: {error}", self.name));
        BuiltCase::new(context, &program, &self.name)
    }

    pub fn run(&self, context: &Context) -> Vec<u32> {
        self.build(context).run(self)
    }
}

impl BuiltCase {
    pub fn new(context: &Context, program: &Program, kernel: &str) -> Self {
        Self { context: context.clone(), kernel: program.kernel(kernel).unwrap() }
    }

    /// Launches as `case` says, on fresh data, and gives the output's words.
    pub fn run(&self, case: &Case) -> Vec<u32> {
        self.try_run(case).unwrap_or_else(|error| panic!("{}: {error}", case.name))
    }

    pub fn try_run(&self, case: &Case) -> cruller::Result<Vec<u32>> {
        let (context, queue) = (&self.context, self.context.queue());
        let mut buffers: Vec<Option<Buffer<u8>>> = Vec::new();
        let mut arguments: Vec<Box<dyn AsArg>> = Vec::new();
        for (parameter, place) in case.parameters.iter().zip(1..) {
            buffers.push(match *parameter {
                Parameter::Buffer { bytes, floats } => {
                    Some(context.buffer_from(&data(bytes, floats, place)).unwrap())
                }
                Parameter::Alias(index) => buffers[index].clone(),
                _ => None,
            });
            arguments.push(match *parameter {
                Parameter::Buffer { .. } | Parameter::Alias(_) => {
                    Box::new(buffers.last().cloned().flatten().unwrap())
                }
                Parameter::Image(width, height) => {
                    let format = Format { order: ChannelOrder::Rgba, channel: ChannelType::Unorm8 };
                    let image = context.image(ImageShape::d2(width, height), format).unwrap();
                    queue.write_image(&image, &data(4 * width * height, false, place)).unwrap();
                    Box::new(image)
                }
                Parameter::Local(bytes) => Box::new(Local(bytes)),
                Parameter::Int(value) => Box::new(value),
                Parameter::Float(value) => Box::new(value),
            });
        }
        let size = WorkSize::new(&case.global);
        let size = case.local.iter().fold(size, WorkSize::local);
        let size = case.offset.iter().fold(size, WorkSize::offset);
        let arguments: Vec<_> = arguments.iter().map(Box::as_ref).collect();
        // SAFETY: each case's buffers are sized for its range, or its kernel is checked.
        unsafe { queue.launch(&self.kernel, size, &arguments) }?.wait()?;
        Ok(bytemuck::pod_collect_to_vec(&queue.read(buffers[0].as_ref().unwrap())?))
    }
}

/// Floats in [0, 1), or any bytes, for the parameter at `place`, which counts from 1.
pub fn data(bytes: usize, floats: bool, place: u32) -> Vec<u8> {
    let next = |&state: &u32| {
        let state = state ^ state << 13;
        let state = state ^ state >> 17;
        Some(state ^ state << 5)
    };
    let words = std::iter::successors(Some(2_463_534_242 + 7919 * place), next).skip(1);
    let words =
        words.map(|word| if floats { ((word >> 8) as f32 / (1 << 24) as f32).to_bits() } else { word });
    words.flat_map(u32::to_le_bytes).take(bytes).collect()
}
