#version 450
// Each star adds a little light to one pixel: warm in the core, and blue further out.

layout(location = 0) in vec4 star;
layout(location = 0) out vec3 light;

void main()
{
    light = 0.12 * mix(vec3(1.0, 0.55, 0.25), vec3(0.25, 0.5, 1.0), smoothstep(0.1, 0.6, length(star.xy)));
    gl_Position = vec4(0.85 * star.x, -star.y, 0.0, 1.0);
    gl_PointSize = 1.0;
}
