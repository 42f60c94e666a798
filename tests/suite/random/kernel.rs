//! Random kernels that always end, stay in their buffers, have no race, and meet their barriers together.

use fastrand::Rng;

use super::expression::{INPUT_LENGTH, VARIABLES, condition, index, pick, uniform, word};

const MAX_ITEMS: usize = 256;

const PROLOGUE: &str = "
    int x = get_global_id(0), y = get_global_id(1), items = get_global_size(0) * get_global_size(1);
    int item = (y - get_global_offset(1)) * get_global_size(0) + (x - get_global_offset(0));
    uint u = in[item], v = salt ^ x, turn = 0, array[12] = {1, 2, 3}, fuel = 40;
    char c = u; uchar uc = u >> 8; short s = v; ushort us = y; int i = -x; long l = (int)u; ulong ul = (ulong)u << 20;
    uint4 quad = (uint4)(u, v, 3, x); uchar4 bytes4 = as_uchar4(u); ushort2 pair = as_ushort2(v);
    Record record = {7, {1, 2, 3}, u};
    global uint *own = out + 8 * item, *planes = out + 8 * items;
";

const EPILOGUE: &str = "
end:
    for (int k = 0; k < 12; k++) u = mixed(u) + array[k];
    own[7] = mixed(u) ^ v ^ c ^ uc << 8 ^ (uint)s * 3 ^ us * 5u ^ (uint)i * 7 ^ (uint)(l >> 9) ^ (uint)(ul >> 30) ^ (uint)ul ^ turn;
    planes[3 * items + item] = quad.x + quad.y * 3 + quad.z * 5 + quad.w * 7 + as_uint(bytes4) + as_uint(pair) * 9 +
        record.tag + record.parts[0] + record.parts[1] * 3 + record.parts[2] * 5 + (uint)record.wide;
}
";

/// Global and local sizes.
pub fn range(random: &mut Rng) -> ([usize; 2], [usize; 2]) {
    let local = [random.choice([1, 3, 8, 16, 16, 24, 32, 37, 64]).unwrap(), random.usize(1..3)];
    let groups = random.usize(1..=(MAX_ITEMS / 2 / local[0]).min(6));
    ([local[0] * groups, 2], local)
}

pub fn generate(random: &mut Rng, name: &str) -> String {
    let ([width, height], [local_width, local_height]) = range(random);
    let (salt, rounds, restrict) = (random.i32(..), random.i32(1..5), pick(random, &["", "restrict"]));
    let mut writer = Writer { uses_groups: random.bool(), labels: 0, budget: random.u32(4..22), random };
    let mut body = String::new();
    while writer.budget > 0 {
        body += &writer.together(0);
    }
    if !writer.uses_groups {
        body = body.replace("get_group_id(0)", "get_work_dim()");
    }
    let scratch = if writer.uses_groups { ", local uint *restrict shared" } else { "" };
    format!(
        "// global: {width} {height}
// local: {local_width} {local_height}
// args: out:i32:{} in:i32:{INPUT_LENGTH} in:u8:{} i32:{salt} i32:{rounds}{}
#pragma OPENCL FP_CONTRACT OFF
typedef struct {{ uchar tag; ushort parts[3]; ulong wide; }} Record;
constant uint table[8] = {{3, 1, 4, 1, 5, 9, 2, 6}};
uint mixed(uint x) {{ return x * 2654435761u ^ x >> 15; }}
kernel void {name}(global uint *{restrict} out, global const uint *in, global const uchar *bytes, uint salt, uint rounds{scratch}) {{\
{PROLOGUE}{body}{}{EPILOGUE}",
        12 * MAX_ITEMS,
        4 * INPUT_LENGTH,
        if writer.uses_groups { " local:512" } else { "" },
        writer.last_statement(),
    )
}

struct Writer<'a> {
    random: &'a mut Rng,
    uses_groups: bool,
    labels: u32,
    /// Statements still to write.
    budget: u32,
}

impl Writer<'_> {
    fn fresh(&mut self, stem: &str) -> String {
        self.labels += 1;
        format!("{stem}{}", self.labels)
    }

    /// A statement that the whole group reaches together, so that it may hold barriers.
    fn together(&mut self, depth: u32) -> String {
        let kind =
            if self.uses_groups && depth < 3 && self.budget > 0 { self.random.u8(..8) } else { u8::MAX };
        let (shared, value) = (uniform(self.random), word(self.random, 2));
        let mut inner = || self.together(depth + 1) + &self.together(depth + 1);
        match kind {
            0 => format!("if ({shared} & 1) {{\n{}}} else {{\n{}}}\n", inner(), inner()),
            1 => {
                let (body, count) = (inner(), self.fresh("n"));
                format!(
                    "for (uint {count} = {shared} % 4; {count} > 0; {count}--) {{\nturn += {count};\n{body}}}\n"
                )
            }
            2 | 3 => {
                self.budget -= 1;
                let (own, size) = (
                    "get_local_id(1) * get_local_size(0) + get_local_id(0)",
                    "(get_local_size(0) * get_local_size(1))",
                );
                let update = pick(
                    self.random,
                    &["", "barrier(CLK_LOCAL_MEM_FENCE);\natomic_add(shared + u % SIZE, v);\n"],
                )
                .replace("SIZE", size);
                let read = format!("v += shared[({own} + {}) % {size}];", self.random.u32(..9));
                format!(
                    "shared[{own}] = {value};\n{update}barrier(CLK_LOCAL_MEM_FENCE);\n{read}\nbarrier(CLK_LOCAL_MEM_FENCE);\n"
                )
            }
            _ => self.apart(0, &[]),
        }
    }

    /// No barrier follows this one, so work-items may leave.
    fn last_statement(&mut self) -> String {
        self.budget = 4;
        self.apart(0, &["goto end;".into(), "return;".into()])
    }

    fn several(&mut self, depth: u32, exits: &[String]) -> String {
        (0..self.random.u32(1..4)).map(|_| self.apart(depth + 1, exits)).collect()
    }

    /// A statement on which work-items may go their own ways. `exits` are the jumps that are open to it.
    fn apart(&mut self, depth: u32, exits: &[String]) -> String {
        self.budget = self.budget.saturating_sub(1);
        let kind = if depth < 4 && self.budget > 0 { self.random.u8(..16) } else { self.random.u8(7..16) };
        let test = condition(self.random, 1);
        let with = |more: &[&str]| {
            exits.iter().cloned().chain(more.iter().map(|exit| exit.to_string())).collect::<Vec<_>>()
        };
        match kind {
            0 => format!("if ({test}) {{\n{}}}\n", self.several(depth, exits)),
            1 => format!(
                "if ({test}) {{\n{}}} else {{\n{}}}\n",
                self.several(depth, exits),
                self.several(depth, exits)
            ),
            2 | 3 => {
                let bound = match self.random.u8(..3) {
                    0 => "3".into(),
                    1 => uniform(self.random),
                    _ => word(self.random, 1),
                };
                let (count, body) = (self.fresh("n"), self.several(depth, &with(&["break;", "continue;"])));
                format!(
                    "for (uint {count} = 0; {count} < {bound} % 5; {count}++) {{\nv += in[x + {count}];\n{body}}}\n"
                )
            }
            4 => {
                let (key, arms) =
                    (word(self.random, 1), [(); 3].map(|()| self.several(depth, &with(&["break;"]))));
                format!(
                    "switch ({key} % 5) {{\ncase 0: {}case 3: {}break;\ndefault: {}}}\n",
                    arms[0], arms[1], arms[2]
                )
            }
            5 => {
                let label = self.fresh("after");
                format!("{}{label}:;\n", self.several(depth, &with(&[&format!("goto {label};")])))
            }
            // A loop with two ways in.
            6 => {
                let (top, middle, again) =
                    (self.fresh("top"), self.fresh("middle"), condition(self.random, 1));
                let (first, second) = (self.several(depth, exits), self.several(depth, exits));
                format!(
                    "if ({test}) goto {middle};\n{top}: {first}{middle}: {second}if ({again} && fuel > 0) {{ fuel--; goto {top}; }}\n"
                )
            }
            7 | 8 if !exits.is_empty() => {
                format!("if ({test}) {}\n", exits[self.random.usize(..exits.len())])
            }
            _ => self.assignment() + ";\n",
        }
    }

    fn assignment(&mut self) -> String {
        let random = &mut *self.random;
        let (value, at) = (word(random, 3), index(random, 1));
        match random.u8(..16) {
            0 => format!(
                "array[{} % 12] = {value}",
                if random.bool() { word(random, 0) } else { uniform(random) }
            ),
            1 => format!("record.parts[{} % 3] = {value}", word(random, 0)),
            2 => format!("quad = quad.yzwx * 3 + vload4(0, in + {at})"),
            3 => format!("quad.xyz ^= vload3(0, in + {at}) >> ({value} & 7)"),
            4 => format!("bytes4 += vload4(0, bytes + {at})"),
            5 => format!("pair ^= convert_ushort2(vload8(0, bytes + {at}).s27)"),
            6 => format!("own[{}] += {value}", random.u32(..7)),
            7 => format!(
                "vstore{}, 0, own + {})",
                pick(random, &["4(quad", "3(quad.zyx", "2(quad.hi"]),
                random.u32(..4)
            ),
            8 => format!("planes[{}] ^= {value}", pick(random, &["item", "2 * items - 1 - item"])),
            9 => format!(
                "vstore{}, 0, (global uchar *)(planes + 2 * items + item))",
                pick(random, &["4(bytes4", "3(bytes4.wzy", "2(bytes4.lo"])
            ),
            10 => format!("own[{} % 7] = {value}", word(random, 0)),
            _ => format!("{} = {value}", pick(random, VARIABLES)),
        }
    }
}
