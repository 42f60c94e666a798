//! What the tests share.

mod back_end;
mod case;
mod guarded;
mod trace;

use std::process::{Command, Output};

use cruller::settings::{ByteSize, DeviceChoice, TierPolicy};
use cruller::{Context, Settings};

pub use self::case::{Case, Parameter, Prepared, data};
pub use self::guarded::{Edge, guarded_buffer};
pub use self::trace::Trace;

/// The defaults, on the CPU alone, with every pass verified, no disk cache, and whatever the environment says.
pub fn settings(tier: TierPolicy) -> Settings {
    Settings::default().devices([DeviceChoice::Cpu]).cache_size(ByteSize(0)).verify_passes(true).tier(tier)
}

pub fn open(settings: Settings) -> Context {
    Context::open(settings).unwrap()
}

pub fn wait_for_promotions(context: &Context) {
    while context.platform().pending_promotions() > 0 {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

/// Runs one `#[ignore]`d test of this binary in a process of its own.
pub fn in_own_process(test: &str, variables: &[(&str, &str)]) -> Output {
    own_process(test, variables).output().unwrap()
}

/// The command of [`in_own_process`], for a test that talks to the process while it runs.
pub fn own_process(test: &str, variables: &[(&str, &str)]) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", test, "--ignored", "--nocapture", "--test-threads=1"])
        .envs(variables.iter().copied());
    command
}
