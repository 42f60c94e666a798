//! The OpenCL C that each kind of device speaks.

use serde::{Deserialize, Serialize};

/// The back ends that the compiler has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DeviceKind {
    Cpu,
    Gen,
    Nvidia,
}
