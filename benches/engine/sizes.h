// The sizes that the host, the OpenCL kernels and the ispc kernels share.
#define SPHERES 262144
#define CLOTH_SIDE 256
#define VERTICES 131072
#define BONES 64
#define KEYS 262144
#define CHUNKS 64
#define DIGITS 256
#define RAYS 16384
#define TRIANGLES 16384
#define MAX_DEPTH 32
#define VOICES 256
#define FRAMES 1024
