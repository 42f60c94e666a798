//! A damaged module gets an error that names the cause, or compiles, and the host lives.

use cruller::Spirv;
use cruller::settings::{DeviceChoice, TierPolicy};
use fastrand::Rng;
use rayon::iter::{IntoParallelIterator, ParallelIterator};

use super::{clang, try_clang};
use crate::support::{Case, open, seeds, settings};

const OP_CAPABILITY: u32 = 17;
const OP_MEMORY_MODEL: u32 = 14;
const OP_TYPE_INT: u32 = 21;
const OP_STORE: u32 = 62;
const OP_I_ADD: u32 = 128;
const OP_RETURN: u32 = 253;

/// The header, and then each instruction.
type Pieces = Vec<Vec<u32>>;

fn pieces(bytes: &[u8]) -> Pieces {
    let words: Vec<u32> = bytemuck::pod_collect_to_vec(bytes);
    let mut pieces = vec![words[..5].to_vec()];
    let mut rest = &words[5..];
    while let Some(first) = rest.first() {
        pieces.push(rest.split_off(..(first >> 16) as usize).unwrap().to_vec());
    }
    pieces
}

fn joined(pieces: &Pieces) -> Vec<u8> {
    bytemuck::pod_collect_to_vec(&pieces.concat())
}

#[test]
fn each_kind_of_damage_is_named() {
    fn first(pieces: &mut Pieces, opcode: u32) -> &mut Vec<u32> {
        pieces[1..].iter_mut().find(|words| words[0] & 0xffff == opcode).unwrap()
    }
    type Damage = fn(&mut Pieces);
    let damages: [(&str, Damage); 14] = [
        ("magic number", |all| all[0][0] = 0),
        ("SPIR-V 1.6", |all| all[0][1] = 0x1_0600),
        ("is out of bounds", |all| all[0][3] = 2),
        ("claims 0 words", |all| all[1][0] &= 0xffff),
        ("unknown opcode 65535", |all| all[1][0] |= 0xffff),
        ("no device has pipes", |all| first(all, OP_CAPABILITY)[1] = 17),
        ("no device has device-side enqueue", |all| first(all, OP_CAPABILITY)[1] = 19),
        ("no capability Shader", |all| first(all, OP_CAPABILITY)[1] = 1),
        ("Physical32", |all| first(all, OP_MEMORY_MODEL)[1] = 1),
        ("no integers of 7 bits", |all| first(all, OP_TYPE_INT)[2] = 7),
        ("= OpIAdd at word", |all| first(all, OP_I_ADD)[3] = first(all, OP_STORE)[1]),
        ("is defined twice", |all| first(all, OP_I_ADD)[2] = first(all, OP_TYPE_INT)[1]),
        ("neither branches nor returns", |all| first(all, OP_RETURN).clear()),
        ("the function has no end", |all| _ = all.pop()),
    ];
    let context = open(settings(TierPolicy::One));
    let sound = clang("kernel void k(global int *p) { *p += 3; }");
    for (reason, damage) in damages {
        let mut pieces = pieces(sound.bytes());
        damage(&mut pieces);
        let error = Spirv::new(joined(&pieces)).and_then(|module| context.build_spirv(&module)).err();
        assert!(
            error.as_ref().is_some_and(|error| error.to_string().contains(reason)),
            "{reason}: {error:?}"
        );
    }
}

#[test]
fn a_module_may_have_either_byte_order() {
    let mut bytes = clang("kernel void k() {}").bytes().to_vec();
    bytes.chunks_mut(4).for_each(<[u8]>::reverse);
    let program = open(settings(TierPolicy::One)).build_spirv(&Spirv::new(bytes).unwrap()).unwrap();
    assert_eq!(program.kernels()[0].name, "k");
}

/// Most changes keep the framing and use ids that exist, so that they get past the first checks.
fn mutate(pieces: &mut Pieces, random: &mut Rng) {
    let bound = pieces[0][3];
    let [at, other] = [(); 2].map(|()| random.usize(1..pieces.len()));
    let word = random.usize(..pieces[at].len());
    let same_opcode: Vec<_> = (1..pieces.len()).filter(|&each| pieces[each][0] == pieces[at][0]).collect();
    match random.u8(..12) {
        0 => _ = pieces.remove(at),
        1 => pieces.swap(at, other),
        2 => pieces[at][word] ^= 1 << random.u8(..32),
        3 => pieces[at][0] = pieces[at][0] & !0xffff | random.u32(..404),
        4 => pieces[at][0] = pieces[at][0] & !0xffff | pieces[other][0] & 0xffff,
        5 if pieces[at].len() > 1 => {
            pieces[at].pop();
            pieces[at][0] = pieces[at][0].wrapping_sub(1 << 16);
        }
        _ if word == 0 => pieces[at][0] ^= 1 << random.u8(..3),
        6 => pieces[at][word] = random.choice([0, 1, 2, 3, 16, 64, 1 << 16, 1 << 31, u32::MAX]).unwrap(),
        7 => pieces[at][word] = random.u32(..bound),
        8 => pieces[at][word] = pieces[at][word].wrapping_add_signed(random.i32(-3..=3)),
        _ => pieces[at][word] = pieces[random.choice(same_opcode).unwrap()].get(word).copied().unwrap_or(0),
    }
}

/// `SEEDS=0..10000` tries more, and `KEEP=FOLDER` writes the modules that fail there.
#[test]
fn a_mutated_module_compiles_or_says_why_not() {
    let cases: Vec<_> = ["tests/kernels", "benches/kernels"].into_iter().flat_map(Case::all_in).collect();
    let modules: Vec<_> =
        cases.into_par_iter().filter_map(|case| try_clang(&case.source, "-O2").ok()).collect();
    let devices = [DeviceChoice::Cpu, DeviceChoice::Cpu, DeviceChoice::GenSimulator, DeviceChoice::NvidiaPtx];
    let contexts = devices.map(|device| open(settings(TierPolicy::One).devices([device])));
    let builds = |seed| {
        let mut random = Rng::with_seed(seed);
        let mut pieces = pieces(random.choice(&modules).unwrap());
        let device = random.usize(..devices.len());
        (0..random.usize(1..3)).for_each(|_| mutate(&mut pieces, &mut random));
        let failure = |error: cruller::Error| {
            if let Some(folder) = std::env::var_os("KEEP") {
                std::fs::write(std::path::Path::new(&folder).join(format!("{seed}.spv")), joined(&pieces))
                    .unwrap();
            }
            format!("seed {seed} on {:?}: {error}", devices[device])
        };
        match Spirv::new(joined(&pieces)).and_then(|module| contexts[device].build_spirv(&module)) {
            Ok(program) => program.modules()[0].prepare().map(|()| true).map_err(failure),
            Err(error) if error.to_string().contains("internal") => Err(failure(error)),
            Err(_) => Ok(false),
        }
    };
    let outcomes: Vec<_> = seeds(500).into_par_iter().map(builds).collect();
    let built = outcomes.iter().filter(|&outcome| *outcome == Ok(true)).count();
    let failures: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.clone().err()).collect();
    println!("{built} of {} modules built", outcomes.len());
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(built >= outcomes.len() / 20);
}
