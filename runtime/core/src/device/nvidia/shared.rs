//! Places a launch's `local` arguments in dynamic shared memory.

use cruller_abi::nvidia::LOCAL_ALIGN;
use cruller_abi::{ArgInfo, Argument};

use crate::device::DeviceError;

/// That of the widest access to shared memory.
const WIDEST_ACCESS: u64 = 16;
/// The kernel clears all of it a word at a time, from the first argument on.
const WORD: u64 = 4;

#[derive(Default)]
pub struct LocalArguments {
    /// Of each `local` argument, in their order.
    pub offsets: Vec<u64>,
    pub size: u64,
}

/// Before Volta, a block has no `room` beyond what the device advertises, so padding may not fit.
pub fn place(infos: &[ArgInfo], args: &[Argument<'_>], room: u64) -> Result<LocalArguments, DeviceError> {
    let pack = |alignment: &dyn Fn(usize) -> u64| {
        let sizes = args.iter().enumerate().filter_map(|(index, arg)| match *arg {
            Argument::Local(size) => Some((index, size)),
            _ => None,
        });
        sizes.fold(LocalArguments::default(), |mut places, (index, size)| {
            let offset = places.size.next_multiple_of(alignment(index));
            places.offsets.push(offset);
            LocalArguments { size: offset + size.next_multiple_of(WORD), ..places }
        })
    };
    let roomy = pack(&|_| LOCAL_ALIGN);
    let places = if roomy.size <= room { roomy } else { pack(&|index| least_alignment(&infos[index])) };
    if places.size > room {
        return Err(DeviceError::OutOfResources(format!(
            "once aligned, the local arguments take {} bytes, and the GPU has {room} left for them",
            places.size
        )));
    }
    Ok(places)
}

fn least_alignment(pointer: &ArgInfo) -> u64 {
    match pointer.type_name.trim_end_matches('*') {
        "char" | "uchar" | "short" | "ushort" | "half" | "int" | "uint" | "float" => WORD,
        "long" | "ulong" | "double" => 8,
        _ => WIDEST_ACCESS,
    }
}
