/* cl_cruller_engine: what an engine needs to keep the compiler out of its frames, and kernels on its own threads.
 *
 * Through an ICD loader, get the functions from clGetExtensionFunctionAddressForPlatform.
 *
 * Background builds need no extension. Given a callback, clBuildProgram returns at once, and calls back when every
 * kernel of the program has code. */
#ifndef CL_CRULLER_H
#define CL_CRULLER_H

#include <CL/cl.h>

#ifdef __cplusplus
extern "C" {
#endif

#define cl_cruller_engine 1
#define CL_CRULLER_ENGINE_EXTENSION_NAME "cl_cruller_engine"

/* A context property, whose value is a `const char *` of lines such as "OCL_THREADS = 2\nOCL_TIER = 1".
 * They win over the environment, for this context alone. OCL_DEVICES cannot be among them. */
#define CL_CONTEXT_SETTINGS_CRULLER 0x43520001

/* Queries of clGetContextInfo, each a cl_uint: the builds with a callback that have not finished, and the
 * promotions to tier 2 that are queued or under way. Contexts without settings of their own share both counts. */
#define CL_CONTEXT_PENDING_BUILDS_CRULLER 0x43520002
#define CL_CONTEXT_PENDING_PROMOTIONS_CRULLER 0x43520003

/* A query of clGetKernelWorkGroupInfo, a cl_uint: the best tier that has code, 1 or 2, or 0 if none has yet. */
#define CL_KERNEL_TIER_CRULLER 0x43520004

/* With CL_TRUE, no promotion starts until a matching call with CL_FALSE, or until the context is gone. */
typedef cl_int(CL_API_CALL *clHoldPromotionsCRULLER_fn)(cl_context context, cl_bool hold);
extern CL_API_ENTRY cl_int CL_API_CALL clHoldPromotionsCRULLER(cl_context context, cl_bool hold);

/* ---- The host's executor ---- */

typedef void(CL_CALLBACK *cl_job_function_cruller)(void *job);

/* Has the host's job system call job_function(job) exactly once, on any thread. That call frees the job. It waits for
 * no other job and needs little stack, and nothing waits for a job that has not begun, so a late one costs only speed.
 * This callback may come on any thread, and on several at once. It must not wait for an OpenCL command. */
typedef void(CL_CALLBACK *cl_spawn_function_cruller)(cl_job_function_cruller job_function, void *job, void *user_data);

/* Has the host's job system help with the context's launches and large copies, in place of Cruller's worker threads.
 * `threads` is how many may work on one launch, counting the one that began it: 1 to 4096. A context takes one executor
 * only; another is CL_INVALID_OPERATION. `spawn` may be called until the context's destructor callbacks are.
 *
 * Kernels whose groups wait for each other keep Cruller's threads, as no job system promises to run jobs side by side. */
typedef cl_int(CL_API_CALL *clSetContextExecutorCRULLER_fn)(cl_context context, cl_uint threads,
                                                            cl_spawn_function_cruller spawn, void *user_data);
extern CL_API_ENTRY cl_int CL_API_CALL clSetContextExecutorCRULLER(cl_context context, cl_uint threads,
                                                                   cl_spawn_function_cruller spawn, void *user_data);

/* ---- Prepared launches ----
 *
 * A prepared launch is checked and compiled already, and cut into parts that the host runs on its own threads, outside
 * any queue. It holds its kernel and its buffers. Tier 2 is compiled in the background, and runs once it is there.
 *
 * To run it, to query it, or to set a plain value or a buffer allocates nothing, waits for no lock and makes no system
 * call, so an audio thread may do these. The exceptions are:
 * - a call that fails;
 * - a run of a kernel that prints or is checked, or one by more threads at once than the CPU device or the executor has;
 * - a call after a GPU has used one of the buffers;
 * - setting an argument of a kernel that has over 16, making two buffers overlap for the first time, or replacing a
 *   buffer that the host has released.
 *
 * Any number of threads may run it at once. Setting an argument must not overlap with a run, a query of the tier or
 * another such change: the later of the two calls gives CL_INVALID_OPERATION, and does nothing. */
typedef struct _cl_prepared_launch_cruller *cl_prepared_launch_cruller;

#define CL_INVALID_PREPARED_LAUNCH_CRULLER (-0x4352)

/* Takes the kernel's current arguments and a range, with the errors of clEnqueueNDRangeKernel, and waits for the
 * kernel's first code. The range must not be empty, the context must have the CPU device, and no command may be writing
 * the buffers meanwhile. */
typedef cl_prepared_launch_cruller(CL_API_CALL *clCreatePreparedLaunchCRULLER_fn)(
    cl_kernel kernel, cl_uint work_dim, const size_t *global_work_offset, const size_t *global_work_size,
    const size_t *local_work_size, cl_int *errcode_ret);
extern CL_API_ENTRY cl_prepared_launch_cruller CL_API_CALL clCreatePreparedLaunchCRULLER(
    cl_kernel kernel, cl_uint work_dim, const size_t *global_work_offset, const size_t *global_work_size,
    const size_t *local_work_size, cl_int *errcode_ret);

typedef cl_int(CL_API_CALL *clRetainPreparedLaunchCRULLER_fn)(cl_prepared_launch_cruller launch);
extern CL_API_ENTRY cl_int CL_API_CALL clRetainPreparedLaunchCRULLER(cl_prepared_launch_cruller launch);

typedef cl_int(CL_API_CALL *clReleasePreparedLaunchCRULLER_fn)(cl_prepared_launch_cruller launch);
extern CL_API_ENTRY cl_int CL_API_CALL clReleasePreparedLaunchCRULLER(cl_prepared_launch_cruller launch);

/* As clSetKernelArg, for this launch alone. No command may be writing the launch's buffers meanwhile. */
typedef cl_int(CL_API_CALL *clSetPreparedLaunchArgCRULLER_fn)(cl_prepared_launch_cruller launch, cl_uint arg_index,
                                                              size_t arg_size, const void *arg_value);
extern CL_API_ENTRY cl_int CL_API_CALL clSetPreparedLaunchArgCRULLER(cl_prepared_launch_cruller launch, cl_uint arg_index,
                                                                     size_t arg_size, const void *arg_value);

/* Runs some of the parts on the calling thread. No queue orders this call, so each command that writes one of the
 * buffers, or uses one that the kernel writes, must have ended or not be enqueued yet. Groups that wait for each other
 * must each get a thread of their own. The results are at once in the memory of a CL_MEM_USE_HOST_PTR buffer. */
typedef cl_int(CL_API_CALL *clRunPreparedLaunchCRULLER_fn)(cl_prepared_launch_cruller launch, cl_ulong first_part,
                                                           cl_ulong part_count);
extern CL_API_ENTRY cl_int CL_API_CALL clRunPreparedLaunchCRULLER(cl_prepared_launch_cruller launch, cl_ulong first_part,
                                                                  cl_ulong part_count);

/* A cl_ulong that never changes. Each part is a work-group, or a run of work-items if the kernel cannot tell. */
#define CL_PREPARED_LAUNCH_PARTS_CRULLER 0x43520005
/* A cl_uint: the tier of the code that would run now, 1 or 2. */
#define CL_PREPARED_LAUNCH_TIER_CRULLER 0x43520006
/* A cl_uint. */
#define CL_PREPARED_LAUNCH_REFERENCE_COUNT_CRULLER 0x43520007

typedef cl_int(CL_API_CALL *clGetPreparedLaunchInfoCRULLER_fn)(cl_prepared_launch_cruller launch, cl_uint param_name,
                                                               size_t param_value_size, void *param_value,
                                                               size_t *param_value_size_ret);
extern CL_API_ENTRY cl_int CL_API_CALL clGetPreparedLaunchInfoCRULLER(cl_prepared_launch_cruller launch, cl_uint param_name,
                                                                      size_t param_value_size, void *param_value,
                                                                      size_t *param_value_size_ret);

#ifdef __cplusplus
}
#endif

#endif
