#include "renderer.h"

#include <png.h>
#include <string.h>

#include "stars.frag.h"
#include "stars.vert.h"

enum { WIDTH = 640, HEIGHT = 360, MOST_DEVICES = 16, MOST_FAMILIES = 16 };

static const VkFormat FORMAT = VK_FORMAT_R8G8B8A8_UNORM;
static const VkImageSubresourceRange ALL_COLOUR = {VK_IMAGE_ASPECT_COLOR_BIT, .levelCount = 1, .layerCount = 1};

/* The first discrete GPU, or else the first device. */
static VkPhysicalDevice choose_device(void)
{
    VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_3};
    VkInstanceCreateInfo description = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
    VkInstance instance;
    VK(vkCreateInstance(&description, NULL, &instance));
    VkPhysicalDevice devices[MOST_DEVICES];
    uint32_t count = MOST_DEVICES;
    if (vkEnumeratePhysicalDevices(instance, &count, devices) < 0 || count == 0)
        FAIL("Vulkan has no device");
    for (uint32_t i = 0; i < count; i++) {
        VkPhysicalDeviceProperties properties;
        vkGetPhysicalDeviceProperties(devices[i], &properties);
        if (properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU)
            return devices[i];
    }
    return devices[0];
}

static uint32_t graphics_family(VkPhysicalDevice physical)
{
    VkQueueFamilyProperties families[MOST_FAMILIES];
    uint32_t count = MOST_FAMILIES;
    vkGetPhysicalDeviceQueueFamilyProperties(physical, &count, families);
    for (uint32_t i = 0; i < count; i++)
        if (families[i].queueFlags & VK_QUEUE_GRAPHICS_BIT)
            return i;
    FAIL("the device cannot draw");
}

static VkDevice open_device(VkPhysicalDevice physical, uint32_t queue_family)
{
    static const char *const wanted[] = {VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME, VK_KHR_EXTERNAL_SEMAPHORE_FD_EXTENSION_NAME,
                                         VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME};
    const char *enabled[3];
    uint32_t count, enabled_count = 0;
    VK(vkEnumerateDeviceExtensionProperties(physical, NULL, &count, NULL));
    VkExtensionProperties *offered = calloc(count, sizeof *offered);
    VK(vkEnumerateDeviceExtensionProperties(physical, NULL, &count, offered));
    for (int each = 0; each < 3; each++)
        for (uint32_t i = 0; i < count; i++)
            if (strcmp(offered[i].extensionName, wanted[each]) == 0)
                enabled[enabled_count++] = wanted[each];
    free(offered);

    VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueFamilyIndex = queue_family,
                                     .queueCount = 1, .pQueuePriorities = &(float){1}};
    VkPhysicalDeviceVulkan13Features features = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES, .dynamicRendering = VK_TRUE};
    VkDeviceCreateInfo description = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &features,
                                      .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue,
                                      .enabledExtensionCount = enabled_count, .ppEnabledExtensionNames = enabled};
    VkDevice device;
    VK(vkCreateDevice(physical, &description, NULL, &device));
    return device;
}

static VkImage new_picture(const struct renderer *renderer)
{
    VkImageCreateInfo description = {VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO, .imageType = VK_IMAGE_TYPE_2D, .format = FORMAT,
                                     .extent = {WIDTH, HEIGHT, 1}, .mipLevels = 1, .arrayLayers = 1,
                                     .samples = VK_SAMPLE_COUNT_1_BIT,
                                     .usage = VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT | VK_IMAGE_USAGE_TRANSFER_SRC_BIT};
    VkImage picture;
    VkMemoryRequirements needs;
    VK(vkCreateImage(renderer->device, &description, NULL, &picture));
    vkGetImageMemoryRequirements(renderer->device, picture, &needs);
    VkDeviceMemory memory = allocate(renderer, needs.size, needs.memoryTypeBits, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, NULL);
    VK(vkBindImageMemory(renderer->device, picture, memory, 0));
    return picture;
}

struct renderer open_renderer(void)
{
    struct renderer renderer = {.physical = choose_device()};
    VkPhysicalDeviceIDProperties identity = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES};
    VkPhysicalDeviceProperties2 properties = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = &identity};
    vkGetPhysicalDeviceProperties2(renderer.physical, &properties);
    strcpy(renderer.name, properties.properties.deviceName);
    memcpy(renderer.uuid, identity.deviceUUID, VK_UUID_SIZE);

    renderer.queue_family = graphics_family(renderer.physical);
    renderer.device = open_device(renderer.physical, renderer.queue_family);
    vkGetDeviceQueue(renderer.device, renderer.queue_family, 0, &renderer.queue);
    VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, .queueFamilyIndex = renderer.queue_family};
    VK(vkCreateCommandPool(renderer.device, &pool, NULL, &renderer.pool));
    renderer.picture = new_picture(&renderer);
    return renderer;
}

VkDeviceMemory allocate(const struct renderer *renderer, VkDeviceSize size, uint32_t allowed, VkMemoryPropertyFlags wanted,
                        const void *more)
{
    VkPhysicalDeviceMemoryProperties offered;
    vkGetPhysicalDeviceMemoryProperties(renderer->physical, &offered);
    for (uint32_t type = 0; type < offered.memoryTypeCount; type++) {
        if ((allowed >> type & 1) && (offered.memoryTypes[type].propertyFlags & wanted) == wanted) {
            VkMemoryAllocateInfo description = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, more, size, type};
            VkDeviceMemory memory;
            VK(vkAllocateMemory(renderer->device, &description, NULL, &memory));
            return memory;
        }
    }
    FAIL("%s has no memory with the properties %#x", renderer->name, wanted);
}

static VkPipelineShaderStageCreateInfo shader(VkDevice device, VkShaderStageFlagBits stage, const uint32_t *code, size_t size)
{
    VkShaderModuleCreateInfo description = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = size, .pCode = code};
    VkPipelineShaderStageCreateInfo made = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, .stage = stage, .pName = "main"};
    VK(vkCreateShaderModule(device, &description, NULL, &made.module));
    return made;
}

static VkPipeline new_pipeline(VkDevice device)
{
    VkPipelineShaderStageCreateInfo stages[] = {shader(device, VK_SHADER_STAGE_VERTEX_BIT, stars_vert, sizeof stars_vert),
                                                shader(device, VK_SHADER_STAGE_FRAGMENT_BIT, stars_frag, sizeof stars_frag)};
    VkPipelineVertexInputStateCreateInfo vertices = {
        VK_STRUCTURE_TYPE_PIPELINE_VERTEX_INPUT_STATE_CREATE_INFO,
        .vertexBindingDescriptionCount = 1,
        .pVertexBindingDescriptions = &(VkVertexInputBindingDescription){.stride = STAR_BYTES},
        .vertexAttributeDescriptionCount = 1,
        .pVertexAttributeDescriptions = &(VkVertexInputAttributeDescription){.format = VK_FORMAT_R32G32B32A32_SFLOAT}};
    VkPipelineInputAssemblyStateCreateInfo points = {VK_STRUCTURE_TYPE_PIPELINE_INPUT_ASSEMBLY_STATE_CREATE_INFO,
                                                     .topology = VK_PRIMITIVE_TOPOLOGY_POINT_LIST};
    VkPipelineViewportStateCreateInfo view = {VK_STRUCTURE_TYPE_PIPELINE_VIEWPORT_STATE_CREATE_INFO,
                                              .viewportCount = 1, .pViewports = &(VkViewport){0, 0, WIDTH, HEIGHT, 0, 1},
                                              .scissorCount = 1, .pScissors = &(VkRect2D){.extent = {WIDTH, HEIGHT}}};
    VkPipelineRasterizationStateCreateInfo raster = {VK_STRUCTURE_TYPE_PIPELINE_RASTERIZATION_STATE_CREATE_INFO, .lineWidth = 1};
    VkPipelineMultisampleStateCreateInfo samples = {VK_STRUCTURE_TYPE_PIPELINE_MULTISAMPLE_STATE_CREATE_INFO,
                                                    .rasterizationSamples = VK_SAMPLE_COUNT_1_BIT};
    VkPipelineColorBlendAttachmentState add = {
        VK_TRUE, VK_BLEND_FACTOR_ONE, VK_BLEND_FACTOR_ONE, VK_BLEND_OP_ADD,
        .colorWriteMask = VK_COLOR_COMPONENT_R_BIT | VK_COLOR_COMPONENT_G_BIT | VK_COLOR_COMPONENT_B_BIT};
    VkPipelineColorBlendStateCreateInfo blend = {VK_STRUCTURE_TYPE_PIPELINE_COLOR_BLEND_STATE_CREATE_INFO,
                                                 .attachmentCount = 1, .pAttachments = &add};
    VkPipelineRenderingCreateInfo target = {VK_STRUCTURE_TYPE_PIPELINE_RENDERING_CREATE_INFO,
                                            .colorAttachmentCount = 1, .pColorAttachmentFormats = &FORMAT};
    VkGraphicsPipelineCreateInfo description = {VK_STRUCTURE_TYPE_GRAPHICS_PIPELINE_CREATE_INFO, &target,
                                                .stageCount = 2, .pStages = stages, .pVertexInputState = &vertices,
                                                .pInputAssemblyState = &points, .pViewportState = &view,
                                                .pRasterizationState = &raster, .pMultisampleState = &samples,
                                                .pColorBlendState = &blend};
    VkPipelineLayoutCreateInfo no_resources = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO};
    VK(vkCreatePipelineLayout(device, &no_resources, NULL, &description.layout));
    VkPipeline pipeline;
    VK(vkCreateGraphicsPipelines(device, VK_NULL_HANDLE, 1, &description, NULL, &pipeline));
    return pipeline;
}

static VkCommandBuffer begin_commands(const struct renderer *renderer)
{
    VkCommandBufferAllocateInfo one = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = renderer->pool,
                                       .commandBufferCount = 1};
    VkCommandBufferBeginInfo begin = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                      .flags = VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT};
    VkCommandBuffer commands;
    VK(vkAllocateCommandBuffers(renderer->device, &one, &commands));
    VK(vkBeginCommandBuffer(commands, &begin));
    return commands;
}

static void change_layout(VkCommandBuffer commands, VkImage picture, VkImageLayout from, VkImageLayout to)
{
    VkImageMemoryBarrier barrier = {VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER, NULL, VK_ACCESS_MEMORY_WRITE_BIT,
                                    VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT, from, to,
                                    VK_QUEUE_FAMILY_IGNORED, VK_QUEUE_FAMILY_IGNORED, picture, ALL_COLOUR};
    VkPipelineStageFlags all = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    vkCmdPipelineBarrier(commands, all, all, 0, 0, NULL, 0, NULL, 1, &barrier);
}

static void change_owner(VkCommandBuffer commands, VkBuffer stars, uint32_t from, uint32_t to)
{
    VkBufferMemoryBarrier barrier = {VK_STRUCTURE_TYPE_BUFFER_MEMORY_BARRIER, NULL, 0, VK_ACCESS_VERTEX_ATTRIBUTE_READ_BIT,
                                     from, to, stars, 0, VK_WHOLE_SIZE};
    VkPipelineStageFlags all = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    vkCmdPipelineBarrier(commands, all, all, 0, 0, NULL, 1, &barrier, 0, NULL);
}

VkCommandBuffer record_frame(const struct renderer *renderer, VkBuffer stars, uint32_t count, int is_exported)
{
    VkImageViewCreateInfo view = {VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO, .image = renderer->picture,
                                  .viewType = VK_IMAGE_VIEW_TYPE_2D, .format = FORMAT, .subresourceRange = ALL_COLOUR};
    VkRenderingAttachmentInfo target = {VK_STRUCTURE_TYPE_RENDERING_ATTACHMENT_INFO,
                                        .imageLayout = VK_IMAGE_LAYOUT_COLOR_ATTACHMENT_OPTIMAL,
                                        .loadOp = VK_ATTACHMENT_LOAD_OP_CLEAR, .clearValue.color.float32 = {0, 0, 0, 1}};
    VK(vkCreateImageView(renderer->device, &view, NULL, &target.imageView));
    VkRenderingInfo pass = {VK_STRUCTURE_TYPE_RENDERING_INFO, .renderArea.extent = {WIDTH, HEIGHT}, .layerCount = 1,
                            .colorAttachmentCount = 1, .pColorAttachments = &target};

    VkCommandBuffer commands = begin_commands(renderer);
    if (is_exported)
        change_owner(commands, stars, VK_QUEUE_FAMILY_EXTERNAL, renderer->queue_family);
    change_layout(commands, renderer->picture, VK_IMAGE_LAYOUT_UNDEFINED, target.imageLayout);
    vkCmdBeginRendering(commands, &pass);
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_GRAPHICS, new_pipeline(renderer->device));
    vkCmdBindVertexBuffers(commands, 0, 1, &stars, &(VkDeviceSize){0});
    vkCmdDraw(commands, count, 1, 0, 0);
    vkCmdEndRendering(commands);
    if (is_exported)
        change_owner(commands, stars, renderer->queue_family, VK_QUEUE_FAMILY_EXTERNAL);
    VK(vkEndCommandBuffer(commands));
    return commands;
}

void write_picture(const struct renderer *renderer, const char *path)
{
    VkBufferCreateInfo description = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = 4 * WIDTH * HEIGHT,
                                      .usage = VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    VkBuffer buffer;
    VkMemoryRequirements needs;
    VK(vkCreateBuffer(renderer->device, &description, NULL, &buffer));
    vkGetBufferMemoryRequirements(renderer->device, buffer, &needs);
    VkDeviceMemory memory = allocate(renderer, needs.size, needs.memoryTypeBits, VK_MEMORY_PROPERTY_HOST_COHERENT_BIT, NULL);
    VK(vkBindBufferMemory(renderer->device, buffer, memory, 0));

    VkCommandBuffer commands = begin_commands(renderer);
    VkImageLayout source = VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL;
    VkBufferImageCopy whole = {.imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, .layerCount = 1}, .imageExtent = {WIDTH, HEIGHT, 1}};
    VkMemoryBarrier to_host = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_TRANSFER_WRITE_BIT, VK_ACCESS_HOST_READ_BIT};
    change_layout(commands, renderer->picture, VK_IMAGE_LAYOUT_COLOR_ATTACHMENT_OPTIMAL, source);
    vkCmdCopyImageToBuffer(commands, renderer->picture, source, buffer, 1, &whole);
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &to_host, 0, NULL, 0, NULL);
    VK(vkEndCommandBuffer(commands));
    VkSubmitInfo submission = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
    VK(vkQueueSubmit(renderer->queue, 1, &submission, VK_NULL_HANDLE));
    VK(vkQueueWaitIdle(renderer->queue));

    void *pixels;
    VK(vkMapMemory(renderer->device, memory, 0, VK_WHOLE_SIZE, 0, &pixels));
    png_image image = {.version = PNG_IMAGE_VERSION, .width = WIDTH, .height = HEIGHT, .format = PNG_FORMAT_RGBA};
    if (!png_image_write_to_file(&image, path, 0, pixels, 0, NULL))
        FAIL("%s: %s", path, image.message);
}
