//! Random kernels that always end, stay in their buffers, and have no race.
//!
//! Every kernel has the same variables, and folds them into its output at the end. A few [kinds](super::kinds) each
//! add parameters, variables and rules to that.

use fastrand::Rng;

use super::control::Writer;
use super::expression::RULES;
use super::grammar::Grammar;
use super::kinds::{self, CALLS, Kind, MASKS, MEETINGS, NARROWING, POINTERS, Parameter, Scaffolding};
use super::launch::{Argument, RandomLaunch};

const DEFINITIONS: &str = "#pragma OPENCL FP_CONTRACT OFF
#define MEMBER (get_local_id(1) * get_local_size(0) + get_local_id(0))
#define MEMBERS (get_local_size(0) * get_local_size(1))
typedef struct { uchar tag; ushort parts[3]; ulong wide; } Record;
constant uint table[8] = {3, 1, 4, 1, 5, 9, 2, 6};
uint mixed(uint x) { return x * 2654435761u ^ x >> 15; }
";

/// `out` has eight words of each work-item's own, and then four planes with a word for each.
const PARAMETERS: [Parameter; 5] = [
    ("global uint *RESTRICT out", Argument::Random(48)),
    ("global const uint *in", Argument::Input),
    ("global const uchar *bytes", Argument::Input),
    ("uint salt", Argument::Salt),
    ("uint rounds", Argument::Rounds),
];

const PROLOGUE: &str = "\
int x = get_global_id(0), y = get_global_id(1), items = get_global_size(0) * get_global_size(1);
int item = (y - get_global_offset(1)) * get_global_size(0) + (x - get_global_offset(0));
uint u = in[item], v = salt ^ x, turn = 0, array[12] = {1, 2, 3}, fuel = 40;
char c = u; uchar uc = u >> 8; short s = v; ushort us = y; int i = -x; long l = (int)u; ulong ul = (ulong)u << 20;
uint4 quad = (uint4)(u, v, 3, x); uchar4 bytes4 = as_uchar4(u); ushort2 pair = as_ushort2(v);
Record record = {7, {1, 2, 3}, u};
global uint *own = out + 8 * item, *planes = out + 8 * items;
";

const EPILOGUE: &str = "\
for (int k = 0; k < 12; k++) u = mixed(u) + array[k];
own[7] = mixed(u) ^ v ^ c ^ uc << 8 ^ (uint)s * 3 ^ us * 5u ^ (uint)i * 7 ^ (uint)(l >> 9) ^ (uint)(ul >> 30) ^ (uint)ul ^ turn;
planes[3 * items + item] = quad.x + quad.y * 3 + quad.z * 5 + quad.w * 7 + as_uint(bytes4) + as_uint(pair) * 9 +
    record.tag + record.parts[0] + record.parts[1] * 3 + record.parts[2] * 5 + (uint)record.wide;
";

/// A kernel, and how it is launched.
pub struct Subject {
    pub seed: u64,
    pub name: String,
    pub source: String,
    pub parameters: Vec<Parameter>,
    pub launches: Vec<RandomLaunch>,
    kinds: Vec<&'static Kind>,
}

impl Subject {
    pub fn new(seed: u64) -> Self {
        Self::edited(seed, &[], str::to_owned)
    }

    /// The same kernel with `more` parameters, and with what `edit` makes of its random statements.
    pub fn edited(seed: u64, more: &[Parameter], edit: impl FnOnce(&str) -> String) -> Self {
        let mut random = Rng::with_seed(seed);
        let kinds = kinds::choose(seed, &mut random);
        let launches = launches(&mut random, &kinds);
        let settings: Vec<_> = kinds.iter().map(|kind| (kind.scaffolding)(&mut random)).collect();
        let added = settings.iter().flat_map(|scaffolding| &scaffolding.parameters);
        let parameters: Vec<_> = PARAMETERS.iter().chain(added).chain(more).copied().collect();
        // A pointer that an earlier launch left would break the promise.
        let restrict = if random.bool() && !kinds.contains(&&POINTERS) { "restrict" } else { "" };

        let rules = RULES.iter().chain(kinds.iter().flat_map(|kind| kind.rules));
        let mut grammar = Grammar::new(random, rules.copied());
        let body = edit(&Writer::new(&mut grammar, &kinds).body());
        let mut gather = |part: fn(&Scaffolding) -> &str| -> String {
            settings.iter().map(|scaffolding| grammar.expand(part(scaffolding))).collect()
        };
        let definitions = gather(|it| &it.definitions);
        let variables = gather(|it| it.variables);
        let results = gather(|it| it.results);
        let other_kernels = gather(|it| it.other_kernels);
        let ending = gather(|it| it.ending);

        let name = format!("random_{seed}");
        let header = header(&launches, &parameters);
        let list = parameters.iter().map(|(declaration, _)| *declaration).collect::<Vec<_>>().join(", ");
        let body = format!("{PROLOGUE}{variables}\n{body}\nend:\n{results}{EPILOGUE}{ending}");
        let kernel = match kinds.contains(&&CALLS) && grammar.random.bool() {
            // Only a kernel may declare `local` variables.
            true => format!(
                "CALLED kernel void inner({list});\nkernel void {name}({list}) {{ inner({}); }}\n\
                 kernel void inner({list}) {{\n{body}}}\n",
                names(&parameters)
            ),
            false => format!("kernel void {name}({list}) {{\n{body}}}\n"),
        };
        let source =
            format!("{header}#define RESTRICT {restrict}\n{DEFINITIONS}{definitions}{kernel}{other_kernels}");
        Self { seed, name, source, parameters, launches, kinds }
    }

    pub fn has(&self, kind: &Kind) -> bool {
        self.kinds.contains(&kind)
    }

    /// As `KINDS` takes them.
    pub fn kind_names(&self) -> String {
        self.kinds.iter().map(|kind| kind.name).collect::<Vec<_>>().join(",")
    }
}

fn names(parameters: &[Parameter]) -> String {
    let names = parameters.iter().filter_map(|(declaration, _)| declaration.rsplit([' ', '*']).next());
    names.collect::<Vec<_>>().join(", ")
}

fn launches(random: &mut Rng, kinds: &[&Kind]) -> Vec<RandomLaunch> {
    let wants_masks = kinds.contains(&&MASKS) || kinds.contains(&&NARROWING);
    let widths: &[_] = if wants_masks { &[8, 16, 16, 32, 64] } else { &[1, 3, 8, 16, 16, 24, 32, 37, 64] };
    let first = RandomLaunch::new(random, widths);
    if kinds.contains(&&MEETINGS) {
        // Only as many groups as there are compute units are sure to run at once. A launch of one round is brief.
        let groups = std::thread::available_parallelism().unwrap().get().min(2);
        let width = first.local[0];
        let range = RandomLaunch { global: [groups * width, 2], local: [width, 2], ..first };
        return [1, 1, 3].map(|rounds| RandomLaunch { rounds, ..range }).into();
    }
    // A second launch compiles tier 2 again, which is most of what a seed costs.
    let second = (random.u8(..3) == 0).then(|| first.varied(random, widths));
    [first].into_iter().chain(second).collect()
}

/// The first launch as any kernel file gives it, and then all of them in full.
fn header(launches: &[RandomLaunch], parameters: &[Parameter]) -> String {
    let first @ RandomLaunch { global: [width, height], local: [local_width, local_height], .. } =
        &launches[0];
    let arguments: Vec<_> = parameters.iter().map(|&(_, argument)| first.spell(argument)).collect();
    let in_full: String = launches.iter().map(|launch| format!("// {launch:?}\n")).collect();
    format!(
        "// global: {width} {height}\n// local: {local_width} {local_height}\n// args: {}\n{in_full}",
        arguments.join(" ")
    )
}
