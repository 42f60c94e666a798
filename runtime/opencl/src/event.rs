//! Events, user events and their callbacks.

use std::cell::Cell;

use cruller::Status;
use opencl_sys as cl;

use crate::context::Context;
use crate::entry::{create, status};
use crate::failure::{Result, code_of, failure, require};
use crate::handle::{Handle, ObjectKind, Shared, counted};
use crate::platform::no_subject;
use crate::pointer::{Out, UserData, array};
use crate::query::{Answer, handle, int, query, uint, ulong, unknown};
use crate::queue::Queue;

pub enum Event {
    Command { core: cruller::Event, queue: Shared<Queue>, command_type: u32 },
    User { core: cruller::UserEvent, context: Shared<Context> },
}

impl ObjectKind for Event {
    const NAME: &str = "cl_event";
    const INVALID: i32 = cl::CL_INVALID_EVENT;

    fn context(&self) -> Option<&Context> {
        Some(self.owner())
    }
}

const STATUSES: [(Status, i32); 4] = [
    (Status::Queued, cl::CL_QUEUED),
    (Status::Submitted, cl::CL_SUBMITTED),
    (Status::Running, cl::CL_RUNNING),
    (Status::Ended, cl::CL_COMPLETE),
];

thread_local! {
    /// Whether this thread is in a callback that `clSetEventCallback` has called.
    static IS_CALLING_BACK: Cell<bool> = const { Cell::new(false) };
}

impl Event {
    pub fn core(&self) -> &cruller::Event {
        match self {
            Self::Command { core, .. } => core,
            Self::User { core, .. } => core.event(),
        }
    }

    fn owner(&self) -> &Shared<Context> {
        match self {
            Self::Command { queue, .. } => &queue.context,
            Self::User { context, .. } => context,
        }
    }

    fn error_code(&self) -> Option<i32> {
        self.core().outcome()?.as_ref().err().map(code_of)
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn clCreateUserEvent(context: Handle<Context>, code: Out<i32>) -> Handle<Event> {
    create(context, code, || {
        let context = context.get()?;
        Ok(Event::User { core: context.core.user_event(), context })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clSetUserEventStatus(event: Handle<Event>, outcome: i32) -> i32 {
    status(event, || {
        let Event::User { core, .. } = &**event.get()? else {
            return Err(failure!(CL_INVALID_EVENT, "the event is a command's, not a user event"));
        };
        require!(
            outcome <= cl::CL_COMPLETE,
            CL_INVALID_VALUE,
            "{outcome} is neither CL_COMPLETE nor negative"
        );
        let was_open = if outcome == cl::CL_COMPLETE { core.complete() } else { core.fail(outcome) };
        require!(was_open, CL_INVALID_OPERATION, "the user event has been set before");
        Ok(())
    })
}

counted!(Event, clRetainEvent, clReleaseEvent);

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clWaitForEvents(count: u32, events: *const Handle<Event>) -> i32 {
    // SAFETY: `count` is the length of `events`.
    let events = match unsafe { array(events, count as usize, "list of events") } {
        Ok(events) => events,
        Err(failure) => return status(no_subject(), || Err(failure)),
    };
    // A callback may release the first event during the wait, so it is held here for an error's report.
    let first = events[0].get();
    status(first.as_ref().map_or(Handle::default(), |first| first.handle()), || {
        let events = events.iter().map(|event| event.get()).collect::<Result<Vec<_>>>()?;
        let one_context = events.iter().all(|event| event.core().context() == events[0].core().context());
        require!(one_context, CL_INVALID_CONTEXT, "the events belong to different contexts");
        let waited = cruller::Event::wait_for_all(events.iter().map(|event| event.core()));
        waited.map_err(|error| failure!(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, "{error}"))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn clSetEventCallback(
    event: Handle<Event>,
    trigger: i32,
    callback: Option<extern "C" fn(Handle<Event>, i32, UserData)>,
    data: UserData,
) -> i32 {
    status(event, || {
        let event = event.get()?;
        let callback = callback.ok_or_else(|| failure!(CL_INVALID_VALUE, "the callback is null"))?;
        let Some(&(stage, _)) = STATUSES[1..].iter().find(|status| status.1 == trigger) else {
            return Err(failure!(
                CL_INVALID_VALUE,
                "{trigger} is not CL_SUBMITTED, CL_RUNNING or CL_COMPLETE"
            ));
        };
        let core = event.core().clone();
        let call = move || callback(event.handle(), event.error_code().unwrap_or(trigger), data);
        // A callback that sets the next one on a command that has ended would otherwise recurse without end.
        if core.status() >= stage && !IS_CALLING_BACK.replace(true) {
            call();
            IS_CALLING_BACK.set(false);
        } else {
            core.on(stage, move |_| call());
        }
        Ok(())
    })
}

query!(clGetEventInfo(event: Event) => describe);

fn describe(event: &Shared<Event>, name: u32) -> Result<Answer> {
    let (queue, command_type) = match &***event {
        Event::Command { queue, command_type, .. } => (Some(queue), *command_type),
        Event::User { .. } => (None, cl::CL_COMMAND_USER),
    };
    Ok(match name {
        cl::CL_EVENT_COMMAND_QUEUE => handle(queue),
        cl::CL_EVENT_CONTEXT => handle(event.owner()),
        cl::CL_EVENT_COMMAND_TYPE => uint(command_type),
        cl::CL_EVENT_REFERENCE_COUNT => uint(event.references()),
        cl::CL_EVENT_COMMAND_EXECUTION_STATUS => {
            let reached = event.core().status();
            let error = (reached == Status::Ended).then(|| event.error_code()).flatten();
            int(error.unwrap_or(STATUSES[reached as usize].1))
        }
        _ => return Err(unknown(name)),
    })
}

query!(clGetEventProfilingInfo(event: Event) => time);

fn time(event: &Shared<Event>, name: u32) -> Result<Answer> {
    let pick: fn(cruller::Times) -> u64 = match name {
        cl::CL_PROFILING_COMMAND_QUEUED => |times| times.queued,
        cl::CL_PROFILING_COMMAND_SUBMIT | cl::CL_PROFILING_COMMAND_START => |times| times.started,
        cl::CL_PROFILING_COMMAND_END | cl::CL_PROFILING_COMMAND_COMPLETE => |times| times.ended,
        _ => return Err(unknown(name)),
    };
    event.core().times().map(pick).map(ulong).ok_or_else(|| {
        failure!(
            CL_PROFILING_INFO_NOT_AVAILABLE,
            "only a completed command of a queue with profiling has times"
        )
    })
}
