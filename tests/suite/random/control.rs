//! Control flow that always ends, and in which a group meets its barriers together.

use super::grammar::Grammar;
use super::kinds::{BARRIERS, GRAPHS, Kind};

pub struct Writer<'a> {
    grammar: &'a mut Grammar,
    kinds: &'a [&'static Kind],
    labels: u32,
    /// Statements still to write.
    budget: u32,
}

/// Whether a whole group takes one path through a graph, or each work-item its own.
#[derive(Clone, Copy)]
enum Travellers {
    Group,
    Items,
}

impl<'a> Writer<'a> {
    pub fn new(grammar: &'a mut Grammar, kinds: &'a [&'static Kind]) -> Self {
        Self { budget: grammar.random.u32(2..12), grammar, kinds, labels: 0 }
    }

    pub fn body(mut self) -> String {
        // Each kind gets a statement that every work-item reaches, so that no kernel has one only in name.
        let mut statements: Vec<_> = self.kinds.iter().map(|kind| self.showpiece(kind)).collect();
        while self.budget > 0 {
            statements.push(self.together(0));
        }
        self.grammar.random.shuffle(&mut statements);
        // No barrier or wait follows the last one, so work-items may leave.
        self.budget = 3;
        statements.concat() + &self.apart(0, &["goto end;".into(), "return;".into()])
    }

    fn showpiece(&mut self, kind: &Kind) -> String {
        if *kind == GRAPHS {
            return self.graph(Travellers::Items, |writer| writer.apart(3, &[]));
        }
        self.grammar.expand_one_of(kind.showpieces) + "\n"
    }

    fn has(&self, kind: &Kind) -> bool {
        self.kinds.contains(&kind)
    }

    fn fresh(&mut self, stem: &str) -> String {
        self.labels += 1;
        format!("{stem}{}", self.labels)
    }

    /// A statement that the whole group reaches together, so that it may hold barriers.
    fn together(&mut self, depth: u32) -> String {
        if !self.has(&BARRIERS) || depth == 3 || self.budget == 0 {
            return self.apart(0, &[]);
        }
        let shape = self.grammar.random.u8(..9);
        let shared = self.grammar.expand("$uniform");
        let mut inner = || self.together(depth + 1) + &self.together(depth + 1);
        match shape {
            0 => format!("if ({shared} & 1) {{\n{}}} else {{\n{}}}\n", inner(), inner()),
            1 => format!("for (uint n = {shared} % 4; n > 0; n--) {{\nturn += n;\n{}}}\n", inner()),
            2 | 3 => {
                self.budget -= 1;
                self.grammar.expand("$exchange\n")
            }
            4 if self.has(&GRAPHS) => self.graph(Travellers::Group, |writer| writer.together(2)),
            _ => self.apart(0, &[]),
        }
    }

    fn several(&mut self, depth: u32, exits: &[String]) -> String {
        (0..self.grammar.random.u32(1..3)).map(|_| self.apart(depth + 1, exits)).collect()
    }

    /// A statement on which work-items may go their own ways. `exits` are the jumps that are open to it.
    fn apart(&mut self, depth: u32, exits: &[String]) -> String {
        self.budget = self.budget.saturating_sub(1);
        let first_shape = if depth < 4 && self.budget > 0 { 0 } else { 8 };
        let shape = self.grammar.random.u8(first_shape..16);
        let test = self.grammar.expand("$condition");
        let with = |more: &[&str]| {
            exits.iter().cloned().chain(more.iter().map(|exit| exit.to_string())).collect::<Vec<_>>()
        };
        match shape {
            0 => format!("if ({test}) {{\n{}}}\n", self.several(depth, exits)),
            1 => format!(
                "if ({test}) {{\n{}}} else {{\n{}}}\n",
                self.several(depth, exits),
                self.several(depth, exits)
            ),
            2 | 3 => {
                let head = "for (uint n = 0; n < `3 $uniform $word` % 5; n++) {\nv += in[x + n];\n";
                self.grammar.expand(head) + &self.several(depth, &with(&["break;", "continue;"])) + "}\n"
            }
            4 => {
                let key = self.grammar.expand("$word % 5");
                let [first, second, other] = [(); 3].map(|()| self.several(depth, &with(&["break;"])));
                format!("switch ({key}) {{\ncase 0: {first}case 3: {second}break;\ndefault: {other}}}\n")
            }
            5 => {
                let label = self.fresh("after");
                format!("{}{label}:;\n", self.several(depth, &with(&[&format!("goto {label};")])))
            }
            // A loop with two ways in.
            6 => {
                let top = self.fresh("top");
                let middle = self.fresh("middle");
                let first = self.several(depth, exits);
                let second = self.several(depth, exits);
                let again = self.grammar.expand("$condition && fuel > 0");
                format!(
                    "if ({test}) goto {middle};\n{top}: {first}{middle}: {second}if ({again}) {{ fuel--; goto {top}; }}\n"
                )
            }
            7 if depth < 2 && self.has(&GRAPHS) => {
                self.graph(Travellers::Items, |writer| writer.apart(3, exits))
            }
            8 | 9 if !exits.is_empty() => {
                format!("if ({test}) {}\n", self.grammar.random.choice(exits).unwrap())
            }
            _ => self.grammar.expand("$statement\n"),
        }
    }

    /// States that jump to each other at random, and that are entered anywhere. Some hold a `statement`.
    fn graph(&mut self, travellers: Travellers, mut statement: impl FnMut(&mut Self) -> String) -> String {
        let (left, done) = (self.fresh("left"), self.fresh("done"));
        let states: Vec<_> = (0..self.grammar.random.u32(3..6)).map(|_| self.fresh("state")).collect();
        let (key, start) = match travellers {
            Travellers::Group => ("turn", "turn += $uniform;"),
            Travellers::Items => ("v", "v += in[item];"),
        };
        let mut text = self.grammar.expand(&format!("{{\n{start}\nint {left} = ({key} & 7) + 2;\n"));
        text += &self.jump(key, &states).0;
        for (number, state) in states.iter().enumerate() {
            text += &self.grammar.expand(&format!("{state}: {key} = {key} * `3 5 9` + ({key} >> `3..9`);\n"));
            if self.grammar.random.u8(..3) == 0 {
                text += &statement(self);
            }
            // Every cycle has a jump that goes back, so only those need to burn fuel.
            let (jump, lowest_target) = self.jump(key, &states);
            if lowest_target <= number {
                text += &format!("if (--{left} == 0) goto {done};\n");
            }
            text += &jump;
        }
        text + &format!("{done}:;\n}}\n")
    }

    /// A jump to some of `states` that depends on `key`, and the first state that it may reach.
    fn jump(&mut self, key: &str, states: &[String]) -> (String, usize) {
        let targets = [(); 3].map(|()| self.grammar.random.usize(..states.len()));
        let [a, b, c] = targets.map(|target| &states[target]);
        let test = format!("if ({key} & `8 16 32 64 128`)");
        let (template, used) = match self.grammar.random.u8(..6) {
            0 | 1 => (format!("{test} goto {a};\n"), 1),
            2 | 3 => (format!("{test} goto {a}; else goto {b};\n"), 2),
            4 => (format!("{test} goto {a};\n{test} goto {b};\n"), 2),
            _ => {
                let cases = format!("case 0: goto {a}; case 1: case `2..4`: goto {b}; default: goto {c};");
                (format!("switch ({key} >> `2..7` & 3) {{ {cases} }}\n"), 3)
            }
        };
        (self.grammar.expand(&template), *targets[..used].iter().min().unwrap())
    }
}
