// global: 1048576*
// args: out:f32:2097152* in:f32:1048576* in:f32:1048576* in:f32:1048576* f32:0.02 f32:0.3
static float normal_below(float x) { return 0.5f * erfc(-x * M_SQRT1_2_F); }

// Black and Scholes's prices of a call and a put.
kernel void options(global float2 *prices, global const float *spots, global const float *strikes,
                    global const float *terms, float rate, float volatility) {
    size_t i = get_global_id(0);
    float spot = 5 + 25 * spots[i], strike = 1 + 99 * strikes[i], years = 0.25f + 10 * terms[i];
    float spread = volatility * sqrt(years), discounted = strike * exp(-rate * years);
    float high = (log(spot / strike) + (rate + volatility * volatility / 2) * years) / spread, low = high - spread;
    float call = spot * normal_below(high) - discounted * normal_below(low);
    prices[i] = (float2)(call, call - spot + discounted);
}
