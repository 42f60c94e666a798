//! Samplers.

use cruller::{Addressing, Filter};
use opencl_sys as cl;

use crate::context::Context;
use crate::entry::create;
use crate::failure::{Result, failure, require};
use crate::handle::{Handle, ObjectKind, Shared, counted};
use crate::pointer::{Out, Properties};
use crate::query::{Answer, flag, handle, list, query, uint, unknown};

pub struct Sampler {
    pub core: cruller::Sampler,
    context: Shared<Context>,
    addressing: u32,
    filter: u32,
    properties: Vec<u64>,
}

impl ObjectKind for Sampler {
    const NAME: &str = "cl_sampler";
    const INVALID: i32 = cl::CL_INVALID_SAMPLER;

    fn context(&self) -> Option<&Context> {
        Some(&self.context)
    }
}

impl Sampler {
    fn new(
        context: Shared<Context>,
        [normalized, addressing, filter]: [u32; 3],
        properties: Vec<u64>,
    ) -> Result<Self> {
        require!(normalized <= 1, CL_INVALID_VALUE, "{normalized} is not a cl_bool");
        let core = cruller::Sampler {
            normalized: normalized != 0,
            addressing: match addressing {
                cl::CL_ADDRESS_NONE => Addressing::None,
                cl::CL_ADDRESS_CLAMP_TO_EDGE => Addressing::ClampToEdge,
                cl::CL_ADDRESS_CLAMP => Addressing::Clamp,
                cl::CL_ADDRESS_REPEAT => Addressing::Repeat,
                cl::CL_ADDRESS_MIRRORED_REPEAT => Addressing::MirroredRepeat,
                _ => return Err(failure!(CL_INVALID_VALUE, "{addressing:#x} is not an addressing mode")),
            },
            filter: match filter {
                cl::CL_FILTER_NEAREST => Filter::Nearest,
                cl::CL_FILTER_LINEAR => Filter::Linear,
                _ => return Err(failure!(CL_INVALID_VALUE, "{filter:#x} is not a filter mode")),
            },
        };
        Ok(Self { core, context, addressing, filter, properties })
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn clCreateSampler(
    context: Handle<Context>,
    normalized: u32,
    addressing: u32,
    filter: u32,
    code: Out<i32>,
) -> Handle<Sampler> {
    create(context, code, || Sampler::new(context.get()?, [normalized, addressing, filter], Vec::new()))
}

#[unsafe(no_mangle)]
pub extern "C" fn clCreateSamplerWithProperties(
    context: Handle<Context>,
    properties: Properties,
    code: Out<i32>,
) -> Handle<Sampler> {
    const NAMES: [u32; 3] =
        [cl::CL_SAMPLER_NORMALIZED_COORDS, cl::CL_SAMPLER_ADDRESSING_MODE, cl::CL_SAMPLER_FILTER_MODE];
    create(context, code, || {
        let context = context.get()?;
        let mut modes = [cl::CL_TRUE, cl::CL_ADDRESS_CLAMP, cl::CL_FILTER_NEAREST];
        for [name, value] in properties.pairs_of_values()? {
            let place = NAMES.iter().position(|&known| u64::from(known) == name);
            let place =
                place.ok_or_else(|| failure!(CL_INVALID_VALUE, "{name:#x} is not a property of samplers"))?;
            modes[place] = value.try_into().unwrap_or(u32::MAX);
        }
        Sampler::new(context, modes, properties.to_vec())
    })
}

counted!(Sampler, clRetainSampler, clReleaseSampler);

query!(clGetSamplerInfo(sampler: Sampler) => describe);

fn describe(sampler: &Shared<Sampler>, name: u32) -> Result<Answer> {
    Ok(match name {
        cl::CL_SAMPLER_REFERENCE_COUNT => uint(sampler.references()),
        cl::CL_SAMPLER_CONTEXT => handle(&sampler.context),
        cl::CL_SAMPLER_NORMALIZED_COORDS => flag(sampler.core.normalized),
        cl::CL_SAMPLER_ADDRESSING_MODE => uint(sampler.addressing),
        cl::CL_SAMPLER_FILTER_MODE => uint(sampler.filter),
        cl::CL_SAMPLER_PROPERTIES => list(&sampler.properties),
        _ => return Err(unknown(name)),
    })
}
