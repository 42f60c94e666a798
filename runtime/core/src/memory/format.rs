//! The texel formats that the builtins read and write. Discriminants are OpenCL's numbers, which kernels see.

use cruller_host::float::DefaultFloatMode;

/// The channels of a texel, in the order of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum ChannelOrder {
    /// Red.
    R = 0x10b0,
    /// Alpha.
    A = 0x10b1,
    /// Red and green.
    Rg = 0x10b2,
    /// Red, green, blue and alpha.
    Rgba = 0x10b5,
    /// Blue, green, red and alpha, of 8 bits each.
    Bgra = 0x10b6,
    /// Alpha, red, green and blue, of 8 bits each.
    Argb = 0x10b7,
    /// One value for all four channels. Not for integers.
    Intensity = 0x10b8,
    /// One value for red, green and blue. Not for integers.
    Luminance = 0x10b9,
}

/// How one channel is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum ChannelType {
    /// An `i8` that stands for -1 to 1.
    Snorm8 = 0x10d0,
    /// An `i16` that stands for -1 to 1.
    Snorm16 = 0x10d1,
    /// A `u8` that stands for 0 to 1.
    Unorm8 = 0x10d2,
    /// A `u16` that stands for 0 to 1.
    Unorm16 = 0x10d3,
    /// An `i8`.
    I8 = 0x10d7,
    /// An `i16`.
    I16 = 0x10d8,
    /// An `i32`.
    I32 = 0x10d9,
    /// A `u8`.
    U8 = 0x10da,
    /// A `u16`.
    U16 = 0x10db,
    /// A `u32`.
    U32 = 0x10dc,
    /// A half-precision float.
    F16 = 0x10dd,
    /// An `f32`.
    F32 = 0x10de,
}

/// How a texel is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    /// The channels.
    pub order: ChannelOrder,
    /// The type of each.
    pub channel: ChannelType,
}

impl ChannelOrder {
    const ALL: [Self; 8] =
        [Self::Rgba, Self::Bgra, Self::Argb, Self::R, Self::Rg, Self::A, Self::Intensity, Self::Luminance];

    /// Which of red, green, blue and alpha each stored channel holds.
    fn components(self) -> &'static [usize] {
        match self {
            Self::R | Self::Intensity | Self::Luminance => &[0],
            Self::A => &[3],
            Self::Rg => &[0, 1],
            Self::Rgba => &[0, 1, 2, 3],
            Self::Bgra => &[2, 1, 0, 3],
            Self::Argb => &[3, 0, 1, 2],
        }
    }
}

impl ChannelType {
    const NON_INTEGER: [Self; 6] =
        [Self::Unorm8, Self::Snorm8, Self::Unorm16, Self::Snorm16, Self::F16, Self::F32];
    const INTEGER: [Self; 6] = [Self::U8, Self::I8, Self::U16, Self::I16, Self::U32, Self::I32];

    fn size(self) -> usize {
        match self {
            Self::Snorm8 | Self::Unorm8 | Self::I8 | Self::U8 => 1,
            Self::Snorm16 | Self::Unorm16 | Self::I16 | Self::U16 | Self::F16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
        }
    }

    /// Converts the bits of a `float`, `int` or `uint` as `write_image` does. The low bytes are the channel.
    fn encode(self, bits: u32) -> u32 {
        let scaled = |scale: f32| (f32::from_bits(bits) * scale).round_ties_even();
        match self {
            Self::Snorm8 => scaled(127.0) as i8 as u32,
            Self::Snorm16 => scaled(32767.0) as i16 as u32,
            Self::Unorm8 => scaled(255.0) as u8 as u32,
            Self::Unorm16 => scaled(65535.0) as u16 as u32,
            Self::I8 => (bits as i32).clamp(i8::MIN.into(), i8::MAX.into()) as u32,
            Self::I16 => (bits as i32).clamp(i16::MIN.into(), i16::MAX.into()) as u32,
            Self::U8 => bits.min(u8::MAX.into()),
            Self::U16 => bits.min(u16::MAX.into()),
            Self::F16 => half::f16::from_f32(f32::from_bits(bits)).to_bits().into(),
            Self::I32 | Self::U32 | Self::F32 => bits,
        }
    }
}

impl Format {
    /// Four bytes a texel, read as 0 to 1.
    pub const RGBA8: Self = Self { order: ChannelOrder::Rgba, channel: ChannelType::Unorm8 };

    /// Every format that images may have.
    pub fn supported() -> impl Iterator<Item = Self> {
        let channels = || ChannelType::NON_INTEGER.into_iter().chain(ChannelType::INTEGER);
        let pairs = ChannelOrder::ALL
            .into_iter()
            .flat_map(move |order| channels().map(move |channel| Self { order, channel }));
        pairs.filter(|format| format.is_supported())
    }

    /// Whether images may have this format.
    pub fn is_supported(self) -> bool {
        match self.order {
            ChannelOrder::Bgra | ChannelOrder::Argb => self.channel.size() == 1,
            ChannelOrder::Intensity | ChannelOrder::Luminance => {
                ChannelType::NON_INTEGER.contains(&self.channel)
            }
            ChannelOrder::R | ChannelOrder::A | ChannelOrder::Rg | ChannelOrder::Rgba => true,
        }
    }

    /// The bytes in one texel.
    pub fn texel_size(self) -> usize {
        self.order.components().len() * self.channel.size()
    }

    /// The texel for a colour. That is red, green, blue and alpha as the bits of `f32`s, or for a format of
    /// integers, of `i32`s or `u32`s.
    pub fn texel(self, colour: [u32; 4]) -> Vec<u8> {
        let _mode = DefaultFloatMode::enter();
        let channels =
            self.order.components().iter().map(|&component| self.channel.encode(colour[component]));
        channels.flat_map(|bits| bits.to_le_bytes().into_iter().take(self.channel.size())).collect()
    }
}
