//! Every type of the `AIRR` schema, under Apple's names. Fields are in slot order; `= n` gives a default other
//! than zero. Tables refer to one another without cycles, which is what bounds the decoder's recursion.

use super::{Enumeration, FieldType, Kind, Type};

schema! {
    enums {
        AccessQualifier { Invalid = 0, Read = 1, Write = 2, ReadWrite = 3, Sample = 4 }
        AddressSpace {
            Private = 0, Global = 1, Constant = 2, Local = 3, ThreadgroupImageblock = 4, RayData = 5,
            ObjectData = 6, MeshData = 7, IntersectionResult = 9, Invalid = 255
        }
        DepthQualifier { Invalid = 0, Any = 1, Greater = 2, Less = 3 }
        ImageblockLayout { Invalid = 0, Explicit = 1, Implicit = 2 }
        InterpolationQualifier { None = 0, Perspective = 1, Flat = 2, NoPerspective = 3, VertexValue = 4 }
        PatchKind { Triangle = 0, Quad = 1 }
        PrimitiveKind { Triangle = 0, BoundingBox = 1, Curve = 2 }
        RoundingMode { Native = 0, RTNE = 1, RTZ = 2 }
        SamplingQualifier { None = 0, Center = 1, Centroid = 2, Sample = 3, InterpolationFunction = 4 }
        TensorKind { Handle = 0, Inline = 1 }
        Topology { Invalid = 0, Point = 1, Line = 2, Triangle = 3 }
    }

    plain {
        Struct Version { major: u32, minor: u32, sub_minor: u32 }
        Struct BitfieldInfo { bit_offset: u32, bit_size: u32, storage_size: u32 }
        Table Reflection {
            version: Version, nodes: [Node], fragment_functions: [NodeId], intersection_functions: [NodeId],
            kernel_functions: [NodeId], vertex_functions: [NodeId], visible_functions: [NodeId],
            mesh_functions: [NodeId], object_functions: [NodeId], function_constants: [NodeId],
            static_local_allocations: [LocalAllocation], emulations: [NodeId], global_bindings: [NodeId],
            visible_function_references: [NodeId], ci_functions: [NodeId]
        }
        Table LocalAllocation { size: u32, alignment: u32 }
        Table StitchingInfo { return_type: NodeId, arguments: [NodeId] }
        Table StructTypeInfoField {
            struct_type_info: NodeId, offset: u32, size: u32, array_entries: u32, type_name: string,
            field_name: string, attribute_name: string, indirect_argument: NodeId,
            indirect_location: UIntValue, raster_order_group: UIntValue, render_target_index: UIntValue,
            inline_type_info: NodeId
        }
    }

    nodes {
        // Functions
        FragmentFunction = 1 {
            #[required] name: string, return_type: [NodeId], arguments: [NodeId],
            early_fragment_tests: bool, user_annotation: NodeId
        }
        KernelFunction = 2 {
            #[required] name: string, return_types: [NodeId], arguments: [NodeId], vec_type_hint: NodeId,
            workgroup_size: NodeId, workgroup_size_hint: NodeId, workgroup_max_size: NodeId,
            user_annotation: NodeId
        }
        VertexFunction = 3 {
            #[required] name: string, return_types: [NodeId], arguments: [NodeId], patch: NodeId,
            user_annotation: NodeId
        }
        VisibleFunction = 4 {
            #[required] name: string, stitching_info: StitchingInfo, user_annotation: NodeId
        }
        IntersectionFunction = 5 {
            #[required] name: string, return_types: [NodeId], arguments: [NodeId],
            primitive_kind: PrimitiveKind, instancing: bool, triangle_data: bool, world_space_data: bool,
            primitive_motion: bool, instance_motion: bool, extended_limits: bool, curve_data: bool,
            multi_level_instancing: u32, intersection_function_buffer: bool, user_data: bool,
            user_annotation: NodeId
        }
        MeshFunction = 6 {
            #[required] name: string, return_types: [NodeId], arguments: [NodeId],
            workgroup_max_size: NodeId, user_annotation: NodeId, workgroup_size: NodeId
        }
        ObjectFunction = 7 {
            #[required] name: string, return_types: [NodeId], arguments: [NodeId],
            workgroup_max_size: NodeId, max_mesh_workgroups: NodeId, user_annotation: NodeId,
            workgroup_size: NodeId
        }
        CIFunction = 8 {
            #[required] name: string, return_types: [NodeId], arguments: [NodeId], user_annotation: NodeId
        }

        // Attributes of functions
        VecTypeHintFnAttr = 4096 { type_name: string }
        WorkgroupSizeFnAttr = 4097, WorkgroupSizeHintFnAttr = 4098 {
            width: UIntValue, height: UIntValue, depth: UIntValue
        }
        WorkgroupMaxSizeFnAttr = 4099 { size: UIntValue }
        PatchFnAttr = 4100 { kind: PatchKind, control_points: UIntValue }
        MaxMeshWorkgroupsFnAttr = 4101 { workgroups: UIntValue }
        UserAnnotationFnAttr = 4102 { annotation: string }

        // Arguments that are bound to resources
        BufferArg = 262144, IndirectBufferArg = 262148 {
            function_constant: bool, buffer_size: UIntValue, location_index: UIntValue,
            location_count: UIntValue, access_qualifier: AccessQualifier,
            address_space: AddressSpace = 1 /* Global */, struct_type_info: NodeId,
            raster_order_group: UIntValue, type_size: UIntValue, type_align: UIntValue, type_name: string,
            name: string, unused: bool, inline_type_info: NodeId
        }
        SamplerArg = 262145, CommandBufferArg = 262150, ComputePipelineStateArg = 262151,
        RenderPipelineStateArg = 262152, DepthStencilStateArg = 262158, FunctionHandleArg = 262159 {
            function_constant: bool, location_index: UIntValue, location_count: UIntValue,
            #[required] type_name: string, name: string, unused: bool
        }
        TextureArg = 262146, VisibleFunctionTableArg = 262153, IntersectionFunctionTableArg = 262154,
        InstanceAccelerationStructureArg = 262155, PrimitiveAccelerationStructureArg = 262156,
        TensorArg = 262160 {
            function_constant: bool, location_index: UIntValue, location_count: UIntValue,
            access_qualifier: AccessQualifier, raster_order_group: UIntValue, #[required] type_name: string,
            name: string, unused: bool
        }
        ConstantArg = 262147 {
            function_constant: bool, location_index: UIntValue, location_count: UIntValue,
            struct_type_info: NodeId, #[required] type_size: UIntValue, #[required] type_align: UIntValue,
            type_name: string, name: string, unused: bool
        }
        IndirectConstantArg = 262149, BufferStrideArg = 262157 {
            function_constant: bool, location_index: UIntValue, location_count: UIntValue,
            type_name: string, name: string, unused: bool
        }

        // Inputs of kernels
        ThreadPositionInGridArg = 266240, ThreadsPerGridArg = 266241, ThreadgroupPositionInGridArg = 266242,
        ThreadgroupsPerGridArg = 266243, ThreadPositionInThreadgroupArg = 266244,
        ThreadsPerThreadgroupArg = 266245, DispatchThreadsPerThreadgroupArg = 266246,
        ThreadIndexInThreadgroupArg = 266247, ThreadExecutionWidthArg = 266248,
        StageInGridOriginArg = 266250, StageInGridSizeArg = 266251, ThreadIndexInSimdgroupArg = 266252,
        ThreadsPerSimdgroupArg = 266253, SimdgroupIndexInThreadgroupArg = 266254,
        SimdgroupsPerThreadgroupArg = 266255, DispatchSimdgroupsPerThreadgroupArg = 266256,
        ThreadIndexInQuadgroupArg = 266257, QuadgroupIndexInThreadgroupArg = 266258,
        QuadgroupsPerThreadgroupArg = 266259, DispatchQuadgroupsPerThreadgroupArg = 266260 {
            function_constant: bool, #[required] type_name: string, name: string, unused: bool
        }
        StageInArg = 266249 {
            function_constant: bool, location_index: UIntValue, location_count: UIntValue,
            #[required] type_name: string, name: string, unused: bool
        }

        // Constants and layouts
        FunctionConstant = 524288 {
            #[required] type_name: string, #[required] name: string, index: u32, required: bool
        }
        StructTypeInfo = 524289 { fields: [StructTypeInfoField] }
        StitchingArgument = 524290 { #[required] type: NodeId, name: string }
        MeshTypeInfo = 524291 {
            vertex_types: [NodeId], primitive_types: [NodeId], max_vertices: u32, max_primitives: u32,
            topology: Topology = 1 /* Point */
        }
        GlobalBinding = 524292 { #[required] name: string, #[required] argument: NodeId }
        InlineTypeInfo = 524293 {
            address_space: AddressSpace = 255 /* Invalid */, inline_type_info: NodeId,
            struct_type_info: NodeId, size: u32, alignment: u32, array_entries: u32, type_name: string,
            indirect_argument: NodeId, indirect_location: UIntValue
        }
        VisibleFunctionReference = 524294 { #[required] function_name: string }

        // Inputs of the other kinds of function
        BaseInstanceArg = 270336, BaseVertexArg = 270337, InstanceIDArg = 270338, VertexIDArg = 270339,
        ControlPointIndexBufferArg = 270341, PatchIDArg = 270342, PositionInPatchArg = 270343,
        AmplificationCountArg = 270350, AmplificationIDArg = 270351, FrontFacingArg = 274433,
        PointCoordArg = 274435, RenderTargetArrayIndexArg = 274437, SampleIDArg = 274438,
        ViewportArrayIndexArg = 274440, PrimitiveIDArg = 274446, PixelPositionInTileArg = 278528,
        PixelsPerTileArg = 278529, TileIndexArg = 278530, OriginArg = 282625, DirectionArg = 282626,
        MinDistanceArg = 282627, MaxDistanceArg = 282628, DistanceArg = 282629,
        WorldSpaceOriginArg = 282630, WorldSpaceDirectionArg = 282631, GeometryIDArg = 282632,
        UserInstanceIDArg = 282633, GeometryIntersectionFunctionTableOffsetArg = 282634,
        InstanceIntersectionFunctionTableOffsetArg = 282635, OpaquePrimitiveArg = 282636,
        ObjectToWorldTransformArg = 282637, WorldToObjectTransformArg = 282638, TimeArg = 282639,
        KeyFrameCountArg = 282640, MotionStartTimeArg = 282641, MotionEndTimeArg = 282642,
        PrimitiveDataArg = 282643, InstanceIDCountArg = 282644, UserInstanceIDCountArg = 282645,
        CurveParameterArg = 282646, FunctionIDArg = 282647, MeshGridPropertiesArg = 290816 {
            function_constant: bool, #[required] type_name: string, name: string, unused: bool
        }
        VertexInputArg = 270340, PatchInputArg = 270344, ControlPointField = 270346 {
            function_constant: bool, location_index: UIntValue, location_count: UIntValue,
            #[required] type_name: string, name: string, unused: bool
        }
        ControlPointInputArg = 270345 { function_constant: bool, fields: [NodeId], unused: bool }
        FragmentInputArg = 274432 {
            function_constant: bool, #[required] attribute_name: string, location: UIntValue,
            sampling_qualifier: SamplingQualifier, interpolation_qualifier: InterpolationQualifier,
            #[required] type_name: string, name: string, unused: bool
        }
        PositionArg = 274434 {
            function_constant: bool, sampling_qualifier: SamplingQualifier = 1 /* Center */,
            interpolation_qualifier: InterpolationQualifier = 3 /* NoPerspective */,
            #[required] type_name: string, name: string, unused: bool
        }
        RenderTargetArg = 274436 {
            function_constant: bool, render_target_index: UIntValue, raster_order_group: UIntValue,
            #[required] type_name: string, name: string, unused: bool
        }
        SampleMaskArg = 274439 {
            function_constant: bool, post_depth_coverage: bool, #[required] type_name: string, name: string,
            unused: bool
        }
        BarycentricCoordArg = 274445 {
            function_constant: bool, sampling_qualifier: SamplingQualifier,
            interpolation_qualifier: InterpolationQualifier, #[required] type_name: string, name: string,
            unused: bool
        }
        ImageblockArg = 278531 {
            function_constant: bool, data_size: UIntValue, struct_type_info: NodeId,
            alias_all_render_targets: bool, alias_render_target_index: UIntValue,
            #[required] type_align: UIntValue, type_name: string, name: string, unused: bool
        }
        ImageblockDataArg = 278532 {
            function_constant: bool, #[required] data_size: UIntValue, struct_type_info: NodeId,
            master: NodeId, alias_all_render_targets: bool, alias_render_target_index: UIntValue,
            #[required] type_align: UIntValue, type_name: string, name: string, unused: bool
        }
        PayloadArg = 282624 {
            function_constant: bool, struct_type_info: NodeId, #[required] type_size: UIntValue,
            #[required] type_align: UIntValue, type_name: string, name: string, unused: bool,
            inline_type_info: NodeId
        }
        UserDataBufferArg = 282648 {
            function_constant: bool, access_qualifier: AccessQualifier, inline_type_info: NodeId,
            struct_type_info: NodeId, type_size: UIntValue, type_align: UIntValue, type_name: string,
            name: string, unused: bool
        }
        MeshArg = 286720 {
            function_constant: bool, mesh_type_info: NodeId, type_name: string, name: string, unused: bool
        }
        CIArrayArg = 294912 {
            inline_type_info: NodeId, struct_type_info: NodeId, #[required] type_size: UIntValue,
            #[required] type_align: UIntValue, #[required] type_name: string, name: string
        }
        CIPaddingArg = 294913 {}
        CIPointerArg = 294914 {
            access_qualifier: AccessQualifier, address_space: AddressSpace = 1 /* Global */,
            inline_type_info: NodeId, struct_type_info: NodeId, #[required] type_size: UIntValue,
            #[required] type_align: UIntValue, #[required] type_name: string, name: string
        }
        CIStructArg = 294915 { struct_type_info: NodeId, #[required] type_name: string, name: string }
        CITextureArg = 294916 {
            #[required] location_count: UIntValue, access_qualifier: AccessQualifier,
            #[required] type_name: string, name: string
        }
        CIBuiltinArg = 294917, CIMatrixArg = 294918, CISamplerArg = 294919, CIImageblockArg = 294920 {
            #[required] type_name: string, name: string
        }

        // Results
        ClipDistanceRet = 131072 {
            function_constant: bool, array_size: UIntValue, shared: bool, #[required] type_name: string,
            name: string
        }
        PointSizeRet = 131073, RenderTargetArrayIndexRet = 131075, ViewportArrayIndexRet = 131077,
        PrimitiveCulledRet = 143362, PrimitiveIDRet = 143363 {
            function_constant: bool, shared: bool, #[required] type_name: string, name: string
        }
        PositionRet = 131074 {
            function_constant: bool, invariant: bool, shared: bool, #[required] type_name: string,
            name: string
        }
        VertexOutputRet = 131076 {
            function_constant: bool, #[required] attribute_name: string, location: UIntValue, shared: bool,
            #[required] type_name: string, name: string
        }
        RenderTargetRet = 135168 {
            function_constant: bool, render_target_index: UIntValue, blend_source_index: UIntValue,
            raster_order_group: UIntValue, rounding_mode: RoundingMode, #[required] type_name: string,
            name: string
        }
        DepthRet = 135169 {
            function_constant: bool, depth_qualifier: DepthQualifier, #[required] type_name: string,
            name: string
        }
        StencilRet = 135170, SampleMaskRet = 135171, AcceptIntersectionRet = 139264,
        ContinueSearchRet = 139265, DistanceRet = 139266 {
            function_constant: bool, #[required] type_name: string, name: string
        }
        ImageblockDataRet = 135172 {
            function_constant: bool, data_size: UIntValue, struct_type_info: NodeId, master: NodeId,
            alias_all_render_targets: bool, alias_render_target_index: UIntValue,
            #[required] type_align: UIntValue, type_name: string, name: string
        }
        MeshPrimitiveDataRet = 143360, MeshVertexDataRet = 143361 {
            function_constant: bool, id: u32, #[required] attribute_name: string, shared: bool,
            #[required] type_name: string, name: string
        }
        CIPointerRet = 147456 {
            access_qualifier: AccessQualifier, address_space: AddressSpace = 1 /* Global */,
            inline_type_info: NodeId, struct_type_info: NodeId, #[required] type_size: UIntValue,
            #[required] type_align: UIntValue, #[required] type_name: string
        }
        CIStructRet = 147457 { #[required] struct_type_info: NodeId, #[required] type_name: string }
        CITextureRet = 147458 {
            #[required] location_count: UIntValue, access_qualifier: AccessQualifier,
            #[required] type_name: string
        }
        CIBuiltinRet = 147459, CIMatrixRet = 147460, CISamplerRet = 147461, CIImageblockRet = 147462 {
            #[required] type_name: string, name: string
        }

        // Types of the language
        OpaqueType = 528384 { size: u32, alignment: u32, qualifiers: [NodeId], #[required] name: string }
        VoidType = 528385 { size: u32, alignment: u32, qualifiers: [NodeId] }
        BoolType = 528386, CharType = 528387, UCharType = 528388 {
            size: u32 = 1, alignment: u32 = 1, qualifiers: [NodeId]
        }
        ShortType = 528389, UShortType = 528390, HalfType = 528397, BFloatType = 528400 {
            size: u32 = 2, alignment: u32 = 2, qualifiers: [NodeId]
        }
        IntType = 528391, UIntType = 528392, FloatType = 528398 {
            size: u32 = 4, alignment: u32 = 4, qualifiers: [NodeId]
        }
        LongType = 528393, ULongType = 528394, DoubleType = 528399 {
            size: u32 = 8, alignment: u32 = 8, qualifiers: [NodeId]
        }
        LLongType = 528395, ULLongType = 528396 { size: u32 = 16, alignment: u32 = 16, qualifiers: [NodeId] }
        VectorType = 528401, PackedVectorType = 528402, ArrayType = 528408 {
            size: u32, alignment: u32, qualifiers: [NodeId], #[required] element_type: NodeId,
            num_elements: u32
        }
        MatrixType = 528403 {
            size: u32, alignment: u32, qualifiers: [NodeId], #[required] element_type: NodeId,
            num_columns: u32, num_rows: u32
        }
        FunctionType = 528404 {
            size: u32, alignment: u32, qualifiers: [NodeId], #[required] return_type: NodeId,
            param_types: [NodeId]
        }
        PointerType = 528405, LValueReferenceType = 528406, RValueReferenceType = 528407 {
            size: u32, alignment: u32, qualifiers: [NodeId], #[required] pointee_type: NodeId
        }
        EnumType = 528409 {
            size: u32, alignment: u32, qualifiers: [NodeId], name: string, underlying_type: NodeId
        }
        RecordBase = 528410 { offset: u32, alignment: u32, #[required] type: NodeId }
        RecordField = 528411 {
            offset: u32, alignment: u32, #[required] type: NodeId, name: string, attributes: [NodeId],
            bitfield: BitfieldInfo
        }
        StructType = 528412, UnionType = 528413 {
            size: u32, alignment: u32, qualifiers: [NodeId], name: string, members: [NodeId]
        }

        // Types of the standard library
        ArrayOfType = 532480 {
            size: u32, alignment: u32, qualifiers: [NodeId], #[required] element_type: NodeId,
            num_elements: u32
        }
        ArrayRefOfType = 532481 {
            size: u32, alignment: u32, qualifiers: [NodeId], #[required] element_type: NodeId
        }
        Texture1dType = 532482, Texture1dArrayType = 532483, Texture2dType = 532484,
        Texture2dArrayType = 532485, Texture3dType = 532486, TextureCubeType = 532487,
        TextureCubeArrayType = 532488, Texture2dMsType = 532489, Texture2dMsArrayType = 532490,
        TextureBuffer1dType = 532491, Depth2dType = 532492, Depth2dArrayType = 532493,
        DepthCubeType = 532494, DepthCubeArrayType = 532495, Depth2dMsType = 532496,
        Depth2dMsArrayType = 532497 {
            size: u32, alignment: u32, qualifiers: [NodeId], #[required] channel_type: NodeId,
            access_qualifier: AccessQualifier
        }
        SamplerType = 532498, CommandBufferType = 532517, ComputePipelineStateType = 532518,
        RenderPipelineStateType = 532519, MeshGridPropertiesType = 532525, DepthStencilStateType = 532528,
        FunctionHandleType = 532529 { size: u32, alignment: u32, qualifiers: [NodeId] }
        PatchControlPointType = 532499 {
            size: u32, alignment: u32, qualifiers: [NodeId], #[required] control_point_type: NodeId
        }
        ImageblockType = 532500 {
            size: u32, alignment: u32, qualifiers: [NodeId], layout: ImageblockLayout,
            #[required] data_type: NodeId
        }
        R8UNormType = 532501, R8SNormType = 532502, R16UNormType = 532503, R16SNormType = 532504,
        RG8UNormType = 532505, RG8SNormType = 532506, RG16UNormType = 532507, RG16SNormType = 532508,
        RGBA8UNormType = 532509, RGBA8SNormType = 532510, RGBA16UNormType = 532511,
        RGBA16SNormType = 532512, SRGBA8UNormType = 532513, RGB10A2Type = 532514, RG11B10FType = 532515,
        RGB9E5Type = 532516 { size: u32, alignment: u32, qualifiers: [NodeId], #[required] alu_type: NodeId }
        InterpolantType = 532520 {
            size: u32, alignment: u32, qualifiers: [NodeId], perspective: bool,
            #[required] value_type: NodeId
        }
        VisibleFunctionTableType = 532521 {
            size: u32, alignment: u32, qualifiers: [NodeId], #[required] function_type: NodeId
        }
        IntersectionFunctionTableType = 532522 {
            size: u32, alignment: u32, qualifiers: [NodeId], instancing: bool, triangle_data: bool,
            world_space_data: bool, primitive_motion: bool, instance_motion: bool, extended_limits: bool,
            curve_data: bool, multi_level_instancing: u32
        }
        AccelerationStructureType = 532523 {
            size: u32, alignment: u32, qualifiers: [NodeId], instancing: bool, primitive_motion: bool,
            instance_motion: bool
        }
        MeshType = 532524 {
            size: u32, alignment: u32, qualifiers: [NodeId], #[required] vertex_type: NodeId,
            #[required] primitive_type: NodeId, max_vertices: u32, max_primitives: u32, topology: Topology
        }
        VertexValueType = 532527 {
            size: u32, alignment: u32, qualifiers: [NodeId], #[required] underlying_type: NodeId
        }
        IntersectionFunctionHandleType = 532530 {
            size: u32, alignment: u32, qualifiers: [NodeId], intersection_function_buffer: bool,
            instancing: bool, multi_level_instancing: u32, triangle_data: bool, curve_data: bool,
            world_space_data: bool, user_data: bool, primitive_motion: bool, instance_motion: bool,
            extended_limits: bool
        }
        ExtentsType = 532531 {
            size: u32, alignment: u32, qualifiers: [NodeId], #[required] index_type: NodeId,
            #[required] extents: [u64]
        }
        TensorType = 532532 {
            size: u32, alignment: u32, qualifiers: [NodeId], #[required] element_type: NodeId,
            #[required] extents_type: NodeId, kind: TensorKind
        }

        // Qualifiers, attributes of members, and emulated meshes
        AddressSpaceTypeQual = 536576 { address_space: AddressSpace }
        ClipDistanceAttr = 540672, PointSizeAttr = 540675, PositionAttr = 540676,
        PrimitiveCulledAttr = 540677, PrimitiveIDAttr = 540678, RenderTargetArrayIndexAttr = 540680,
        ViewportArrayIndexAttr = 540681, InvariantAttr = 540683, SharedAttr = 540684 {}
        FunctionConstantPredicateAttr = 540673 { predicate: BoolValue }
        LocationIndexAttr = 540674 { index: UIntValue, count: UIntValue }
        RenderTargetAttr = 540679 { index: UIntValue }
        UserAttr = 540682 { #[required] name: string }
        MeshEmulationValueGroup = 544768 {
            value_alignment: u32, value_size: u32, max_value_count: u32, member_type: NodeId,
            member_index: u32
        }
        MeshEmulationBlock = 544769 { value_groups: [NodeId] }
        MeshEmulationMeshLayout = 544770 {
            max_vertices: u32, max_primitives: u32, max_indices: u32, max_indices_padding: u32,
            #[required] vertices_primitives_block: NodeId, primitive_culled_block: NodeId
        }
        MeshEmulationMeshKernel = 544771, MeshEmulationMeshVertex = 544772 {
            #[required] function: string, emulation_buffer_index: u32, layout: NodeId
        }
        MeshEmulationObjectKernel = 544773 {
            #[required] function: string, emulation_buffer_index: u32, max_mesh_workgroups: NodeId
        }
        MeshEmulationFragmentAnalysisResult = 544774 { #[required] function: string, used_inputs: [string] }
    }
}
