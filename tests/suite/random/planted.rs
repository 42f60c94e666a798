//! Plants one bad access in a random kernel, and says what its report must be.
//!
//! It may go between any two statements, however deep in the control flow. An unchecked run first finds out which
//! work-items come there, and one of them then makes the access.

use cruller::{Cause, Context, Fault};
use fastrand::Rng;

use super::kernel::Subject;
use super::kinds::{BARRIERS, Parameter};
use super::launch::{Argument, INPUT_BYTES};

/// Has a bit for each place that a work-item has come to.
const WITNESS: Parameter = ("global ulong *reached", Argument::Zeroed(8));
const MARK: &str = "// planted";
const VARIABLES: &str = "local uint planted_tile[20];\ntypedef struct { uint words[5]; } Planted;\n";

/// An array of words that a kernel has.
#[derive(Clone, Copy)]
struct Target {
    name: &'static str,
    space: &'static str,
    bytes: usize,
    is_writable: bool,
}

/// Each is a statement that touches so many words from `ARRAY + AT` on, and says whether it writes them. `ARRAY` lies
/// in `SPACE`.
const WAYS: &[(&str, i64, bool)] = &[
    ("v += ARRAY[AT];", 1, false),
    ("v += ARRAY[item == VICTIM ? AT : 0];", 1, false),
    ("v += vload4(0, ARRAY + AT).y;", 4, false),
    ("{ Planted copy = *(SPACE Planted *)(ARRAY + AT); v += copy.words[u % 5]; }", 5, false),
    ("{ SPACE uint *far = ARRAY - 100000; v += far[100000 + AT]; }", 1, false),
    (
        "{ SPACE uint *step = ARRAY + AT - 3 * rounds; for (uint n = 0; n < rounds; n++) step += 3; v += *step; }",
        1,
        false,
    ),
    (
        "{ SPACE uint *kept[3] = {ARRAY, ARRAY + 1, ARRAY + 2}; v += kept[u % 3][AT - (int)(u % 3)]; }",
        1,
        false,
    ),
    ("ARRAY[AT] = v;", 1, true),
    ("vstore4(quad, 0, ARRAY + AT);", 4, true),
    ("*(SPACE Planted *)(ARRAY + AT) = *(global Planted *)in;", 5, true),
    ("v += (uint)fract((float)u, (SPACE float *)ARRAY + AT);", 1, true),
    ("*(item == VICTIM ? ARRAY + AT : ARRAY) = u;", 1, true),
    ("v += atomic_add(ARRAY + AT, u);", 1, true),
];

/// A kernel with one bad access.
pub struct Planted {
    subject: Subject,
    line: u32,
    work_item: [u64; 3],
    cause: Cause,
}

impl Planted {
    /// `unchecked` runs the kernel that finds the place.
    pub fn new(seed: u64, unchecked: &Context) -> Self {
        let mut random = Rng::with_seed(!seed);
        let (original, (place, victim)) = (Subject::new(seed), find_place(seed, &mut random, unchecked));
        let launch = &original.launches[0];
        let target = choose_target(&mut random, &original);
        let suits = |&&(text, _, is_write): &&(&str, _, bool)| {
            (target.is_writable || !is_write) && (target.space != "private" || !text.contains("atomic"))
        };
        let &(template, words, is_write) = random.choice(Vec::from_iter(WAYS.iter().filter(suits))).unwrap();
        let end = target.bytes as i64 / 4;
        let far = random.i64(1..1 << 28);
        let at = random.choice([end, end - words + 1, end + 17, end + far, -1, -words, -far]).unwrap();

        // Only a read may be made by the others too.
        let guard = if template.contains("? AT : 0") { "" } else { "if (item == VICTIM) " };
        // The compiler sees the index, or else learns it only from the launch.
        let index = if random.bool() { format!("({at})") } else { format!("({at} + (int)(rounds >> 8))") };
        let statement = format!("{guard}{template} {MARK}\n")
            .replace("AT", &index)
            .replace("VICTIM", &victim.to_string())
            .replace("SPACE", target.space)
            .replace("ARRAY", &format!("(({} uint *){})", target.space, target.name));
        let subject = Subject::edited(seed, &[], |body| {
            format!("{VARIABLES}{}", insert(body, |line| (line == place).then(|| statement.clone())))
        });
        let [x, y] = [victim % launch.global[0], victim / launch.global[0]];
        let name = Some(target.name.into());
        let capacity = target.bytes as u64;
        Self {
            line: 1 + subject.source.lines().position(|line| line.ends_with(MARK)).unwrap() as u32,
            work_item: [x as u64, y as u64, 0],
            cause: Cause::OutOfBounds { is_write, name, offset: 4 * at, size: 4 * words as u64, capacity },
            subject,
        }
    }

    pub fn source(&self) -> &str {
        &self.subject.source
    }

    /// What is wrong with the report that `context` gives, if anything is.
    pub fn misreport(&self, context: &Context) -> Option<String> {
        let Err(error) = self.subject.first_launch(context) else {
            return Some(format!("line {} is not reported", self.line));
        };
        let is_right = |Fault { location, work_item, cause, .. }: &Fault| {
            let line = location.as_ref().map(|location| location.line);
            (line, work_item, cause) == (Some(self.line), &self.work_item, &self.cause)
        };
        let wanted = format!("line {}, work-item {:?}: {}", self.line, self.work_item, self.cause);
        (!error.fault().is_some_and(is_right)).then(|| format!("{error}, and not {wanted}"))
    }
}

fn choose_target(random: &mut Rng, subject: &Subject) -> Target {
    let target = |name, space, bytes, is_writable| Target { name, space, bytes, is_writable };
    let mut targets = vec![
        target("out", "global", 48 * subject.launches[0].items(), true),
        target("in", "global", INPUT_BYTES, false),
        target("bytes", "global", INPUT_BYTES, false),
        target("table", "constant", 32, false),
        target("array", "private", 48, true),
        target("planted_tile", "local", 80, true),
    ];
    targets.extend(subject.has(&BARRIERS).then(|| target("shared", "local", 512, true)));
    random.choice(targets).unwrap()
}

/// Puts what `text_for` gives before each line of a body that starts a statement.
fn insert(body: &str, mut text_for: impl FnMut(usize) -> Option<String>) -> String {
    let (mut edited, mut may_insert) = (String::new(), true);
    for (number, line) in body.split_inclusive('\n').enumerate() {
        edited.extend(may_insert.then(|| text_for(number)).flatten());
        edited += line;
        may_insert = line.trim_end().ends_with([';', '{', '}']);
    }
    edited
}

/// A line of the body, and a work-item that comes to it.
fn find_place(seed: u64, random: &mut Rng, unchecked: &Context) -> (usize, usize) {
    let mut places = Vec::new();
    let witness = Subject::edited(seed, &[WITNESS], |body| {
        insert(body, |line| {
            (places.len() < 64).then(|| {
                places.push(line);
                format!("reached[item] |= 1ul << {};\n", places.len() - 1)
            })
        })
    });
    let (_, reached) = witness.first_launch(unchecked).unwrap().pop().unwrap();
    let reached: Vec<u64> = bytemuck::pod_collect_to_vec(&unchecked.queue().read(&reached).unwrap());
    let visitors =
        |bit: usize| Vec::from_iter((0..reached.len()).filter(|&item| reached[item] >> bit & 1 == 1));
    let bit =
        random.choice(Vec::from_iter((0..places.len()).filter(|&bit| !visitors(bit).is_empty()))).unwrap();
    (places[bit], random.choice(visitors(bit)).unwrap())
}
