//! A command buffer as a CUDA graph, whose nodes run one after another.

use std::any::Any;
use std::collections::BTreeSet;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use cudarc::driver::sys;

use super::calls::{self, BoxCopy, DriverCall, KernelCall};
use super::driver::{Gpu, trace_failure};
use super::stream::{CudaStream, Deferred};
use super::{NvidiaKernel, cuda, launch, transfer};
use crate::device::{DeviceError, ExpectedTime, Graph, Stream, Turn, Work};

pub struct CudaGraph {
    gpu: Arc<Gpu>,
    steps: Vec<GraphStep>,
    built: Option<GraphExec>,
    /// The steps that are one kernel each, and have changed since `built` last had them.
    changed: BTreeSet<usize>,
}

#[derive(Default)]
struct GraphStep {
    nodes: Vec<GraphNode>,
    /// The number of its first node in the graph that is built.
    first_node: usize,
    /// What its nodes read, apart from the command's buffers.
    held: Option<Arc<dyn Send + Sync>>,
}

/// A [`DriverCall`] that owns its parameters.
enum GraphNode {
    Kernel(Box<KernelCall>),
    Copy(BoxCopy),
    Set(sys::CUDA_MEMSET_NODE_PARAMS),
}

/// The driver's executable graph of some calls, one after another.
pub struct GraphExec {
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

impl GraphNode {
    fn call(&self) -> DriverCall<'_> {
        match self {
            Self::Kernel(call) => DriverCall::Kernel(call),
            Self::Copy(copy) => DriverCall::Copy(*copy),
            Self::Set(set) => DriverCall::Set(*set),
        }
    }
}

impl GraphStep {
    fn only_kernel(&self) -> Option<&KernelCall> {
        if let [GraphNode::Kernel(call)] = &self.nodes[..] { Some(call) } else { None }
    }
}

impl Graph for CudaGraph {
    fn set(&mut self, index: usize, work: Option<Work<'_>>, turn: &Turn) -> Result<bool, DeviceError> {
        let mut step = GraphStep::default();
        let sink = &mut |call: DriverCall<'_>| {
            step.nodes.push(match call {
                DriverCall::Kernel(call) => GraphNode::Kernel(Box::new(call.clone())),
                DriverCall::Copy(copy) => GraphNode::Copy(copy),
                DriverCall::Set(set) => GraphNode::Set(set),
            });
            Ok(())
        };
        match work {
            None => {}
            Some(Work::Copy { from, to, extent }) => calls::copy(from, to, extent, sink)?,
            Some(Work::Fill { to, extent, pattern }) => {
                let seed = transfer::fill(&self.gpu, to.pitched(), extent, pattern, sink)?;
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
        self.steps.resize_with(self.steps.len().max(index + 1), GraphStep::default);
        // The driver can update a kernel node in place. Any other change needs a new graph.
        if step.only_kernel().is_some() && self.steps[index].only_kernel().is_some() {
            self.changed.insert(index);
        } else {
            self.built = None;
        }
        self.steps[index] = GraphStep { first_node: self.steps[index].first_node, ..step };
        Ok(true)
    }

    unsafe fn submit(&mut self, stream: &dyn Stream, turn: &Turn) -> Result<(), DeviceError> {
        let stream = (stream as &dyn Any).downcast_ref::<CudaStream>().expect("a stream of this GPU's");
        let changed = std::mem::take(&mut self.changed);
        if let Some(built) = &self.built {
            let update = |step: &GraphStep| {
                step.only_kernel().is_some_and(|call| built.update(step.first_node, call).is_ok())
            };
            // The driver refuses some updates, such as one of the function on an older driver.
            if !changed.into_iter().all(|index| update(&self.steps[index])) {
                self.built = None;
            }
        }
        let built = match &self.built {
            Some(built) => built,
            None => {
                turn.may_block()?;
                let mut count = 0;
                for step in &mut self.steps {
                    step.first_node = count;
                    count += step.nodes.len();
                }
                let driver_calls = self.steps.iter().flat_map(|step| &step.nodes).map(GraphNode::call);
                self.built.insert(GraphExec::new(&self.gpu, driver_calls)?)
            }
        };
        (turn.begin)(ExpectedTime::Short);
        // SAFETY: the caller keeps the buffers and the code alive, and the deferred release keeps the rest.
        unsafe { built.launch(stream.handle()?) }?;
        let held: Vec<_> = self.steps.iter().filter_map(|step| step.held.clone()).collect();
        if !held.is_empty() {
            stream.defer(Deferred::Release(Box::new(held)), 0);
        }
        Ok(())
    }
}

/// Launches that are under way are affected neither by an update nor by the graph's end.
impl GraphExec {
    pub fn new<'a>(
        gpu: &Arc<Gpu>,
        driver_calls: impl Iterator<Item = DriverCall<'a>>,
    ) -> Result<Self, DeviceError> {
        let _span = tracing::debug_span!("graph").entered();
        let mut built =
            Self { gpu: gpu.clone(), graph: null_mut(), executable: null_mut(), nodes: Vec::new() };
        // SAFETY: the outputs are valid, and the driver copies each description.
        gpu.enter(|| unsafe {
            cuda::cuGraphCreate(&mut built.graph, 0)?;
            let graph = built.graph;
            let context = gpu.context()?;
            for call in driver_calls {
                let mut node = null_mut();
                let last = &built.nodes[built.nodes.len().saturating_sub(1)..];
                let after = last.first().map_or(null(), std::ptr::from_ref);
                let count = last.len();
                match call {
                    DriverCall::Kernel(call) => {
                        call.describe(|call| cuda::cuGraphAddKernelNode(&mut node, graph, after, count, call))
                    }
                    DriverCall::Copy(copy) => {
                        cuda::cuGraphAddMemcpyNode(&mut node, graph, after, count, &copy.describe(), context)
                    }
                    DriverCall::Set(set) => {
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
    /// As for [`DriverCall::issue`], for each node.
    pub unsafe fn launch(&self, stream: sys::CUstream) -> Result<(), DeviceError> {
        // SAFETY: the caller's promise.
        self.gpu.enter(|| unsafe { cuda::cuGraphLaunch(self.executable, stream) })
    }
}

impl Drop for GraphExec {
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
