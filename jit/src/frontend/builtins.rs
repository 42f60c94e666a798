//! Lists the builtins of Clang's own that work on our devices. `__has_builtin` answers from this list.

use cruller_abi::VersionNumber;
use cruller_stdlib::Dialect;

/// (prefix, stems, suffixes). Not every combination exists, but only names that Clang knows are asked about.
type NamePattern = (&'static str, &'static str, &'static [&'static str]);

const EVERYWHERE: &[NamePattern] = &[
    ("", "printf", &[""]),
    (
        "__builtin_",
        "assume expect expect_with_probability nontemporal_load nontemporal_store \
         prefetch trap unpredictable unreachable \
         addressof classify_type constant_p convertvector memcpy memmove memset shufflevector \
         complex fpclassify isfinite isfpclass isgreater isgreaterequal isinf isinf_sign isless islessequal \
         islessgreater isnan isnormal issignaling issubnormal isunordered iszero abs labs llabs",
        &[""],
    ),
    ("__builtin_", "bitreverse bswap rotateleft rotateright", &["8", "16", "32", "64", "g"]),
    ("__builtin_", "addc clrsb clz ctz ffs parity popcount subc", &["", "b", "s", "l", "ll", "g"]),
    ("__builtin_", "add mul sub sadd smul ssub uadd umul usub", &["_overflow", "l_overflow", "ll_overflow"]),
    (
        "__builtin_",
        "ceil cimag conj copysign creal fabs floor fma fmax fmin huge_val inf load_half nan nans rint signbit \
         sqrt store_half trunc",
        &["", "f", "l"],
    ),
    (
        "__builtin_elementwise_",
        "abs add_sat bitreverse ceil clzg copysign ctzg floor fma fshl fshr max maxnum min minnum popcount rint \
         sqrt sub_sat trunc",
        &[""],
    ),
    ("__atomic_", ATOMICS, &["", "_n"]),
    ("__scoped_atomic_", ATOMICS, &["", "_n"]),
    ("__hip_atomic_", ATOMICS, &[""]),
    ("__sync_", SYNCS, &["", "_4"]),
];

/// Without `test_and_set` and `clear`, which work on bytes.
const ATOMICS: &str = "always_lock_free is_lock_free signal_fence thread_fence init load store exchange \
    compare_exchange compare_exchange_strong compare_exchange_weak \
    fetch_add fetch_and fetch_max fetch_min fetch_nand fetch_or fetch_sub fetch_udec fetch_uinc fetch_xor \
    add_fetch and_fetch max_fetch min_fetch nand_fetch or_fetch sub_fetch xor_fetch";

const SYNCS: &str = "synchronize swap lock_release lock_test_and_set bool_compare_and_swap val_compare_and_swap \
    fetch_and_add fetch_and_and fetch_and_max fetch_and_min fetch_and_nand fetch_and_or fetch_and_sub \
    fetch_and_umax fetch_and_umin fetch_and_xor \
    add_and_fetch and_and_fetch nand_and_fetch or_and_fetch sub_and_fetch xor_and_fetch";

const WITH_INT64_ATOMICS: &[NamePattern] = &[("__sync_", SYNCS, &["_8"])];

/// These builtins take types such as `atomic_int`, which came with OpenCL C 2.0.
const WITH_ATOMIC_TYPES: &[NamePattern] =
    &[("__c11_atomic_", ATOMICS, &[""]), ("__opencl_atomic_", ATOMICS, &[""])];

pub(super) fn is_offered(name: &str, dialect: Dialect) -> bool {
    let is_of = |&(prefix, stems, suffixes): &NamePattern| {
        let mut bare = suffixes.iter().filter_map(|suffix| name.strip_prefix(prefix)?.strip_suffix(suffix));
        bare.any(|bare| stems.split(' ').any(|stem| stem == bare))
    };
    EVERYWHERE.iter().any(is_of)
        || dialect.language.int64_atomics && WITH_INT64_ATOMICS.iter().any(is_of)
        || dialect.version >= VersionNumber::V2_0 && WITH_ATOMIC_TYPES.iter().any(is_of)
}

/// Why there is no such builtin, if it belongs to a part of OpenCL C 2.0 that no device has.
pub(crate) fn absent_feature(name: &str) -> Option<&'static str> {
    const OF_QUEUES: &str = "enqueue_kernel enqueue_marker get_kernel_ capture_event_ create_user_event \
        get_default_queue is_valid_event ndrange_ set_user_event_status";
    const OF_PIPES: &str = "read_pipe write_pipe reserve_read_pipe reserve_write_pipe get_pipe_";
    let is_among =
        |starts: &str| starts.split(' ').any(|start| name.trim_start_matches('_').starts_with(start));
    let features = [(OF_QUEUES, "no device has device-side enqueue"), (OF_PIPES, "no device has pipes")];
    features.into_iter().find(|(starts, _)| is_among(starts)).map(|(_, reason)| reason)
}
