/* A Vulkan 1.3 renderer that draws stars as points. Any failure ends the program, which also frees all that it made. */
#ifndef RENDERER_H
#define RENDERER_H

#include <stdio.h>
#include <stdlib.h>
#include <vulkan/vulkan.h>

#define FAIL(...) (fprintf(stderr, __VA_ARGS__), fputc('\n', stderr), exit(1))
#define VK(call)                                    \
    do {                                            \
        VkResult result_ = (call);                  \
        if (result_ != VK_SUCCESS)                  \
            FAIL("%s gave %d", #call, result_);     \
    } while (0)

enum { STAR_BYTES = 4 * sizeof(float) };

struct renderer {
    char name[VK_MAX_PHYSICAL_DEVICE_NAME_SIZE];
    uint8_t uuid[VK_UUID_SIZE];
    VkPhysicalDevice physical;
    VkDevice device;
    uint32_t queue_family;
    VkQueue queue;
    VkCommandPool pool;
    VkImage picture;
};

/* Opens the best device, with those of the extensions for sharing that it has. */
struct renderer open_renderer(void);

/* Memory of one of the `allowed` types that has the `wanted` properties. `more` goes in its chain. */
VkDeviceMemory allocate(const struct renderer *renderer, VkDeviceSize size, uint32_t allowed, VkMemoryPropertyFlags wanted,
                        const void *more);

/* Commands that draw a frame, and may be submitted many times. They take the stars over from another API on this GPU
 * and give them back, if `is_exported`. */
VkCommandBuffer record_frame(const struct renderer *renderer, VkBuffer stars, uint32_t count, int is_exported);

/* Waits for the frames so far, and writes the last as a PNG. */
void write_picture(const struct renderer *renderer, const char *path);

#endif
