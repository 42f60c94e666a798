//! Has the texture unit filter 2D images.

use cruller_abi::{Access, ArgKind, ImageType, KernelInfo};

use crate::ir::{Builder, Function};
use crate::kernel::{Hook, hook_calls};

/// The numbers of the arguments whose textures the kernel asks for.
pub fn filtered_images(kernel: Function<'_>, info: &KernelInfo) -> Vec<usize> {
    let queries = hook_calls(kernel).into_iter().filter(|&(hook, _)| hook == Hook::ImageTexture);
    let images = Vec::from_iter(queries.map(|(_, call)| call.operand(0)));
    // A kernel that chooses between images may choose any.
    let chooses = images.iter().any(|image| !image.is_parameter());
    let is_filtered = |&index: &usize| {
        info.args[index].kind == ArgKind::Image(ImageType::D2, Access::ReadOnly)
            && (chooses || images.contains(&kernel.parameter(index)))
    };
    (0..info.args.len()).filter(is_filtered).collect()
}

pub fn lower(function: Function<'_>) {
    let build = Builder::new(function);
    let float = build.float_type();
    for (_, call) in hook_calls(function).into_iter().filter(|&(hook, _)| hook == Hook::FilterTexture) {
        let texel = build.before(call).intrinsic(
            "nvvm.tex.unified.2d.v4f32.f32",
            float.structure(&[float; 4]),
            &call.arguments(),
        );
        call.replace_with(build.build_vector(&[0, 1, 2, 3].map(|channel| build.member(texel, channel))));
    }
}
