//! The intrinsics whose vector form does to each lane what the scalar form does.

use crate::ir::{Builder, Type, Value};

/// Each with the number of its operands that become vectors. Any others are flags.
const LANEWISE: &[(usize, &[&str])] = &[
    (1, &["abs", "bitreverse", "bswap", "canonicalize", "ceil", "ctlz", "ctpop", "cttz", "fabs", "floor"]),
    (1, &["fptosi.sat", "fptoui.sat", "is.fpclass", "nearbyint", "rint", "roundeven", "sqrt", "trunc"]),
    (1, &["arithmetic.fence"]),
    (
        2,
        &[
            "copysign", "sadd.sat", "scmp", "smax", "smin", "ssub.sat", "uadd.sat", "ucmp", "umax", "umin",
            "usub.sat",
        ],
    ),
    (2, &["sadd.with.overflow", "smul.with.overflow", "ssub.with.overflow"]),
    (2, &["uadd.with.overflow", "umul.with.overflow", "usub.with.overflow"]),
    (3, &["fma", "fshl", "fshr"]),
];

/// The vector form of `call`, of type `ty`, if it calls one of these intrinsics. `vector` widens an argument.
pub fn lanewise<'c>(
    build: &Builder<'c>,
    call: Value<'c>,
    ty: Type<'c>,
    vector: impl Fn(Value<'c>) -> Value<'c>,
) -> Option<Value<'c>> {
    let name = call.intrinsic()?;
    let &(widened, _) = LANEWISE.iter().find(|(_, names)| names.contains(&name))?;
    let form = |(index, argument)| if index < widened { vector(argument) } else { argument };
    let arguments: Vec<_> = call.arguments().into_iter().enumerate().map(form).collect();
    build.try_intrinsic(name, ty, &arguments)
}
