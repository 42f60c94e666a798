//! Binary semaphores: Cruller's own, and those that a GPU shares with another API.
//!
//! An imported one is signalled and waited for on the GPU's stream, with no part for the host. One of our own is passed
//! on by the host as commands end, and a wait for it is a wait for a user event.

use std::collections::VecDeque;
use std::sync::Arc;

use cruller_host::descriptor;
use parking_lot::Mutex;

use crate::command::Command;
use crate::device::{DeviceSemaphore, SemaphoreAction};
use crate::error::ensure;
use crate::{Context, Device, Event, Queue, Result, UserEvent, host};

/// Lets one wait pass for each signal. Clones are handles to the same semaphore.
///
/// ```
/// # let context = cruller::Context::open(cruller::Settings::default())?;
/// let (producer, consumer) = (context.queue(), context.queue());
/// let (values, filled) = (context.buffer::<u32>(2)?, context.semaphore());
///
/// consumer.wait_for(&[&filled])?;
/// producer.fill(&values, 7)?;
/// producer.signal(&[&filled])?;
/// assert_eq!(consumer.read(&values)?, [7, 7]);
/// # Ok::<(), cruller::Error>(())
/// ```
#[derive(Clone)]
pub struct Semaphore {
    context: Context,
    kind: SemaphoreKind,
}

#[derive(Clone)]
enum SemaphoreKind {
    Own(Arc<Mutex<Balance>>),
    Imported(Device, Arc<dyn DeviceSemaphore>),
}

/// The signals that no wait has taken, and the waits that have had no signal. At least one of the two is empty.
#[derive(Default)]
struct Balance {
    signals: usize,
    waits: VecDeque<UserEvent>,
}

/// Adds a signal, or else a wait, to a balance when it is dropped. A command drops what it holds just before it ends,
/// also if it fails.
struct BalanceChange {
    balance: Arc<Mutex<Balance>>,
    wait: Option<UserEvent>,
}

impl Drop for BalanceChange {
    fn drop(&mut self) {
        let mut balance = self.balance.lock();
        match self.wait.take() {
            Some(wait) => balance.waits.push_back(wait),
            None => balance.signals += 1,
        }
        if balance.signals > 0
            && let Some(first) = balance.waits.pop_front()
        {
            balance.signals -= 1;
            drop(balance);
            first.complete();
        }
    }
}

impl Context {
    /// A semaphore for any of the context's queues. It starts with no signal.
    pub fn semaphore(&self) -> Semaphore {
        Semaphore { context: self.clone(), kind: SemaphoreKind::Own(Arc::default()) }
    }

    /// A binary semaphore that Vulkan has exported on `device` as `VK_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD_BIT`,
    /// for that device's queues. The descriptor stays the caller's, and may be closed now.
    pub fn import_semaphore(
        &self,
        device: &Device,
        descriptor: descriptor::Borrowed<'_>,
    ) -> Result<Semaphore> {
        let imported =
            self.import(device, descriptor, "semaphore", |gpu, descriptor| gpu.import_semaphore(descriptor))?;
        Ok(Semaphore { context: self.clone(), kind: SemaphoreKind::Imported(device.clone(), imported) })
    }
}

impl Semaphore {
    /// Whether it has a signal that no wait has taken. A GPU's driver does not tell that of an imported one.
    pub fn is_signalled(&self) -> Option<bool> {
        self.own().map(|balance| balance.lock().signals > 0)
    }

    fn own(&self) -> Option<&Arc<Mutex<Balance>>> {
        if let SemaphoreKind::Own(balance) = &self.kind { Some(balance) } else { None }
    }
}

impl Queue {
    /// Signals `semaphores` at this command's turn.
    ///
    /// Vulkan may be given a wait only once the signal has reached the driver. So with an imported semaphore, this call
    /// starts the commands up to here, which may mean compiling a kernel. It does not wait for the GPU. Nor does it
    /// wait if a user event, or a semaphore that is not imported, holds the command up.
    pub fn signal(&self, semaphores: &[&Semaphore]) -> Result<Event> {
        let imported = self.imported_among(semaphores)?;
        let own = semaphores.iter().filter_map(|semaphore| semaphore.own());
        let changes = own.map(|balance| BalanceChange { balance: balance.clone(), wait: None }).collect();
        self.pass(imported, SemaphoreAction::Signal, changes)
    }

    /// A command that ends once it has taken a signal from each of `semaphores`.
    ///
    /// The other API must have been given the signal of an imported semaphore before this call, which then starts
    /// commands as [`Self::signal`] does.
    pub fn wait_for(&self, semaphores: &[&Semaphore]) -> Result<Event> {
        let imported = self.imported_among(semaphores)?;
        let mut changes = Vec::new();
        let mut events = Vec::new();
        for balance in semaphores.iter().filter_map(|semaphore| semaphore.own()) {
            let wait = self.context().user_event();
            events.push(wait.event().clone());
            changes.push(BalanceChange { balance: balance.clone(), wait: Some(wait) });
        }
        if !changes.is_empty() {
            // A wait gets in line only at its turn, or it could take the signal that an earlier one needs.
            events.push(self.keep_alive(changes)?);
        }
        self.after(events).pass(imported, SemaphoreAction::Wait, Vec::new())
    }

    /// Checks all that could refuse the command, since a [`BalanceChange`] counts once it is made.
    fn imported_among(&self, semaphores: &[&Semaphore]) -> Result<Vec<Arc<dyn DeviceSemaphore>>> {
        host::require_threads()?;
        for event in &self.waits {
            self.context().require_same(event.context(), "event")?;
            ensure!(
                !matches!(event.outcome(), Some(Err(_))),
                Dependency,
                "an event in the wait list has failed"
            );
        }
        let mut imported = Vec::new();
        for Semaphore { context, kind } in semaphores {
            self.context().require_same(context, "semaphore")?;
            if let SemaphoreKind::Imported(device, semaphore) = kind {
                ensure!(
                    device == self.device(),
                    Device,
                    "the semaphore is for {device:?}, not {:?}",
                    self.device()
                );
                imported.push(semaphore.clone());
            }
        }
        Ok(imported)
    }

    fn pass(
        &self,
        imported: Vec<Arc<dyn DeviceSemaphore>>,
        action: SemaphoreAction,
        own: Vec<BalanceChange>,
    ) -> Result<Event> {
        if imported.is_empty() {
            return self.keep_alive(own);
        }
        let event = self.enqueue(Command::Semaphores { imported, action, _kept: Box::new(own) })?;
        event.node().wait_until_started();
        // The other API would wait for ever for a signal that was never made.
        event.node().failure().map_or(Ok(event), Err)
    }
}
