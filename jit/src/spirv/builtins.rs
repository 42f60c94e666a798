//! Calls to OpenCL C's builtins, by the mangled names that Clang would give them.
//!
//! A call's signature is read from the builtin's own bitcode, so no module can make one that disagrees with it.

use smallvec::SmallVec;

use super::{Reader, Result};
use crate::ir::{Function, IntTest, ModuleExt, Type, TypeKind, Value, space};

/// A value with its type in OpenCL C, as the Itanium ABI spells that.
#[derive(Clone)]
pub struct BuiltinArg<'c> {
    pub value: Value<'c>,
    /// From the outside in: pointer, qualifiers, vector. Each, with all after it, may later be named by a number.
    layers: SmallVec<[String; 3]>,
    scalar: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sign {
    Signed,
    Unsigned,
}

impl<'c> BuiltinArg<'c> {
    /// The sign is ignored for floats.
    pub fn new(value: Value<'c>, sign: Sign) -> Self {
        Self::of_type(value, value.ty(), sign)
    }

    pub fn signed(value: Value<'c>) -> Self {
        Self::new(value, Sign::Signed)
    }

    pub fn unsigned(value: Value<'c>) -> Self {
        Self::new(value, Sign::Unsigned)
    }

    /// An argument of an enumeration or of an opaque type.
    pub fn named(value: Value<'c>, name: &str) -> Self {
        Self { value, layers: [format!("{}{name}", name.len())].into_iter().collect(), scalar: "" }
    }

    pub fn pointer(value: Value<'c>, pointee: Type<'c>, sign: Sign) -> Self {
        Self::of_type(value, pointee, sign).behind_pointer("")
    }

    pub fn const_pointer(value: Value<'c>, pointee: Type<'c>, sign: Sign) -> Self {
        Self::of_type(value, pointee, sign).behind_pointer("K")
    }

    pub fn atomic_pointer(value: Value<'c>, pointee: Type<'c>, sign: Sign) -> Self {
        let mut atomic = Self::of_type(value, pointee, sign);
        atomic.layers.insert(0, "U7_Atomic".into());
        atomic.behind_pointer("V")
    }

    /// Makes the type so far what the value points to.
    pub fn behind_pointer(mut self, qualifiers: &str) -> Self {
        let qualifiers = match self.value.ty().address_space() {
            // This space is not spelled, but Clang counts it as a layer.
            None | Some(space::PRIVATE) => qualifiers.into(),
            Some(space) => format!("U3AS{space}{qualifiers}"),
        };
        self.layers.insert_many(0, ["P".into(), qualifiers]);
        self
    }

    fn of_type(value: Value<'c>, ty: Type<'c>, sign: Sign) -> Self {
        let [signed, unsigned] = match ty.scalar().kind() {
            TypeKind::Integer(8) => ["c", "h"],
            TypeKind::Integer(16) => ["s", "t"],
            TypeKind::Integer(32) => ["i", "j"],
            TypeKind::Integer(64) => ["l", "m"],
            TypeKind::Float(16) => ["Dh"; 2],
            TypeKind::Float(32) => ["f"; 2],
            TypeKind::Float(64) => ["d"; 2],
            TypeKind::Void => ["v"; 2],
            // No builtin takes it.
            _ => ["?"; 2],
        };
        let layers = ty.lanes().map(|lanes| format!("Dv{lanes}_")).into_iter().collect();
        Self { value, layers, scalar: if sign == Sign::Signed { signed } else { unsigned } }
    }
}

fn mangle(name: &str, arguments: &[BuiltinArg<'_>]) -> String {
    let mut symbol = format!("_Z{}{name}", name.len());
    let mut known = Vec::new();
    for BuiltinArg { layers, scalar, .. } in arguments {
        let from = |depth: usize| layers[depth..].join(" ") + scalar;
        let repeat =
            (0..layers.len()).find_map(|at| Some((at, known.iter().position(|each| *each == from(at))?)));
        let new_layers = repeat.map_or(layers.len(), |(at, _)| at);
        symbol += &layers[..new_layers].concat();
        match repeat {
            None => symbol += scalar,
            Some((_, 0)) => symbol += "S_",
            Some((_, place)) => symbol += &format!("S{:X}_", place - 1),
        }
        known.extend((0..new_layers).rev().map(from));
    }
    if arguments.is_empty() { symbol + "v" } else { symbol }
}

/// The name of a number or a vector in OpenCL C.
pub fn c_name(ty: Type<'_>, sign: Sign) -> Option<String> {
    let scalar = match ty.scalar().kind() {
        TypeKind::Integer(8) => "char",
        TypeKind::Integer(16) => "short",
        TypeKind::Integer(32) => "int",
        TypeKind::Integer(64) => "long",
        TypeKind::Float(16) => "half",
        TypeKind::Float(32) => "float",
        TypeKind::Float(64) => "double",
        _ => return None,
    };
    let sign = if sign == Sign::Unsigned && ty.scalar().is_integer() { "u" } else { "" };
    Some(format!("{sign}{scalar}{}", width_suffix(ty)))
}

/// As in `float4` and `vload4`.
pub fn width_suffix(ty: Type<'_>) -> String {
    ty.lanes().map(|lanes| lanes.to_string()).unwrap_or_default()
}

/// Our name for a builtin that a module imports by its name for SPIR, where generic is 4 and constant is 2.
pub fn from_spir(symbol: &str) -> Option<String> {
    let parts: Vec<_> = symbol.split("U3AS4").map(|part| part.replace("U3AS2", "U3AS4")).collect();
    Some(parts.join("U3AS2")).filter(|ours| cruller_stdlib::bitcode_for(ours).is_some())
}

impl<'c> Reader<'_, 'c> {
    pub(super) fn call(&self, name: &str, arguments: &[BuiltinArg<'c>]) -> Result<Value<'c>> {
        let symbol = mangle(name, arguments);
        let values = arguments.iter().map(|argument| argument.value);
        if cruller_stdlib::bitcode_for(&symbol).is_none() {
            let types: Vec<_> = values.map(|value| format!("{:?}", value.ty())).collect();
            return Err(format!("the device has no builtin {name}({})", types.join(", ")));
        }
        self.call_function(self.builtin(&symbol)?, &values.collect::<Vec<_>>())
    }

    /// Calls a builtin for each lane of its first argument, if it takes no such vector.
    pub(super) fn call_by_lanes(&self, name: &str, arguments: &[BuiltinArg<'c>]) -> Result<Value<'c>> {
        let vector = arguments[0].value;
        let mut scalars = arguments.to_vec();
        let is_missing = cruller_stdlib::bitcode_for(&mangle(name, arguments)).is_none();
        let Some(lanes) = vector.ty().lanes().filter(|_| is_missing) else {
            return self.call(name, arguments);
        };
        scalars[0].layers.clear();
        let results = (0..lanes).map(|lane| {
            scalars[0].value = self.build.lane(vector, lane);
            self.call(name, &scalars)
        });
        Ok(self.build.build_vector(&results.collect::<Result<Vec<_>>>()?))
    }

    /// Calls a builtin whose integer result stands for a truth value, and gives that as a `bool`.
    pub(super) fn test(&self, name: &str, arguments: &[BuiltinArg<'c>]) -> Result<Value<'c>> {
        Ok(self.is_not_zero(self.call(name, arguments)?))
    }

    pub(super) fn is_not_zero(&self, integers: Value<'c>) -> Value<'c> {
        self.build.compare(IntTest::NE, integers, integers.ty().zero())
    }

    /// Declares the builtin with this symbol. The module may have imported it already.
    pub(super) fn builtin(&self, symbol: &str) -> Result<Function<'c>> {
        if let Some(declared) = self.module.function(symbol).filter(|function| function.is_declaration()) {
            return Ok(declared);
        }
        check!(!self.is_taken(symbol), "the module defines '{symbol}', which is a builtin that it needs");
        let library = self.session.parse(cruller_stdlib::bitcode_for(symbol).unwrap_or_default())?;
        let signature =
            library.function(symbol).ok_or_else(|| format!("'{symbol}' is no function"))?.signature();
        Ok(self.build.function().sibling(symbol, signature))
    }

    pub(super) fn call_function(&self, callee: Function<'c>, arguments: &[Value<'c>]) -> Result<Value<'c>> {
        check!(callee.takes(arguments), "'{}' takes other arguments than these", callee.source_name());
        Ok(self.build.call(callee, arguments))
    }
}
