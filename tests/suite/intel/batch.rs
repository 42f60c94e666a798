//! Our batch beside Intel's, for one zebin with local memory, a barrier and scratch space.

use cruller::settings::{DeviceChoice, TierPolicy};
use cruller_abi::Level;

use super::devices::on_stand_in;
use super::judges::{IntelDriver, reports_in};
use super::{assert_right, compile};
use crate::support::{Case, open, settings};

const SOURCE: &str = "// global: 24 10\n// local: 12 5\n// args: out:i32:240 local:1500 i32:3
    kernel void everything(global uint *out, local uint *given, uint step) {
        local uint own[300];
        uint kept[40], l = get_local_id(1) * get_local_size(0) + get_local_id(0);
        uint i = get_global_id(1) * get_global_size(0) + get_global_id(0);
        for (int k = 0; k < 40; k++) kept[k] = out[i] + k * step;
        own[l] = kept[l % 40];
        given[l] = get_num_groups(0) + get_work_dim();
        barrier(CLK_LOCAL_MEM_FENCE);
        out[i] = own[59 - l] + given[59 - l];
    }";

const STATE_BASE_ADDRESS: u32 = 0x6101_0014;
const GPGPU_WALKER: u32 = 0x7105_000d;
const PIPE_CONTROL: u32 = 0x7a00_0004;

/// (command, dwords, bits, why): all that may differ.
const ON_PURPOSE: &[(u32, &[usize], u32, &str)] = &[
    (STATE_BASE_ADDRESS, &[1, 4, 6, 8, 10], 0xffff_f000, "the heaps lie elsewhere"),
    (STATE_BASE_ADDRESS, &[2, 5, 7, 9, 11], u32::MAX, "the upper halves of those addresses"),
    (STATE_BASE_ADDRESS, &[13], 0xffff_f000, "our dynamic state is one page"),
    (STATE_BASE_ADDRESS, &[16, 17, 18, 19], u32::MAX, "we have no bindless surfaces or samplers"),
    (GPGPU_WALKER, &[3], u32::MAX, "our indirect data starts its heap"),
    (PIPE_CONTROL, &[2, 3], u32::MAX, "completion is written elsewhere"),
];

#[test]
fn our_batch_differs_from_intels_only_on_purpose() {
    let case = Case::parse("everything", SOURCE);
    let kernel = compile(&case, Level::O1, None);
    let outcome = IntelDriver { zebins: &[kernel.to_zebin()], ..IntelDriver::default() }
        .run(std::slice::from_ref(&case))
        .remove(0);
    let report = tempfile::NamedTempFile::new().unwrap();
    on_stand_in("batch::launch", &[("I915_STAND_IN_REPORT", report.path().to_str().unwrap())]);
    let ours = reports_in(report.path()).pop().unwrap();
    let theirs = outcome.report;

    assert_eq!(ours.commands.len(), theirs.commands.len(), "{:x?}\n{:x?}", ours.commands, theirs.commands);
    for (ours, theirs) in ours.commands.iter().zip(&theirs.commands) {
        for (index, (mine, other)) in ours.iter().zip(theirs).enumerate() {
            let excuses = ON_PURPOSE
                .iter()
                .filter(|(command, dwords, ..)| *command == ours[0] && dwords.contains(&index));
            let compared = excuses.fold(u32::MAX, |compared, (_, _, bits, _)| compared & !bits);
            assert_eq!(mine & compared, other & compared, "dword {index} of {ours:x?} and {theirs:x?}");
        }
    }

    let (ours, theirs) = (&ours.walks[0], &theirs.walks[0]);
    assert_eq!(ours.counters.threads, theirs.counters.threads);
    // Only our dispatcher says where `given` ends, so only there does the kernel clear its 375 words.
    assert_eq!(ours.counters.messages - theirs.counters.messages, 4 * 25);
    // The first dword is the kernel's offset: ours starts its own instruction heap.
    assert_eq!(ours.interface_descriptor[1..], theirs.interface_descriptor[1..]);
    assert_eq!(ours.interface_descriptor[6] >> 16, 1 << 5 | 3, "a barrier, and 4 KiB of local memory");
    assert_ne!(kernel.scratch(), 0);
    // The first 8 bytes are the buffer's address. The last thread's 4 idle channels may have any ids.
    let [mut ours, theirs] = [ours, theirs].map(|walk| {
        let mut data = walk.indirect_data[8..].to_vec();
        data.rchunks_mut(32).take(3).for_each(|ids| ids[24..].fill(0));
        data
    });
    assert_eq!(ours[4..8], 1500u32.to_le_bytes());
    ours[4..8].fill(0);
    assert_eq!(ours, theirs);
    assert_right(&case, &outcome.output);
}

#[test]
#[ignore = "needs the stand-in"]
fn launch() {
    let case = Case::parse("everything", SOURCE);
    assert_right(&case, &case.run(&open(settings(TierPolicy::One).devices([DeviceChoice::Gen]))));
}
