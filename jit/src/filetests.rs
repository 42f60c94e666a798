//! Runs the files in `jit/filetests/`: text goes in, and what one pass makes of it is checked.
//!
//! A test says what it wants in comments, as `key: value`.
//!
//! | Key | Value |
//! |---|---|
//! | `device` | `cpu` (the default), `nvidia` or `gen`. A `.cl` file goes through its whole tier 2 pipeline, and a `.ll` file through the CPU's workarounds and code generator |
//! | `target`, `lanes` | The CPU's target, `x86_64-linux/x86-64-v4` by default, and the lanes of a pack if they are not to be chosen |
//! | `layout` | Which work-items share a pack: `AlongX` by default, or `chosen` |
//! | `global`, `local` | The launch that tier 2 knows of, with small buffers that do not overlap. Without them it knows nothing |
//! | `checked` | `yes` for a checked kernel |
//! | `after` | The pass whose output is checked, or `assembly` |
//! | `check`, `not` | A regular expression that the output must match, or must not |
//! | `needs` | A pass or workaround. The test runs again without it, and its `check` or `not` must then fail |
//! | `show` | A regular expression. The output's lines that match must be the `>` comments at the file's end |
//!
//! `BLESS=1` rewrites those comments.

use std::borrow::Cow;
use std::cell::RefCell;
use std::path::Path;

use cruller_abi::cpu::{Layout, System, Target};
use cruller_abi::{
    BuildInput, BuildMode, BuildOptions, CompileError, DeviceKind, Dumps, Executable, Level, Note, Request,
    Rung, Source, Specialisation, borrow,
};
use inkwell::context::Context;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::targets::{FileType, TargetMachine};
use regex_lite::Regex;

use crate::ir::{LlvmSession, ModuleExt, NEVER_OPTIMISED_WITH};
use crate::passes::{Observer, Runner};
use crate::{Client, Compiler, STACK_SIZE, cpu};

struct Test {
    text: String,
    /// What starts a comment in the file's language.
    comment: &'static str,
}

/// Keeps the output of one pass, and then stops the compile.
#[derive(Default)]
pub struct Probe<'a> {
    after: &'a str,
    skipped: Option<&'a str>,
    output: RefCell<Option<String>>,
}

impl Client for Probe<'_> {
    fn is_wanted(&self) -> bool {
        self.output.borrow().is_none()
    }

    fn note(&self, _: Note) {}
}

impl Observer for Probe<'_> {
    fn dumps(&self) -> Dumps {
        Dumps { verify: true, ..Dumps::default() }
    }

    fn skips(&self, name: &str) -> bool {
        self.skipped == Some(name)
    }

    fn offer(&self, name: &str, text: &dyn Fn() -> String) {
        if name == self.after {
            self.output.borrow_mut().get_or_insert_with(text);
        }
    }
}

impl Test {
    fn values<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.text.lines().filter_map(move |line| {
            line.strip_prefix(self.comment)?.strip_prefix(' ')?.strip_prefix(key)?.strip_prefix(": ")
        })
    }

    fn number(&self, key: &str) -> Option<u32> {
        self.values(key).next().map(|number| number.parse().unwrap())
    }

    fn sizes(&self, key: &str) -> Option<[u32; 3]> {
        let mut given = self.values(key).next()?.split(' ');
        Some([(); 3].map(|()| given.next().map_or(1, |size| size.parse().unwrap())))
    }

    fn facts(&self) -> Specialisation {
        let global = self.sizes("global");
        let local_size = self.sizes("local");
        let is_known = global.or(local_size).is_some();
        Specialisation {
            local_size,
            global_size: [0, 1, 2].map(|axis| global.map(|size| size[axis].into())),
            zero_offset: is_known,
            small_range: is_known,
            small_buffers: is_known,
            disjoint_buffers: is_known,
            ..Specialisation::default()
        }
    }

    fn cpu_target(&self) -> Target {
        let name = self.values("target").next().unwrap_or("x86_64-linux/x86-64-v4");
        let of_system = |system: System| system.isas().iter().map(move |&isa| Target::new(system, isa));
        System::ALL.into_iter().flat_map(of_system).find(|target| target.to_string() == name).unwrap()
    }

    fn output(&self, skipped: Option<&str>) -> Result<String, String> {
        let after = self.values("after").next().ok_or("it has no `after`")?;
        let probe = Probe { after, skipped, output: RefCell::default() };
        let outcome = self.compile(&LlvmSession::new(), &probe);
        probe.output.into_inner().ok_or_else(|| format!("{after} did not run: {outcome:?}"))
    }

    fn compile(&self, session: &LlvmSession, observer: &dyn Observer) -> Result<(), CompileError> {
        let named = self.values("layout").next().unwrap_or("AlongX");
        let layout = Layout::ALL.into_iter().find(|layout| format!("{layout:?}") == named);
        let target = Target { lanes: self.number("lanes"), layout, ..self.cpu_target() };
        if self.comment == ";" {
            let module = session.parse(&assemble(&self.text)?)?;
            return cpu::generate_only(&Runner { session, module, observer }, &target)
                .map(drop)
                .map_err(Into::into);
        }
        let (device, rung) = match self.values("device").next().unwrap_or("cpu") {
            "cpu" => (DeviceKind::Cpu, Rung::Cpu(target, Some(Level::O2))),
            "nvidia" => {
                let volta = cruller_abi::nvidia::Target::new(70);
                (DeviceKind::Nvidia, Rung::Nvidia(volta, Some(Level::O2)))
            }
            "gen" => (DeviceKind::Gen, Rung::gen_ladder(None, Level::O2).remove(0)),
            other => panic!("there is no device {other}"),
        };
        let is_checked = self.values("checked").next() == Some("yes");
        let options = Cow::Owned(BuildOptions::default().checked_if(is_checked));
        let source = Source { options, ..Source::plain(self.text.as_bytes(), device) };
        let mut compiler = Compiler::new(session);
        let from = BuildInput::Source(source);
        let mode = BuildMode { is_checked, ..BuildMode::plain(device) };
        let built = compiler.answer_for(&Request::Build { from, mode }, observer)?;
        let program: Executable = postcard::from_bytes(&built).unwrap();
        let isolated = compiler.answer_for(&Request::isolate(&program, 0, &rung, false), observer)?;
        let untouched = borrow(postcard::from_bytes(&isolated).unwrap());
        let facts = Cow::Owned(self.facts());
        let request =
            Request::Generate { untouched, kernel: Cow::Borrowed(&program.kernels[0]), rung, facts };
        compiler.answer_for(&request, observer).map(drop)
    }

    fn check(&self, output: &str) -> Result<(), String> {
        for (key, should_match) in [("check", true), ("not", false)] {
            if let Some(broken) =
                self.values(key).find(|&pattern| regex(pattern).is_match(output) != should_match)
            {
                return Err(format!("`{key}: {broken}` fails on:\n{output}"));
            }
        }
        Ok(())
    }

    /// The file, with the lines that it shows of `output` at its end.
    fn blessed(&self, output: &str) -> String {
        let marker = format!("{} >", self.comment);
        let patterns = Vec::from_iter(self.values("show").map(regex));
        let own = self.text.lines().filter(|line| !line.starts_with(&marker)).map(|line| format!("{line}\n"));
        // Values lose their numbers, which any change elsewhere in the kernel would shift.
        let numbered = regex(r"([%#!]|%r[ds]?|%p)\d+");
        let shown = output.lines().filter(|line| patterns.iter().any(|pattern| pattern.is_match(line)));
        let tidy =
            |line: &str| numbered.replace_all(line, "$1").split_whitespace().collect::<Vec<_>>().join(" ");
        own.chain(shown.map(|line| format!("{marker} {}\n", tidy(line)))).collect()
    }
}

/// A session discards the names of values, and so cannot read text.
fn assemble(text: &str) -> Result<Vec<u8>, String> {
    let text = MemoryBuffer::create_from_memory_range_copy(&[text.as_bytes(), b"\0"].concat(), "test");
    Context::create()
        .create_module_from_ir(text)
        .map(|module| module.bitcode())
        .map_err(|error| error.to_string())
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).unwrap()
}

fn run(path: &Path) -> Result<(), String> {
    let comment = if path.extension().is_some_and(|extension| extension == "ll") { ";" } else { "//" };
    let test = Test { text: std::fs::read_to_string(path).unwrap(), comment };
    if test.values("check").chain(test.values("not")).next().is_none() {
        return Err("it has no `check` and no `not`".into());
    }
    let output = test.output(None)?;
    test.check(&output)?;
    for needed in test.values("needs") {
        if test.check(&test.output(Some(needed))?).is_ok() {
            return Err(format!("it passes without {needed} too"));
        }
    }
    match test.blessed(&output) {
        blessed if blessed == test.text => Ok(()),
        blessed if std::env::var_os("BLESS").is_some() => {
            std::fs::write(path, blessed).map_err(|error| error.to_string())
        }
        blessed => Err(format!("what it shows has changed. BLESS=1 would write:\n{blessed}")),
    }
}

pub fn on_compiler_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let thread = std::thread::Builder::new().stack_size(STACK_SIZE);
    std::thread::scope(|scope| thread.spawn_scoped(scope, work).unwrap().join().unwrap())
}

fn run_folder(name: &str) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("filetests").join(name);
    let paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    let failures = paths.iter().filter_map(|path| {
        let failure = on_compiler_stack(|| run(path)).err()?;
        Some(format!("{}: {failure}\n", path.display()))
    });
    let failures: String = failures.collect();
    assert!(!paths.is_empty() && failures.is_empty(), "{failures}");
}

#[test]
fn semantics() {
    run_folder("semantics");
}

#[test]
fn kernel() {
    run_folder("kernel");
}

#[test]
fn vectorise() {
    run_folder("vectorise");
}

#[test]
fn checks() {
    run_folder("checks");
}

#[test]
fn tiles() {
    run_folder("tiles");
}

#[test]
fn targets() {
    run_folder("targets");
}

#[test]
fn workarounds() {
    run_folder("workarounds");
}

/// The passes that `pipeline` is about to run on a function that does nothing.
fn passes_of(pipeline: impl FnOnce(&inkwell::module::Module<'_>, &dyn Fn(&str) -> bool)) -> Vec<String> {
    let session = LlvmSession::new();
    let names = RefCell::new(Vec::new());
    pipeline(&session.parse(&assemble("define void @f() { ret void }").unwrap()).unwrap(), &|name| {
        names.borrow_mut().push(name.to_owned());
        true
    });
    names.into_inner()
}

/// Each list has names with commas between. LLVM ignores a name that it does not know.
pub fn assert_generator_has<'a>(machine: &TargetMachine, lists: impl IntoIterator<Item = &'a str>) {
    let known = passes_of(|module, runs| {
        module.set_triple(&machine.get_triple());
        module.set_data_layout(&machine.get_target_data().get_data_layout());
        module.generate(machine, FileType::Assembly, runs).unwrap();
    });
    let names = lists.into_iter().flat_map(|list| list.split(','));
    assert_eq!(Vec::from_iter(names.filter(|name| !known.iter().any(|each| each == name))), [""; 0]);
}

#[test]
fn each_optimisation_that_is_skipped_by_name_exists() {
    let known = passes_of(|module, runs| module.optimise_with("default<O2>", None, runs).unwrap());
    assert!(NEVER_OPTIMISED_WITH.iter().all(|name| known.iter().any(|each| each == name)), "{known:?}");
}
