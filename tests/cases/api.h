/* Helpers for the cases that check the C API's errors and extensions. */
#ifndef API_H
#define API_H

#include "harness.h"

#define EXPECT(code, call)                                                                        \
    do {                                                                                          \
        cl_int got_ = (call);                                                                     \
        if (got_ != (code))                                                                       \
            problem("line %d gave %d, expected " #code, __LINE__, got_);                          \
    } while (0)

/* For calls that make an object, and end with `&made`. */
static cl_int made;
#define REFUSED(code, call) EXPECT(code, (call) ? CL_SUCCESS : made)

static char last_reason[4096];

static inline void CL_CALLBACK keep_reason(const char *reason, const void *details, size_t size, void *user)
{
    (void)details, (void)size, (void)user;
    snprintf(last_reason, sizeof last_reason, "%s", reason);
}

static inline void reopen_with(const cl_context_properties *properties)
{
    open_device();
    context = clCreateContext(properties, 1, &device, keep_reason, NULL, &made);
    CHECK(made);
    queue = clCreateCommandQueue(context, device, 0, &made);
    CHECK(made);
}

static inline cl_mem new_image(cl_mem_flags flags, cl_image_desc description, void *data)
{
    return clCreateImage(context, flags, &(cl_image_format){CL_RGBA, CL_UNORM_INT8}, &description, data, &made);
}

/* Records a problem unless the last error's reason has these words. */
static inline void expect_reason(const char *words)
{
    if (!strstr(last_reason, words))
        problem("the reason \"%s\" lacks \"%s\"", last_reason, words);
}

#endif
