//! A command buffer as a CUDA graph, whose nodes run one after another.

use std::any::Any;
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys;

use super::driver::{Gpu, trace_failure};
use super::memory::Staged;
use super::operation::{self, BoxCopy, KernelCall, Operation};
use super::stream::{CudaStream, Debt};
use super::{NvidiaKernel, cuda, launch, transfer};
use crate::device::{DeviceError, Graph, Length, Stream, Turn, Work};

pub struct CudaGraph {
    gpu: Arc<Gpu>,
    steps: Vec<Step>,
    built: Option<Arc<Built>>,
    /// The steps that are one kernel each, and have changed since `built` last had them.
    changed: Vec<usize>,
}

#[derive(Default)]
struct Step {
    nodes: Vec<Node>,
    seed: Vec<Staged>,
}

/// An [`Operation`] that owns its parameters.
enum Node {
    Kernel(Box<KernelCall>),
    Copy(BoxCopy),
    Set(sys::CUDA_MEMSET_NODE_PARAMS),
}

/// The driver's graph. A stream holds it while it runs.
struct Built {
    gpu: Arc<Gpu>,
    graph: sys::CUgraph,
    executable: sys::CUgraphExec,
    /// The last node of each step.
    nodes: Vec<sys::CUgraphNode>,
    seeds: Vec<Staged>,
}

// SAFETY: the driver lets any thread use a function or a graph, and one thread at a time has the `CudaGraph`.
unsafe impl Send for CudaGraph {}
// SAFETY: other threads only drop it.
unsafe impl Send for Built {}
// SAFETY: as above.
unsafe impl Sync for Built {}

impl CudaGraph {
    pub fn new(gpu: Arc<Gpu>) -> Self {
        Self { gpu, steps: Vec::new(), built: None, changed: Vec::new() }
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
                step.seed = transfer::fill(&self.gpu, to.place(), extent, pattern, sink)?;
            }
            Some(Work::Launch { kernel, range, args }) => {
                if !launch::lower_if_final(NvidiaKernel::of(kernel), range, args, turn, sink)? {
                    return Ok(false);
                }
            }
        }
        self.steps.resize_with(self.steps.len().max(index + 1), Step::default);
        if step.only_kernel().and(self.steps[index].only_kernel()).is_none() {
            self.built = None;
        } else if !self.changed.contains(&index) {
            self.changed.push(index);
        }
        self.steps[index] = step;
        Ok(true)
    }

    unsafe fn submit(&mut self, stream: &dyn Stream, turn: &Turn) -> Result<(), DeviceError> {
        let stream = (stream as &dyn Any).downcast_ref::<CudaStream>().expect("a stream of this GPU's");
        let changed = std::mem::take(&mut self.changed);
        // Some changes, such as one of the function on an older driver, need a new graph.
        self.built
            .take_if(|built| changed.iter().any(|&index| built.update(index, &self.steps[index]).is_err()));
        let built = match &self.built {
            Some(built) => built,
            None => {
                turn.may_block()?;
                self.built.insert(Arc::new(Built::new(&self.gpu, &self.steps)?))
            }
        };
        (turn.begin)(Length::Short);
        // SAFETY: the caller keeps the buffers and the code alive, and the debt keeps the rest.
        self.gpu.enter(|| unsafe { cuda::cuGraphLaunch(built.executable, stream.handle()) })?;
        stream.owe(Debt::Holds(Box::new(built.clone())), 0);
        Ok(())
    }
}

impl Built {
    fn new(gpu: &Arc<Gpu>, steps: &[Step]) -> Result<Self, DeviceError> {
        let _span = tracing::debug_span!("graph", steps = steps.len()).entered();
        let mut built = Self {
            gpu: gpu.clone(),
            graph: null_mut(),
            executable: null_mut(),
            nodes: Vec::new(),
            seeds: Vec::new(),
        };
        // SAFETY: the outputs are valid, and the driver copies each description.
        gpu.enter(|| unsafe {
            cuda::cuGraphCreate(&mut built.graph, 0)?;
            let (graph, context, mut last) = (built.graph, gpu.context()?, null_mut());
            for step in steps {
                for node in &step.nodes {
                    let before: sys::CUgraphNode = last;
                    let count = usize::from(!before.is_null());
                    match node {
                        Node::Kernel(call) => call.describe(|call| {
                            cuda::cuGraphAddKernelNode(&mut last, graph, &before, count, call)
                        }),
                        Node::Copy(copy) => cuda::cuGraphAddMemcpyNode(
                            &mut last,
                            graph,
                            &before,
                            count,
                            &copy.describe(),
                            context,
                        ),
                        Node::Set(set) => {
                            cuda::cuGraphAddMemsetNode(&mut last, graph, &before, count, set, context)
                        }
                    }?;
                }
                built.nodes.push(last);
                built.seeds.extend_from_slice(&step.seed);
            }
            cuda::cuGraphInstantiate_v2(&mut built.executable, graph, null_mut(), null_mut(), 0)
        })?;
        Ok(built)
    }

    /// Launches of the graph that are under way keep what they had.
    fn update(&self, index: usize, step: &Step) -> Result<(), DeviceError> {
        let (call, node) = (step.only_kernel().expect("other changes drop the graph"), self.nodes[index]);
        // SAFETY: the node is one of this graph's, and the driver copies the description.
        self.gpu.enter(|| {
            call.describe(|call| unsafe { cuda::cuGraphExecKernelNodeSetParams(self.executable, node, call) })
        })
    }
}

impl Drop for Built {
    fn drop(&mut self) {
        // SAFETY: no launch of it is under way. The driver refuses the null that a failed `new` leaves.
        trace_failure(self.gpu.enter(|| unsafe {
            cuda::cuGraphExecDestroy(self.executable).and(cuda::cuGraphDestroy(self.graph))
        }));
    }
}
