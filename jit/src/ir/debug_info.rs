//! Debug information: the safe side of `shim/debug_info.cpp`.

use std::ffi::{CStr, c_char, c_uint};
use std::marker::PhantomData;

use inkwell::llvm_sys::prelude::{LLVMBuilderRef, LLVMMetadataRef, LLVMModuleRef, LLVMValueRef};
use inkwell::llvm_sys::{LLVMAttributeFunctionIndex, core, debuginfo};
use inkwell::module::Module;

use super::function::attribute;
use super::value::borrowed;
use super::{Builder, Function, Value};

/// Gives the folder of the file of that name.
type ChooseFolder<'a> = &'a dyn Fn(&[u8]) -> &'a CStr;
type MapAddress<'a, 'c> = &'a dyn Fn(Value<'c>) -> Value<'c>;

#[expect(improper_ctypes, reason = "C++ only hands a closure back")]
unsafe extern "C" {
    fn cruller_place_source_files(
        module: LLVMModuleRef,
        closure: &ChooseFolder<'_>,
        choose: extern "C" fn(&ChooseFolder<'_>, *const c_char, usize) -> *const c_char,
    );
    fn cruller_drop_linkage_name(function: LLVMValueRef);
    fn cruller_describe_as_wrapper(function: LLVMValueRef, name: *const u8, size: usize);
    fn cruller_keep_only_lines(module: LLVMModuleRef);
    fn cruller_pin_variables(function: LLVMValueRef, as_copies: bool);
    fn cruller_pin_constants(kernel: LLVMValueRef);
    fn cruller_pin_lines(function: LLVMValueRef);
    fn cruller_give_argument_copies_to_callers(function: LLVMValueRef);
    fn cruller_describe_as_moved(variable: LLVMValueRef, offset: u64);
    fn cruller_describe_globals(kernel: LLVMValueRef, local: c_uint, buffer: LLVMValueRef);
    fn cruller_declare_everywhere(
        kernel: LLVMValueRef,
        address: LLVMValueRef,
        name: *const c_char,
        members: *const *const c_char,
        count: usize,
    );
    fn cruller_mask_pointers(function: LLVMValueRef, space: c_uint, mask: u64);
    fn cruller_redeclare_variables(
        builder: LLVMBuilderRef,
        original: LLVMValueRef,
        closure: &MapAddress<'_, '_>,
        map: extern "C" fn(&MapAddress<'_, '_>, LLVMValueRef) -> LLVMValueRef,
    );
    fn cruller_fill_in_lines(function: LLVMValueRef);
}

/// What a debugger knows of a function. It outlives the function.
pub struct Subprogram<'c>(LLVMMetadataRef, PhantomData<&'c ()>);

/// Says in which folder a debugger finds each file of the source.
pub fn place_source_files(module: &Module<'_>, choose: ChooseFolder<'_>) {
    extern "C" fn call(choose: &ChooseFolder<'_>, name: *const c_char, size: usize) -> *const c_char {
        // SAFETY: the shim passes a file's name, which the context owns.
        choose(unsafe { borrowed(name, size) }).as_ptr()
    }
    llvm!(cruller_place_source_files(module.as_mut_ptr(), &choose, call));
}

/// Drops the variables and the types.
pub fn keep_only_lines(module: &Module<'_>) {
    llvm!(cruller_keep_only_lines(module.as_mut_ptr()));
}

impl<'c> Function<'c> {
    pub fn subprogram(self) -> Option<Subprogram<'c>> {
        let raw = llvm!(debuginfo::LLVMGetSubprogram(self.0.0));
        (!raw.is_null()).then_some(Subprogram(raw, PhantomData))
    }

    /// The raw handle, for a call that needs debug information.
    #[track_caller]
    fn described(self) -> LLVMValueRef {
        require!(!self.is_declaration() && self.subprogram().is_some(), self.name());
        self.0.0
    }

    /// Takes the place of the erased function whose code this one has copied. Instructions that have no line get the erased
    /// function's first line.
    pub fn inherit(self, subprogram: Subprogram<'c>) {
        llvm!(debuginfo::LLVMSetSubprogram(self.0.0, subprogram.0));
        llvm!(cruller_fill_in_lines(self.described()));
    }

    /// Takes the copies of inlined calls' struct arguments out of the callees, so that a breakpoint on one stops after them.
    pub fn give_argument_copies_to_callers(self) {
        llvm!(cruller_give_argument_copies_to_callers(self.described()));
    }

    /// Has the code generator say how to find the caller from every instruction.
    pub fn require_unwind_table(self) {
        const ASYNCHRONOUS: u64 = 2;
        let table = attribute(self.0.ty(), "uwtable", ASYNCHRONOUS);
        llvm!(core::LLVMAddAttributeAtIndex(self.0.0, LLVMAttributeFunctionIndex, table));
    }

    pub fn drop_linkage_name(self) {
        llvm!(cruller_drop_linkage_name(self.described()));
    }

    /// Describes this function as one line of a function of this name, with no variables.
    pub fn describe_as_wrapper(self, name: &str) {
        llvm!(cruller_describe_as_wrapper(self.described(), name.as_ptr(), name.len()));
    }

    /// Keeps each variable of the source in memory. One that could have been a register starts as zero. With `as_copies`,
    /// only those are kept, and as copies which the code never reads.
    pub fn pin_variables(self, as_copies: bool) {
        llvm!(cruller_pin_variables(self.described(), as_copies));
    }

    /// Has this kernel keep the module's named constants.
    pub fn pin_constants(self) {
        llvm!(cruller_pin_constants(self.described()));
    }

    /// Gives an instruction to each line that only jumps, calls or returns.
    pub fn pin_lines(self) {
        llvm!(cruller_pin_lines(self.described()));
    }

    /// Describes the module's variables for a machine with one address space. This kernel declares the `local` ones,
    /// and those that have [moved](Value::describe_as_moved) to the `buffer`.
    pub fn describe_globals(self, buffer: Option<Value<'c>>) {
        let buffer = buffer.map_or(std::ptr::null_mut(), |buffer| buffer.0);
        llvm!(cruller_describe_globals(self.described(), super::space::LOCAL, buffer));
    }

    /// Shows the struct at `address`, whose `members` are arrays of three `size_t`, in each function that is inlined here.
    pub fn declare_everywhere(self, address: Value<'c>, name: &CStr, members: &[&CStr]) {
        require!(address.ty().is_pointer(), address);
        let members: Vec<_> = members.iter().map(|member| member.as_ptr()).collect();
        let (start, count) = (members.as_ptr(), members.len());
        llvm!(cruller_declare_everywhere(self.described(), address.0, name.as_ptr(), start, count));
    }

    /// Shows only the bits of `mask` in each variable that points into `space`.
    pub fn mask_pointers(self, space: u32, mask: u64) {
        llvm!(cruller_mask_pointers(self.described(), space, mask));
    }
}

impl Value<'_> {
    /// Notes that a global variable now lies at this offset in the buffer of the program's variables.
    pub fn describe_as_moved(self, offset: u64) {
        require!(self.is_global_variable(), self);
        llvm!(cruller_describe_as_moved(self.0, offset));
    }
}

impl<'c> Builder<'c> {
    /// What is built from now on belongs to the same line of the source as `instruction`, if that has one.
    pub fn on_the_line_of(&self, instruction: Value<'c>) {
        let location = llvm!(debuginfo::LLVMInstructionGetDebugLoc(instruction.instruction()));
        llvm!(core::LLVMSetCurrentDebugLocation2(self.raw, location));
    }

    /// From here on, each variable of `original` is at the address that `map` makes of its own.
    pub fn redeclare_variables(&self, original: Function<'c>, map: MapAddress<'_, 'c>) {
        extern "C" fn call(map: &MapAddress<'_, '_>, address: LLVMValueRef) -> LLVMValueRef {
            map(Value::new(address)).0
        }
        llvm!(cruller_redeclare_variables(self.placed(), original.described(), &map, call));
    }
}
