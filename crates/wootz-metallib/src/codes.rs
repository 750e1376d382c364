//! The one-byte enumerations of the format. Apple keeps adding values, so each is a number with named constants,
//! and a number that has no name is kept as it is.

use std::fmt::{self, Debug, Display};

macro_rules! codes {
    ($(#[$doc:meta])* $type:ident { $($constant:ident = $number:literal $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub struct $type(pub u8);

        impl $type {
            $(#[doc = concat!("`", $name, "`")]
            pub const $constant: Self = Self($number);)*

            /// The name of this value, or `None` if the number is not known.
            pub fn name(self) -> Option<&'static str> {
                match self.0 {
                    $($number => Some($name),)*
                    _ => None,
                }
            }

            /// The value whose [`name`](Self::name) this is.
            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$constant),)*
                    _ => None,
                }
            }
        }

        impl Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self.name() {
                    Some(name) => f.pad(name),
                    None => f.pad(&format!("unknown({})", self.0)),
                }
            }
        }

        impl Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                Display::fmt(self, f)
            }
        }
    };
}

codes! {
    /// What a function is for. A dynamic library exports `UNQUALIFIED` functions, and Core Image kernels are
    /// `EXTERN`.
    FunctionType {
        VERTEX = 0 "vertex", FRAGMENT = 1 "fragment", KERNEL = 2 "kernel", UNQUALIFIED = 3 "unqualified",
        VISIBLE = 4 "visible", EXTERN = 5 "extern", INTERSECTION = 6 "intersection", MESH = 7 "mesh",
        OBJECT = 8 "object", NONE = 255 "none",
    }
}

codes! {
    /// What a library is for. A symbol companion is a `.metallibsym` file.
    FileType {
        EXECUTABLE = 0 "executable", CORE_IMAGE = 1 "Core Image", DYNAMIC = 2 "dynamic",
        SYMBOL_COMPANION = 3 "symbol companion",
    }
}

codes! {
    /// The operating system that a library was built for. Files before version 1.2.6 leave it `UNSPECIFIED`.
    Platform {
        UNSPECIFIED = 0 "unspecified", MACOS = 1 "macOS", IOS = 2 "iOS", TVOS = 3 "tvOS",
        WATCHOS = 4 "watchOS", BRIDGEOS = 5 "bridgeOS", MAC_CATALYST = 6 "Mac Catalyst",
        IOS_SIMULATOR = 7 "iOS simulator", TVOS_SIMULATOR = 8 "tvOS simulator",
        WATCHOS_SIMULATOR = 9 "watchOS simulator", DRIVERKIT = 10 "DriverKit", VISIONOS = 11 "visionOS",
        VISIONOS_SIMULATOR = 12 "visionOS simulator",
    }
}

codes! {
    /// The type of a function constant, numbered as Metal's `MTLDataType`. Scalars, vectors and matrices are named
    /// as in the shading language.
    DataType {
        NONE = 0 "none", STRUCT = 1 "struct", ARRAY = 2 "array", FLOAT = 3 "float", FLOAT2 = 4 "float2",
        FLOAT3 = 5 "float3", FLOAT4 = 6 "float4", FLOAT2X2 = 7 "float2x2", FLOAT2X3 = 8 "float2x3",
        FLOAT2X4 = 9 "float2x4", FLOAT3X2 = 10 "float3x2", FLOAT3X3 = 11 "float3x3", FLOAT3X4 = 12 "float3x4",
        FLOAT4X2 = 13 "float4x2", FLOAT4X3 = 14 "float4x3", FLOAT4X4 = 15 "float4x4", HALF = 16 "half",
        HALF2 = 17 "half2", HALF3 = 18 "half3", HALF4 = 19 "half4", HALF2X2 = 20 "half2x2",
        HALF2X3 = 21 "half2x3", HALF2X4 = 22 "half2x4", HALF3X2 = 23 "half3x2", HALF3X3 = 24 "half3x3",
        HALF3X4 = 25 "half3x4", HALF4X2 = 26 "half4x2", HALF4X3 = 27 "half4x3", HALF4X4 = 28 "half4x4",
        INT = 29 "int", INT2 = 30 "int2", INT3 = 31 "int3", INT4 = 32 "int4", UINT = 33 "uint",
        UINT2 = 34 "uint2", UINT3 = 35 "uint3", UINT4 = 36 "uint4", SHORT = 37 "short", SHORT2 = 38 "short2",
        SHORT3 = 39 "short3", SHORT4 = 40 "short4", USHORT = 41 "ushort", USHORT2 = 42 "ushort2",
        USHORT3 = 43 "ushort3", USHORT4 = 44 "ushort4", CHAR = 45 "char", CHAR2 = 46 "char2",
        CHAR3 = 47 "char3", CHAR4 = 48 "char4", UCHAR = 49 "uchar", UCHAR2 = 50 "uchar2",
        UCHAR3 = 51 "uchar3", UCHAR4 = 52 "uchar4", BOOL = 53 "bool", BOOL2 = 54 "bool2", BOOL3 = 55 "bool3",
        BOOL4 = 56 "bool4", TEXTURE = 58 "texture", SAMPLER = 59 "sampler", POINTER = 60 "pointer",
        R8UNORM = 62 "r8unorm", R8SNORM = 63 "r8snorm", R16UNORM = 64 "r16unorm", R16SNORM = 65 "r16snorm",
        RG8UNORM = 66 "rg8unorm", RG8SNORM = 67 "rg8snorm", RG16UNORM = 68 "rg16unorm",
        RG16SNORM = 69 "rg16snorm", RGBA8UNORM = 70 "rgba8unorm", SRGBA8UNORM = 71 "srgba8unorm",
        RGBA8SNORM = 72 "rgba8snorm", RGBA16UNORM = 73 "rgba16unorm", RGBA16SNORM = 74 "rgba16snorm",
        RGB10A2 = 75 "rgb10a2", RG11B10F = 76 "rg11b10f", RGB9E5 = 77 "rgb9e5",
        RENDER_PIPELINE = 78 "render_pipeline", COMPUTE_PIPELINE = 79 "compute_pipeline",
        INDIRECT_COMMAND_BUFFER = 80 "indirect_command_buffer", LONG = 81 "long", LONG2 = 82 "long2",
        LONG3 = 83 "long3", LONG4 = 84 "long4", ULONG = 85 "ulong", ULONG2 = 86 "ulong2",
        ULONG3 = 87 "ulong3", ULONG4 = 88 "ulong4", VISIBLE_FUNCTION_TABLE = 115 "visible_function_table",
        INTERSECTION_FUNCTION_TABLE = 116 "intersection_function_table",
        PRIMITIVE_ACCELERATION_STRUCTURE = 117 "primitive_acceleration_structure",
        INSTANCE_ACCELERATION_STRUCTURE = 118 "instance_acceleration_structure", BFLOAT = 121 "bfloat",
        BFLOAT2 = 122 "bfloat2", BFLOAT3 = 123 "bfloat3", BFLOAT4 = 124 "bfloat4",
    }
}
