/* cl_cruller_engine: what an engine needs to keep the compiler out of its frames.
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

/* With CL_TRUE, no promotion starts until a matching call with CL_FALSE, or until the context is gone.
 * Through an ICD loader, get the function from clGetExtensionFunctionAddressForPlatform. */
typedef cl_int(CL_API_CALL *clHoldPromotionsCRULLER_fn)(cl_context context, cl_bool hold);
extern CL_API_ENTRY cl_int CL_API_CALL clHoldPromotionsCRULLER(cl_context context, cl_bool hold);

#ifdef __cplusplus
}
#endif

#endif
