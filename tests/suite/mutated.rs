//! Damaged input gets an error that says why, or works, and the host lives.

use std::sync::LazyLock;

use cruller::settings::{DeviceChoice, TierPolicy};
use cruller::{ErrorKind, Recording, Source};
use fastrand::Rng;
use rayon::iter::{IntoParallelIterator, ParallelIterator};

use crate::random::keep;
use crate::support::{Case, open, seeds, settings};

/// Each kernel file as words, numbers, and single other characters, without its comments.
static FILES: LazyLock<Vec<Vec<String>>> = LazyLock::new(|| {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.".contains(byte);
    let tokens = |case: Case| {
        let code: String = case.source.split_inclusive('\n').filter(|line| !line.starts_with("//")).collect();
        let tokens = code.as_bytes().chunk_by(|a, b| is_word(a) && is_word(b) || a == b && *a == b' ');
        tokens.map(|token| String::from_utf8_lossy(token).into_owned()).collect()
    };
    ["tests/kernels", "benches/kernels", "gen/kernels"]
        .into_iter()
        .flat_map(Case::all_in)
        .map(tokens)
        .collect()
});

/// Words that may stand for each other. Such changes often build, and so reach the back ends.
const ALIKE: &[&str] = &[
    "bool char uchar short int uint long ulong float double half size_t float3 float4 int16 uchar4 short8 double2",
    "global local constant private const volatile static",
    "0 1 2 3 -1 7 31 64 255 65536 2147483647 4294967296 0.0f 1e38f 1e-45f NAN INFINITY",
    "+ - * / % & | ^ < > << >> && || == ,",
    "if while switch",
    "break continue return",
    "get_global_id get_local_id get_group_id get_local_size get_num_groups get_global_offset",
    "min max abs_diff rotate mul_hi add_sat pow fmod atan2 dot step atomic_add atomic_xchg printf",
];

fn mutated_source(random: &mut Rng) -> Vec<u8> {
    let mut tokens: Vec<_> =
        FILES[random.usize(..FILES.len())].iter().map(|token| token.as_bytes().to_vec()).collect();
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..tokens.len());
        let other = &FILES[random.usize(..FILES.len())];
        let alike =
            |token: &[u8]| ALIKE.iter().find(|words| words.split(' ').any(|word| word.as_bytes() == token));
        match random.u8(..12) {
            0 => tokens[at].clear(),
            1 => tokens[at] = vec![random.u8(..)],
            2 => {
                tokens[at] = other[random.usize(..other.len())..]
                    .iter()
                    .take(random.usize(1..30))
                    .flat_map(|token| token.bytes())
                    .collect()
            }
            3 => tokens[at] = tokens[random.usize(..tokens.len())].repeat(1 << random.u8(..12)),
            _ => {
                if let Some((token, words)) =
                    tokens[at..].iter_mut().find_map(|token| alike(token).map(|words| (token, words)))
                {
                    *token = random.choice(words.split(' ').collect::<Vec<_>>()).unwrap().into();
                }
            }
        }
    }
    tokens.concat()
}

/// `SEEDS=0..10000` tries more, and `KEEP=FOLDER` writes each source there first.
#[test]
fn a_source_compiles_at_both_tiers_or_says_why_not() {
    let builds = |seed| {
        let mut random = Rng::with_seed(seed);
        let device = random.choice([
            DeviceChoice::Cpu,
            DeviceChoice::Cpu,
            DeviceChoice::GenSimulator,
            DeviceChoice::NvidiaPtx,
        ]);
        let text = mutated_source(&mut random);
        let context = open(settings(TierPolicy::One).devices([device.unwrap()]));
        keep(&format!("mutated_{seed}"), &text);
        let shown = format!("seed {seed} on {device:?}:\n{}", String::from_utf8_lossy(&text));
        match context.build(Source::new(text)) {
            Ok(program) => {
                let module = &program.modules()[0];
                module
                    .prepare()
                    .and_then(|()| module.binary())
                    .unwrap_or_else(|error| panic!("{error}: {shown}"));
                true
            }
            Err(error) => {
                let log = error.to_string();
                assert!(log.contains("error: ") && !log.contains("internal"), "{log}: {shown}");
                false
            }
        }
    };
    let seeds = seeds(600);
    let tried = seeds.end - seeds.start;
    let built = seeds.into_par_iter().filter(|&seed| builds(seed)).count();
    println!("{built} of {tried} sources built");
    assert!(built as u64 >= tried / 10);
}

#[test]
fn options_are_taken_or_refused_by_name() {
    const PIECES: &str = "-D|-U|-I| | |\"|'|\\|=|(|)|A|x,y|...|\n|#|/*|é|-w|-Werror|-cl-std=CL3.0|-cl-std=|-cl-fast-relaxed-math|-Xclang|@file";
    let context = open(settings(TierPolicy::One));
    let mut random = Rng::with_seed(3);
    let pieces: Vec<_> = PIECES.split('|').collect();
    for _ in 0..3000 {
        let options: String = (0..random.usize(1..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        match context.build(Source::new("kernel void k() {}").options(options.as_str())) {
            // No option may smuggle in code, or comment out the source.
            Ok(program) => assert_eq!(program.kernels().len(), 1, "{options:?}"),
            Err(error) => {
                assert!(matches!(error.kind(), ErrorKind::Options | ErrorKind::Build), "{options:?}: {error}")
            }
        }
    }
}

/// One byte changed, and the checksum made to match, so that the parser behind it is reached.
fn resealed(random: &mut Rng, file: &[u8]) -> Vec<u8> {
    let mut file = file.to_vec();
    let size = u32::from_le_bytes(file[12..16].try_into().unwrap()) as usize;
    let (header, payload) = file[..20 + size].split_at_mut(20);
    payload[random.usize(..size)] = random.choice([0, 1, 0x7f, 0xff, random.clone().u8(..)]).unwrap();
    header[16..].copy_from_slice(&crc32fast::hash(payload).to_le_bytes());
    file
}

#[test]
fn damage_behind_a_right_checksum_is_an_error_or_harmless() {
    let mut random = Rng::with_seed(4);
    for device in [DeviceChoice::Cpu, DeviceChoice::GenSimulator, DeviceChoice::NvidiaPtx] {
        let context = open(settings(TierPolicy::One).devices([device]));
        let program =
            context.build("kernel void k(global int *p, local int *q) { printf(\"%d\", *p + *q); }").unwrap();
        let binary = program.modules()[0].binary().unwrap();
        let errors: Vec<_> =
            (0..3000).filter_map(|_| context.load(&resealed(&mut random, binary)).err()).collect();
        assert!(!errors.is_empty() && errors.iter().all(|error| error.kind() == ErrorKind::Binary));
    }
    let recording = include_bytes!("../stored/wave-0.1.0.recording");
    let errors: Vec<_> =
        (0..10_000).filter_map(|_| Recording::parse(&resealed(&mut random, recording)).err()).collect();
    assert!(!errors.is_empty() && errors.iter().all(|error| error.kind() == ErrorKind::Binary));
}
