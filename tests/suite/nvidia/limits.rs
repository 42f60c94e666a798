//! Kernels that take all that the device advertises.

use crate::support::Case;

/// 48 KiB, in sizes that padding would take past that.
pub fn full_local_variables() -> Case {
    full_local_memory("", "", "local char a[3]; local int b[1]; local long c[6143]; local char d[1];")
}

pub fn full_local_arguments() -> Case {
    let parameters = ", local char *a, local int *b, local long *c";
    full_local_memory("local:4 local:4 local:49144", parameters, "local char *d = a + 3;")
}

fn full_local_memory(args: &str, parameters: &str, variables: &str) -> Case {
    let source = format!(
        "// global: 64\n// local: 64\n// args: out:i32:64 {args}
        kernel void full(global int *out{parameters}) {{
            {variables}
            int id = get_local_id(0);
            for (int i = id; i < 6143; i += 64) c[i] = i;
            if (id < 3) a[id] = id + 1;
            if (id == 63) b[0] = 1 << 20, d[0] = 9;
            barrier(CLK_LOCAL_MEM_FENCE);
            out[id] = a[id % 3] + b[0] + c[6142 - id] + c[id] * 2 + d[0];
        }}"
    );
    Case::parse("full", &source)
}

/// The descriptors of 106 images fit among the parameters, and those of 107 do not.
pub fn images(count: usize) -> Case {
    with_images(count, &|index| match index % 53 {
        0 => format!("sum += (uint)(255.5f * read_imagef(i{index}, (int2)(id, 0)).x);\n"),
        _ => format!("sum = 3 * sum + get_image_width(i{index});\n"),
    })
}

/// With their textures, 66 fit. Each is read at a texel's centre, where every filter agrees.
pub fn filtered_images(count: usize) -> Case {
    with_images(count, &|index| {
        format!(
            "sum = 3 * sum + (uint)rint(255 * read_imagef(i{index}, linear, (float2)(id + 0.5f, 0.5f)).y);\n"
        )
    })
}

fn with_images(count: usize, use_of: &dyn Fn(usize) -> String) -> Case {
    let each = |text: &dyn Fn(usize) -> String| (0..count).map(text).collect::<String>();
    let source = format!(
        "// global: 2\n// args: out:i32:2{}\nkernel void images(global uint *out{}) {{
            const sampler_t linear = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR;
            uint id = get_global_id(0), sum = 0;\n{}out[id] = sum; }}",
        each(&|index| format!(" image:{}x1", index + 2)),
        each(&|index| format!(", read_only image2d_t i{index}")),
        each(use_of),
    );
    Case::parse("images", &source)
}
