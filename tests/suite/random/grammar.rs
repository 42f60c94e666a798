//! Expressions and plain statements are written as templates, so that a rule reads like the code that it makes.
//!
//! | In a template | Becomes |
//! |---|---|
//! | `$word` | One of the templates of the rule `word`. Deep in an expression, `word_leaf` stands in if there is one |
//! | `` `min max` `` | One of those words, which may be templates too |
//! | `` `2..9` `` | A number in that range |
//! | `` `T: int long` `` | The same, and later in that template `` `T` `` repeats it |

use std::collections::HashMap;

use fastrand::Rng;

/// A name, and the templates that it may stand for. Rules of the same name add up.
pub type Rule = (&'static str, &'static [&'static str]);

/// How deep the expressions of a statement may nest.
const DEPTH: u32 = 4;

pub fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

pub struct Grammar {
    pub random: Rng,
    rules: HashMap<&'static str, Vec<&'static [&'static str]>>,
}

impl Grammar {
    pub fn new(random: Rng, all_rules: impl Iterator<Item = Rule>) -> Self {
        let mut rules = HashMap::<_, Vec<_>>::new();
        all_rules.for_each(|(name, templates)| rules.entry(name).or_default().push(templates));
        Self { random, rules }
    }

    pub fn expand(&mut self, template: &str) -> String {
        self.fill(template, DEPTH)
    }

    pub fn expand_one_of(&mut self, templates: &[&str]) -> String {
        let template = pick(&mut self.random, templates);
        self.expand(template)
    }

    fn fill(&mut self, mut template: &str, depth: u32) -> String {
        let (mut text, mut named) = (String::new(), HashMap::new());
        while let Some(at) = template.find(['$', '`']) {
            text += &template[..at];
            let is_rule = template[at..].starts_with('$');
            let rest = &template[at + 1..];
            if is_rule {
                let end = rest.find(|c: char| !c.is_ascii_lowercase() && c != '_').unwrap_or(rest.len());
                text += &self.apply(&rest[..end], depth);
                template = &rest[end..];
            } else {
                let (choices, after) = rest.split_once('`').unwrap();
                let (name, choices) = choices.split_once(": ").unwrap_or(("", choices));
                let chosen = named.get(choices).cloned().unwrap_or_else(|| self.choose(choices, depth));
                text += &chosen;
                named.insert(name, chosen);
                template = after;
            }
        }
        text + template
    }

    fn choose(&mut self, choices: &str, depth: u32) -> String {
        if let Some((first, end)) = choices.split_once("..") {
            return self.random.i64(first.parse::<i64>().unwrap()..end.parse().unwrap()).to_string();
        }
        let choice = pick(&mut self.random, &choices.split(' ').collect::<Vec<_>>());
        self.fill(choice, depth)
    }

    fn apply(&mut self, name: &str, depth: u32) -> String {
        // The odds of a leaf grow with each level, which keeps most expressions short.
        let is_deep = self.random.u32(..DEPTH) >= depth;
        let leaves = self.rules.get(format!("{name}_leaf").as_str()).filter(|_| is_deep);
        let rules = leaves.or(self.rules.get(name)).unwrap_or_else(|| panic!("there is no rule `{name}`"));
        // The first rule of a name has at least half the odds, however many others add to it.
        let templates = if self.random.bool() { rules[0] } else { self.random.choice(rules).unwrap() };
        let template = pick(&mut self.random, templates);
        self.fill(template, depth.saturating_sub(1))
    }
}
