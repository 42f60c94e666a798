//! Lists whose members go out of date unnoticed.

/// Adds to `list`, and now and then drops the members that are not `wanted`. All calls together cost time in line with
/// their number.
pub(crate) fn push_and_sweep<T>(list: &mut Vec<T>, member: T, wanted: impl FnMut(&T) -> bool) {
    if list.len() == list.capacity() {
        list.retain(wanted);
        // With room for as many again, the next sweep is far enough away to cost little.
        list.reserve(list.len());
    }
    list.push(member);
}
