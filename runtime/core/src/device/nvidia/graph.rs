//! A command buffer as a CUDA graph, whose nodes run one after another.

use std::any::Any;
use std::collections::BTreeSet;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use cudarc::driver::sys;

use super::driver::{Gpu, trace_failure};
use super::operation::{self, BoxCopy, KernelCall, Operation};
use super::stream::{CudaStream, Debt};
use super::{NvidiaKernel, cuda, launch, transfer};
use crate::device::{DeviceError, Graph, Length, Stream, Turn, Work};

pub struct CudaGraph {
    gpu: Arc<Gpu>,
    steps: Vec<Step>,
    built: Option<Built>,
    /// The steps that are one kernel each, and have changed since `built` last had them.
    changed: BTreeSet<usize>,
}

#[derive(Default)]
struct Step {
    nodes: Vec<Node>,
    /// The number of its first node in the graph that is built.
    first_node: usize,
    /// What its nodes read, apart from the command's buffers.
    held: Option<Arc<dyn Send + Sync>>,
}

/// An [`Operation`] that owns its parameters.
enum Node {
    Kernel(Box<KernelCall>),
    Copy(BoxCopy),
    Set(sys::CUDA_MEMSET_NODE_PARAMS),
}

/// The driver's graph of some operations, one after another.
pub struct Built {
    gpu: Arc<Gpu>,
    graph: sys::CUgraph,
    executable: sys::CUgraphExec,
    nodes: Vec<sys::CUgraphNode>,
}

// SAFETY: the driver lets any thread use a function or a graph, and one thread at a time has the `CudaGraph`.
unsafe impl Send for CudaGraph {}

impl CudaGraph {
    pub fn new(gpu: Arc<Gpu>) -> Self {
        Self { gpu, steps: Vec::new(), built: None, changed: BTreeSet::new() }
    }
}

impl Node {
    fn operation(&self) -> Operation<'_> {
        match self {
            Self::Kernel(call) => Operation::Kernel(call),
            Self::Copy(copy) => Operation::Copy(*copy),
            Self::Set(set) => Operation::Set(*set),
        }
    }
}

impl Step {
    fn only_kernel(&self) -> Option<&KernelCall> {
        if let [Node::Kernel(call)] = &self.nodes[..] { Some(call) } else { None }
    }
}

impl Graph for CudaGraph {
    fn set(&mut self, index: usize, work: Option<Work<'_>>, turn: &Turn) -> Result<bool, DeviceError> {
        let mut step = Step::default();
        let sink = &mut |operation: Operation<'_>| {
            step.nodes.push(match operation {
                Operation::Kernel(call) => Node::Kernel(Box::new(call.clone())),
                Operation::Copy(copy) => Node::Copy(copy),
                Operation::Set(set) => Node::Set(set),
            });
            Ok(())
        };
        match work {
            None => {}
            Some(Work::Copy { from, to, extent }) => operation::copy(from, to, extent, sink)?,
            Some(Work::Fill { to, extent, pattern }) => {
                let seed = transfer::fill(&self.gpu, to.place(), extent, pattern, sink)?;
                step.held = (!seed.is_empty()).then(|| Arc::new(seed) as _);
            }
            Some(Work::Launch { kernel, range, args }) => {
                let Some(filtered) =
                    launch::lower_if_final(NvidiaKernel::of(kernel), range, args, turn, sink)?
                else {
                    return Ok(false);
                };
                step.held = (!filtered.is_empty()).then(|| Arc::new(filtered) as _);
            }
        }
        self.steps.resize_with(self.steps.len().max(index + 1), Step::default);
        if step.only_kernel().and(self.steps[index].only_kernel()).is_none() {
            self.built = None;
        } else {
            self.changed.insert(index);
        }
        self.steps[index] = Step { first_node: self.steps[index].first_node, ..step };
        Ok(true)
    }

    unsafe fn submit(&mut self, stream: &dyn Stream, turn: &Turn) -> Result<(), DeviceError> {
        let stream = (stream as &dyn Any).downcast_ref::<CudaStream>().expect("a stream of this GPU's");
        let mut changed = std::mem::take(&mut self.changed).into_iter().map(|index| &self.steps[index]);
        // Some changes, such as one of the function on an older driver, need a new graph.
        self.built.take_if(|built| {
            !changed.all(|step| {
                step.only_kernel().is_some_and(|call| built.update(step.first_node, call).is_ok())
            })
        });
        let built = match &self.built {
            Some(built) => built,
            None => {
                turn.may_block()?;
                let mut count = 0;
                for step in &mut self.steps {
                    step.first_node = count;
                    count += step.nodes.len();
                }
                let operations = self.steps.iter().flat_map(|step| &step.nodes).map(Node::operation);
                self.built.insert(Built::new(&self.gpu, operations)?)
            }
        };
        (turn.begin)(Length::Short);
        // SAFETY: the caller keeps the buffers and the code alive, and the debt keeps the rest.
        unsafe { built.launch(stream.handle()?) }?;
        let held: Vec<_> = self.steps.iter().filter_map(|step| step.held.clone()).collect();
        if !held.is_empty() {
            stream.owe(Debt::Holds(Box::new(held)), 0);
        }
        Ok(())
    }
}

/// Launches that are under way are affected neither by an update nor by the graph's end.
impl Built {
    pub fn new<'a>(
        gpu: &Arc<Gpu>,
        operations: impl Iterator<Item = Operation<'a>>,
    ) -> Result<Self, DeviceError> {
        let _span = tracing::debug_span!("graph").entered();
        let mut built =
            Self { gpu: gpu.clone(), graph: null_mut(), executable: null_mut(), nodes: Vec::new() };
        // SAFETY: the outputs are valid, and the driver copies each description.
        gpu.enter(|| unsafe {
            cuda::cuGraphCreate(&mut built.graph, 0)?;
            let (graph, context) = (built.graph, gpu.context()?);
            for operation in operations {
                let (mut node, last) = (null_mut(), &built.nodes[built.nodes.len().saturating_sub(1)..]);
                let (after, count) = (last.first().map_or(null(), std::ptr::from_ref), last.len());
                match operation {
                    Operation::Kernel(call) => {
                        call.describe(|call| cuda::cuGraphAddKernelNode(&mut node, graph, after, count, call))
                    }
                    Operation::Copy(copy) => {
                        cuda::cuGraphAddMemcpyNode(&mut node, graph, after, count, &copy.describe(), context)
                    }
                    Operation::Set(set) => {
                        cuda::cuGraphAddMemsetNode(&mut node, graph, after, count, &set, context)
                    }
                }?;
                built.nodes.push(node);
            }
            cuda::cuGraphInstantiate_v2(&mut built.executable, graph, null_mut(), null_mut(), 0)
        })?;
        Ok(built)
    }

    pub fn update(&self, node: usize, call: &KernelCall) -> Result<(), DeviceError> {
        // SAFETY: the node is one of this graph's, and the driver copies the description.
        let set = |call: &_| unsafe {
            cuda::cuGraphExecKernelNodeSetParams(self.executable, self.nodes[node], call)
        };
        self.gpu.enter(|| call.describe(set))
    }

    /// # Safety
    /// As for [`Operation::issue`], for each node.
    pub unsafe fn launch(&self, stream: sys::CUstream) -> Result<(), DeviceError> {
        // SAFETY: the caller's promise.
        self.gpu.enter(|| unsafe { cuda::cuGraphLaunch(self.executable, stream) })
    }
}

impl Drop for Built {
    fn drop(&mut self) {
        if crate::has_lost_threads() {
            return;
        }
        // SAFETY: nothing else has the graph. The driver refuses the null that a failed `new` leaves.
        trace_failure(self.gpu.enter(|| unsafe {
            cuda::cuGraphExecDestroy(self.executable).and(cuda::cuGraphDestroy(self.graph))
        }));
    }
}
