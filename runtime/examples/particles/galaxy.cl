// A disc of stars. The inner ones go round sooner, which winds its two straight arms into a spiral.
// A star is its position in `xy` and its velocity in `zw`. The renderer draws them as they are.

#define CORE 0.12f

float2 pull_at(float2 position)
{
    return -position / (dot(position, position) + CORE * CORE);
}

// A number in (0, 1].
float next_random(uint *state)
{
    *state = *state * 747796405 + 2891336453;
    uint word = ((*state >> ((*state >> 28) + 4)) ^ *state) * 277803737;
    return (((word >> 22 ^ word) >> 8) + 1) * 0x1p-24f;
}

kernel void scatter(global float4 *stars)
{
    uint star = get_global_id(0), state = star * 2654435761u;
    float radius = 0.01f - 0.2f * log(next_random(&state) * next_random(&state));
    float stray = 2 * next_random(&state) - 1;
    float half_turns = star % 2 + 0.5f * stray * fabs(stray);
    float2 outwards = (float2)(cospi(half_turns), sinpi(half_turns)), position = radius * outwards;
    float speed = sqrt(radius * length(pull_at(position))) * (0.94f + 0.12f * next_random(&state));
    stars[star] = (float4)(position, speed * (float2)(-outwards.y, outwards.x));
}

kernel void advance(global float4 *stars, float seconds)
{
    float4 star = stars[get_global_id(0)];
    star.zw += seconds * pull_at(star.xy);
    star.xy += seconds * star.zw;
    stars[get_global_id(0)] = star;
}
