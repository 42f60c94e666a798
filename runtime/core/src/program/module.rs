//! What one device has made of some source, and the steps that make it.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use cruller_abi::{BuildOptions, Executable, Implicit, LinkOptions, Unit};
use cruller_cache::Key;
use parking_lot::Mutex;

use super::binary::{self, Contents};
use super::recording::Recipe;
use super::{Source, Spirv, builds};
use crate::device::{BuiltProgram, DeviceKernel, Export};
use crate::error::ensure;
use crate::{Buffer, Device, KernelInfo, Result, host, output};

/// How far a [`Module`] has come.
// Program binaries store this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum ModuleKind {
    /// One compiled source, which may call functions of others.
    Object,
    /// Several objects, joined.
    Library,
    /// A whole program.
    Executable,
}

/// Compiled code for one device. Clones are handles to the same module.
///
/// ```
/// # let context = cruller::Context::open(cruller::Settings::default())?;
/// let device = &context.devices()[0];
/// let library = device.compile(&"int twice(int x) { return 2 * x; }".into())?;
/// let user = device.compile(&"int twice(int); kernel void grow(global int *x) { *x = twice(*x); }".into())?;
/// let program = cruller::Program::new(&context, vec![device.link(&[library, user], b"")?])?;
/// assert_eq!(program.kernels()[0].name, "grow");
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone)]
pub struct Module(Arc<Inner>);

struct Inner {
    device: Device,
    body: ModuleBody,
    /// What [`Module::kernels`] returns.
    declared: OnceLock<Vec<KernelInfo>>,
    variables: Mutex<Option<Buffer<u8>>>,
    /// Kept only while a recording is being made.
    recipe: Option<Recipe>,
    /// Indexed by [`Export`].
    binaries: [OnceLock<Vec<u8>>; 2],
}

enum ModuleBody {
    Unlinked(ModuleKind, Unit),
    Executable(Arc<BuiltProgram>, Vec<OnceLock<Arc<dyn DeviceKernel>>>),
}

impl Device {
    /// Compiles and links one source, as `clBuildProgram` does.
    pub fn build(&self, source: &Source) -> Result<Module> {
        let recipe = || Recipe::Build(source.clone()).named(source);
        self.make("build", Some(source), recipe, || {
            let options = self.options_of(source)?;
            Ok(Contents::Executable(builds::build(self, source, &options)?, Vec::new()))
        })
    }

    /// Builds a file of SPIR-V, or of OpenCL C that is [named](Source::name) by its path.
    pub fn build_file(&self, path: &Path, options: &[u8]) -> Result<Module> {
        let source = Source::from_file(path)?;
        let is_binary = source.text.starts_with(binary::FORMAT.magic);
        ensure!(!is_binary, Value, "{} is a program binary, and not a source", path.display());
        if Spirv::is_spirv(&source.text) || path.extension().is_some_and(|end| end == "spv") {
            self.build_spirv(&Spirv::new(source.text)?.options(options))
        } else {
            self.build(&source.options(options))
        }
    }

    /// Compiles one source to an object, as `clCompileProgram` does.
    pub fn compile(&self, source: &Source) -> Result<Module> {
        let recipe = || Recipe::Compile(source.clone()).named(source);
        self.make("compile", Some(source), recipe, || {
            let unit = builds::compile(self, source, &self.options_of(source)?)?;
            Ok(Contents::Unlinked(ModuleKind::Object, unit))
        })
    }

    /// Like [`Self::build`], for a SPIR-V module.
    pub fn build_spirv(&self, module: &Spirv) -> Result<Module> {
        let recipe = || Recipe::BuildSpirv(module.clone());
        self.make("build", None, recipe, || {
            let options = BuildOptions::parse(&module.options)?;
            Ok(Contents::Executable(builds::build_spirv(self, module, &options)?, Vec::new()))
        })
    }

    /// Like [`Self::compile`], for a SPIR-V module. Its object links with those of OpenCL C.
    pub fn compile_spirv(&self, module: &Spirv) -> Result<Module> {
        let recipe = || Recipe::CompileSpirv(module.clone());
        self.make("compile", None, recipe, || {
            let options = BuildOptions::parse(&module.options)?;
            Ok(Contents::Unlinked(ModuleKind::Object, builds::compile_spirv(self, module, &options)?))
        })
    }

    /// Links objects and libraries, with the options of `clLinkProgram`.
    pub fn link(&self, modules: &[Module], options: &[u8]) -> Result<Module> {
        let recipe = || {
            Recipe::Link(
                modules.iter().filter_map(|module| module.0.recipe.clone()).collect(),
                options.into(),
            )
        };
        self.make("link", None, recipe, || {
            let options = LinkOptions::parse(options)?;
            let kind = self.info().kind;
            let fits = |module: &Module| {
                module.kind() != ModuleKind::Executable && module.device().info().kind == kind
            };
            ensure!(
                modules.iter().all(fits),
                Value,
                "only objects and libraries for the same device can be linked"
            );
            let units: Vec<_> = modules.iter().map(Module::unit).collect();
            if options.create_library() {
                return Ok(Contents::Unlinked(ModuleKind::Library, builds::link_library(self, &units)?));
            }
            Ok(Contents::Executable(builds::link(self, &units, &options)?, Vec::new()))
        })
    }

    /// Opens what [`Module::binary`] gave. The binary holds code that will run, so it must be from a trusted source.
    pub fn load(&self, binary: &[u8]) -> Result<Module> {
        let module =
            self.make("load", None, || Recipe::Load(binary.into()), || binary::read(self, binary))?;
        if self.compiler().label().is_none() {
            // Its code may be another release's, and must not be written again under this one's name.
            for slot in &module.0.binaries {
                slot.get_or_init(|| binary.into());
            }
        }
        Ok(module)
    }

    fn options_of(&self, source: &Source) -> Result<BuildOptions> {
        if self.settings().output_kernel_source {
            let [options, text] = [&source.options, &source.text].map(|bytes| String::from_utf8_lossy(bytes));
            output::print(format_args!("// options: {options}\n{text}\n"));
        }
        Ok(source.parsed_options()?.checked_if(self.settings().check))
    }

    /// What all the steps share. `recipe` is called only while a recording is being made.
    fn make(
        &self,
        step: &str,
        source: Option<&Source>,
        recipe: impl FnOnce() -> Recipe,
        make: impl FnOnce() -> Result<Contents>,
    ) -> Result<Module> {
        host::require_threads()?;
        let _scope = self.shared.enter();
        let _span = tracing::info_span!("program", step, device = self.info().name).entered();
        let made = make().map(|contents| {
            let recipe = self.shared.recorder.is_some().then(recipe);
            Module(Arc::new(Inner {
                device: self.clone(),
                body: self.body(contents, source),
                declared: OnceLock::new(),
                variables: Mutex::default(),
                recipe,
                binaries: Default::default(),
            }))
        });
        if self.settings().output_build_log {
            match &made {
                Ok(module) => output::print(format_args!("{}", module.log())),
                Err(error) => output::print(format_args!("{}\n", error.to_string().trim_end())),
            }
        }
        made
    }

    fn body(&self, contents: Contents, source: Option<&Source>) -> ModuleBody {
        match contents {
            Contents::Unlinked(kind, unit) => ModuleBody::Unlinked(kind, unit),
            Contents::Executable(executable, finished) => {
                let key = builds::base_key("program", self)
                    .add(&executable.unit.bitcode)
                    .add([u8::from(executable.fast_math.is_on())])
                    .finish();
                let file =
                    Key::builder("file").add(source.map(Source::identity).unwrap_or_default()).finish();
                let loaded = executable.kernels.iter().map(|_| OnceLock::new()).collect();
                ModuleBody::Executable(Arc::new(BuiltProgram { key, file, executable, finished }), loaded)
            }
        }
    }
}

impl Module {
    /// The device that the module is for.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// How far the module has come.
    pub fn kind(&self) -> ModuleKind {
        match self.0.body {
            ModuleBody::Unlinked(kind, _) => kind,
            ModuleBody::Executable(..) => ModuleKind::Executable,
        }
    }

    /// The compiler's warnings.
    pub fn log(&self) -> &str {
        &self.unit().log
    }

    /// The kernels of an executable.
    pub fn kernels(&self) -> &[KernelInfo] {
        self.0.declared.get_or_init(|| {
            let declared =
                self.compiled_kernels().iter().filter(|kernel| kernel.name != KernelInfo::INITIALISER);
            declared.map(KernelInfo::without_implicit_args).collect()
        })
    }

    /// The same with their implicit arguments, and then the initialiser if there is one.
    pub(crate) fn compiled_kernels(&self) -> &[KernelInfo] {
        self.executable().map_or(&[], |executable| &executable.kernels)
    }

    /// The bytes of the program's `global` variables, if any kernel uses one.
    pub fn variable_bytes(&self) -> Option<u64> {
        let mut args = self.compiled_kernels().iter().flat_map(|kernel| &kernel.implicit_args);
        args.find_map(|arg| if let Implicit::Variables { bytes } = arg { Some(*bytes) } else { None })
    }

    /// The buffer of those variables. Each program that is made of this module shares it.
    pub(crate) fn variables(&self) -> &Mutex<Option<Buffer<u8>>> {
        &self.0.variables
    }

    /// This module if it is an executable, and otherwise what it links to on its own.
    pub fn into_executable(self) -> Result<Self> {
        if self.executable().is_some() {
            Ok(self)
        } else {
            self.device().link(std::slice::from_ref(&self), b"")
        }
    }

    /// Makes tier 1 of every kernel now, so that no launch has to.
    pub fn prepare(&self) -> Result<()> {
        let _scope = self.device().shared.enter();
        Ok((0..self.compiled_kernels().len()).try_for_each(|index| self.code(index).tiering().prepare())?)
    }

    /// The module as bytes for [`Device::load`], which then needs no compiler. The first call compiles every kernel.
    pub fn binary(&self) -> Result<&[u8]> {
        self.binary_with(Export::All)
    }

    /// Like [`Self::binary`], but it compiles nothing, so only a Cruller with a compiler is sure to open the result.
    pub fn binary_so_far(&self) -> Result<&[u8]> {
        self.binary_with(Export::Existing)
    }

    fn binary_with(&self, which: Export) -> Result<&[u8]> {
        let slot = &self.0.binaries[which as usize];
        if let Some(binary) = slot.get() {
            return Ok(binary);
        }
        host::require_threads()?;
        let _scope = self.device().shared.enter();
        let code = (0..self.compiled_kernels().len())
            .map(|index| self.code(index).export(which))
            .collect::<Result<_, _>>()?;
        Ok(slot.get_or_init(|| binary::write(self, code)))
    }

    /// The device's side of one of [`Self::kernels`].
    pub(crate) fn code(&self, index: usize) -> &Arc<dyn DeviceKernel> {
        let ModuleBody::Executable(program, loaded) = &self.0.body else {
            unreachable!("only executables have kernels")
        };
        loaded[index].get_or_init(|| {
            let _scope = self.device().shared.enter();
            self.device().implementation.load(program, index)
        })
    }

    /// What names an executable in a recording, and how to make it again.
    pub(super) fn origin(&self) -> Option<(Key, &Recipe)> {
        let ModuleBody::Executable(program, _) = &self.0.body else { return None };
        Some((program.key, self.0.recipe.as_ref()?))
    }

    pub(super) fn executable(&self) -> Option<&Executable> {
        match &self.0.body {
            ModuleBody::Unlinked(..) => None,
            ModuleBody::Executable(program, _) => Some(&program.executable),
        }
    }

    pub(crate) fn unit(&self) -> &Unit {
        match &self.0.body {
            ModuleBody::Unlinked(_, unit) => unit,
            ModuleBody::Executable(program, _) => &program.executable.unit,
        }
    }
}
