// Each star adds a little light to one pixel: warm in the core, and blue further out.

struct Point {
    @builtin(position) position: vec4f,
    @location(0) light: vec3f,
}

@vertex
fn place(@location(0) star: vec4f) -> Point {
    let colour = mix(vec3f(1.0, 0.55, 0.25), vec3f(0.25, 0.5, 1.0), smoothstep(0.1, 0.6, length(star.xy)));
    return Point(vec4f(0.85 * star.x, star.y, 0.0, 1.0), 0.12 * colour);
}

@fragment
fn shine(point: Point) -> @location(0) vec4f {
    return vec4f(point.light, 1.0);
}
