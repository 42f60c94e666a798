//! Changes to recorded launches.
//!
//! The launches that change are recorded afresh on the side, and take the old ones' places once all have passed their
//! checks. So an update that fails changes nothing, and none looks at the other commands.

use std::collections::BTreeMap;

use opencl_sys as cl;

use super::launch::{Inputs, MutableCommand};
use super::{CommandBuffer, RecordedCommands};
use crate::argument::LiveArg;
use crate::entry::status;
use crate::failure::{Result, failure, require};
use crate::handle::{Handle, Shared};
use crate::pointer::optional_array;
use crate::svm::check_exec_info;

type Config = cl::cl_mutable_dispatch_config_khr;

/// The launches' new inputs, by their handles' addresses. An update may name a launch more than once.
type Changes = BTreeMap<usize, (Shared<MutableCommand>, Inputs)>;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clUpdateMutableCommandsKHR(
    buffer: Handle<CommandBuffer>,
    count: u32,
    types: *const u32,
    configs: *const *const Config,
) -> i32 {
    status(buffer, || {
        let address = buffer.address();
        let buffer = buffer.get()?;
        let mut contents = buffer.contents.lock();
        contents.require_finalized(true)?;
        require!(
            buffer.is_mutable,
            CL_INVALID_OPERATION,
            "the command buffer lacks CL_COMMAND_BUFFER_MUTABLE_KHR"
        );
        // SAFETY: `count` is the length of both lists.
        let (types, configs) = unsafe {
            (
                optional_array(types, count, "list of types")?,
                optional_array(configs, count, "list of updates")?,
            )
        };
        let mut changes = Changes::new();
        for (index, (&kind, config)) in types.iter().zip(configs).enumerate() {
            let is_known = kind == cl::CL_STRUCTURE_TYPE_MUTABLE_DISPATCH_CONFIG_KHR;
            require!(is_known, CL_INVALID_VALUE, "update {index} has the unknown type {kind}");
            // SAFETY: its type says what the pointer leads to.
            let config = unsafe { config.as_ref() }
                .ok_or_else(|| failure!(CL_INVALID_VALUE, "update {index} is null"))?;
            let command = config.command.expose_provenance();
            // SAFETY: this field is a handle.
            let launch = unsafe { Handle::<MutableCommand>::from_address(command) }.get()?;
            require!(
                launch.buffer == address,
                CL_INVALID_MUTABLE_COMMAND_KHR,
                "the launch of update {index} is in another command buffer"
            );
            let (_, inputs) =
                changes.entry(command).or_insert_with(|| (launch.clone(), launch.inputs.lock().clone()));
            // SAFETY: the host has filled the structure in as the extension says.
            unsafe { change(&launch, inputs, config) }?;
        }
        // SAFETY: OpenCL leaves the behaviour of a wrong kernel undefined.
        unsafe { commit(changes, buffer.queue.core.command_buffer(), &mut contents) }
    })
}

/// # Safety
/// Each pointer in `config` must be null, or valid for what the extension says of it.
unsafe fn change(launch: &MutableCommand, inputs: &mut Inputs, config: &Config) -> Result<()> {
    // SAFETY: as required above.
    let (args, shared_args, exec_infos) = unsafe {
        (
            optional_array(config.arg_list, config.num_args, "list of arguments")?,
            optional_array(config.arg_svm_list, config.num_svm_args, "list of SVM arguments")?,
            optional_array(config.exec_info_list, config.num_exec_infos, "list of execution info")?,
        )
    };
    let lists @ [offset, global, local] =
        [config.global_work_offset, config.global_work_size, config.local_work_size];
    for (is_given, field, name) in [
        (!offset.is_null(), cl::CL_MUTABLE_DISPATCH_GLOBAL_OFFSET_KHR, "global offset"),
        (!global.is_null(), cl::CL_MUTABLE_DISPATCH_GLOBAL_SIZE_KHR, "global size"),
        (!local.is_null(), cl::CL_MUTABLE_DISPATCH_LOCAL_SIZE_KHR, "local size"),
        (!args.is_empty() || !shared_args.is_empty(), cl::CL_MUTABLE_DISPATCH_ARGUMENTS_KHR, "arguments"),
        (!exec_infos.is_empty(), cl::CL_MUTABLE_DISPATCH_EXEC_INFO_KHR, "execution info"),
    ] {
        let is_allowed = !is_given || launch.updatable & field != 0;
        require!(is_allowed, CL_INVALID_OPERATION, "the launch's updatable fields leave out its {name}");
    }
    let recorded = inputs.range.dimensions();
    let given = config.work_dim;
    require!(
        [0, recorded].contains(&given),
        CL_INVALID_OPERATION,
        "the launch has {recorded} dimensions, not {given}"
    );
    // SAFETY: as required above, now that the dimensions agree.
    unsafe { inputs.range.change(lists) };
    for arg in args {
        // SAFETY: as required above.
        let live =
            unsafe { LiveArg::new(&launch.kernel, arg.arg_index, arg.arg_size, arg.arg_value.cast()) }?;
        inputs.args[arg.arg_index as usize] = Some(live.into());
    }
    for arg in shared_args {
        let live = LiveArg::pointer(&launch.kernel, arg.arg_index, arg.arg_value.expose_provenance())?;
        inputs.args[arg.arg_index as usize] = Some(live.into());
    }
    for info in exec_infos {
        // SAFETY: as required above.
        unsafe { check_exec_info(&launch.kernel, info.param_name, info.param_value_size, info.param_value) }?;
    }
    Ok(())
}

/// Records the changed launches in `staged`, an empty command buffer of the same queue, and then swaps them in.
///
/// # Safety
/// As for [`cruller::CommandBuffer::launch`], of each launch with its new inputs.
unsafe fn commit(
    changes: Changes,
    mut staged: cruller::CommandBuffer,
    contents: &mut RecordedCommands,
) -> Result<()> {
    let mut steps = Vec::with_capacity(changes.len());
    for (launch, inputs) in changes.values().filter(|(_, inputs)| inputs.is_complete()) {
        // SAFETY: as required above.
        unsafe { inputs.record(&launch.kernel, &mut staged) }?;
        steps.push(launch.step);
    }
    contents.core.replace(&steps, &staged)?;
    for (launch, inputs) in changes.into_values() {
        let mut kept = launch.inputs.lock();
        if inputs.is_complete() && !kept.is_complete() {
            contents.incomplete -= 1;
        }
        *kept = inputs;
    }
    Ok(())
}
