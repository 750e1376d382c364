; Tables of intrinsics. The tests list the expected results in the same order.
; Each kernel takes `in`, `out`, its position in the grid and its index in the threadgroup.
target triple = "air64-apple-macosx14.0.0"

; One result for each function, from three inputs.
define void @integers(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %first = mul i32 %i, 33
  %row = getelementptr i32, i32 addrspace(1)* %out, i32 %first
  %at.x = mul i32 %i, 3
  %at.y = add i32 %at.x, 1
  %at.z = add i32 %at.x, 2
  %x = call i32 @get(i32 addrspace(1)* %in, i32 %at.x)
  %y = call i32 @get(i32 addrspace(1)* %in, i32 %at.y)
  %z = call i32 @get(i32 addrspace(1)* %in, i32 %at.z)
  %a = trunc i32 %x to i8
  %b = trunc i32 %y to i8
  %offset = and i32 %y, 15
  %count = urem i32 %z, 17
  %pair.0 = insertelement <2 x i32> undef, i32 %y, i32 0
  %pair = insertelement <2 x i32> %pair.0, i32 %x, i32 1
  %long = bitcast <2 x i32> %pair to i64
  %signed = sext i32 %z to i64
  %r0 = call i32 @air.abs.s.i32(i32 %x)
  call void @put(i32 addrspace(1)* %row, i32 0, i32 %r0)
  %r1 = call i32 @air.abs_diff.s.i32(i32 %x, i32 %y)
  call void @put(i32 addrspace(1)* %row, i32 1, i32 %r1)
  %r2 = call i32 @air.add_sat.s.i32(i32 %x, i32 %y)
  call void @put(i32 addrspace(1)* %row, i32 2, i32 %r2)
  %r3 = call i32 @air.sub_sat.s.i32(i32 %x, i32 %y)
  call void @put(i32 addrspace(1)* %row, i32 3, i32 %r3)
  %r4 = call i32 @llvm.uadd.sat.i32(i32 %x, i32 %y)
  call void @put(i32 addrspace(1)* %row, i32 4, i32 %r4)
  %r5 = call i32 @air.sub_sat.u.i32(i32 %x, i32 %y)
  call void @put(i32 addrspace(1)* %row, i32 5, i32 %r5)
  %r6 = call i32 @air.hadd.s.i32(i32 %x, i32 %y)
  call void @put(i32 addrspace(1)* %row, i32 6, i32 %r6)
  %r7 = call i32 @air.rhadd.u.i32(i32 %x, i32 %y)
  call void @put(i32 addrspace(1)* %row, i32 7, i32 %r7)
  %r8 = call i32 @air.mul_hi.s.i32(i32 %x, i32 %y)
  call void @put(i32 addrspace(1)* %row, i32 8, i32 %r8)
  %r9 = call i32 @air.mad_hi.u.i32(i32 %x, i32 %y, i32 %z)
  call void @put(i32 addrspace(1)* %row, i32 9, i32 %r9)
  %r10 = call i32 @air.mad_sat.s.i32(i32 %x, i32 %y, i32 %z)
  call void @put(i32 addrspace(1)* %row, i32 10, i32 %r10)
  %r11 = call i32 @air.median3.s.i32(i32 %x, i32 %y, i32 %z)
  call void @put(i32 addrspace(1)* %row, i32 11, i32 %r11)
  %r12 = call i32 @air.max3.u.i32(i32 %x, i32 %y, i32 %z)
  call void @put(i32 addrspace(1)* %row, i32 12, i32 %r12)
  %r13 = call i32 @air.clamp.s.i32(i32 %x, i32 %y, i32 %z)
  call void @put(i32 addrspace(1)* %row, i32 13, i32 %r13)
  %r14 = call i32 @air.clz.i32(i32 %x, i1 false)
  call void @put(i32 addrspace(1)* %row, i32 14, i32 %r14)
  %r15 = call i32 @air.ctz.i32(i32 %x, i1 false)
  call void @put(i32 addrspace(1)* %row, i32 15, i32 %r15)
  %r16 = call i32 @air.popcount.i32(i32 %x)
  call void @put(i32 addrspace(1)* %row, i32 16, i32 %r16)
  %r17 = call i32 @air.reverse_bits.i32(i32 %x)
  call void @put(i32 addrspace(1)* %row, i32 17, i32 %r17)
  %r18 = call i32 @llvm.bswap.i32(i32 %x)
  call void @put(i32 addrspace(1)* %row, i32 18, i32 %r18)
  %r19 = call i32 @air.rotate.i32(i32 %x, i32 %y)
  call void @put(i32 addrspace(1)* %row, i32 19, i32 %r19)
  %r20 = call i32 @llvm.fshr.i32(i32 %x, i32 %y, i32 %z)
  call void @put(i32 addrspace(1)* %row, i32 20, i32 %r20)
  %r21 = call i32 @air.extract_bits.s.i32(i32 %x, i32 %offset, i32 %count)
  call void @put(i32 addrspace(1)* %row, i32 21, i32 %r21)
  %r22 = call i32 @air.insert_bits.u.i32(i32 %x, i32 %z, i32 %offset, i32 %count)
  call void @put(i32 addrspace(1)* %row, i32 22, i32 %r22)
  %r23 = udiv i32 %x, %y
  call void @put(i32 addrspace(1)* %row, i32 23, i32 %r23)
  %r24 = srem i32 %x, %y
  call void @put(i32 addrspace(1)* %row, i32 24, i32 %r24)
  %r25 = sdiv i8 %a, %b
  %w25 = zext i8 %r25 to i32
  call void @put(i32 addrspace(1)* %row, i32 25, i32 %w25)
  %r26 = call i8 @air.add_sat.s.i8(i8 %a, i8 %b)
  %w26 = zext i8 %r26 to i32
  call void @put(i32 addrspace(1)* %row, i32 26, i32 %w26)
  %r27 = call i8 @air.mul_hi.s.i8(i8 %a, i8 %b)
  %w27 = zext i8 %r27 to i32
  call void @put(i32 addrspace(1)* %row, i32 27, i32 %w27)
  %r28 = call i8 @air.clz.i8(i8 %a, i1 false)
  %w28 = zext i8 %r28 to i32
  call void @put(i32 addrspace(1)* %row, i32 28, i32 %w28)
  %r29 = call i8 @air.rotate.i8(i8 %a, i8 %b)
  %w29 = zext i8 %r29 to i32
  call void @put(i32 addrspace(1)* %row, i32 29, i32 %w29)
  %r30 = call i8 @llvm.smin.i8(i8 %a, i8 %b)
  %w30 = zext i8 %r30 to i32
  call void @put(i32 addrspace(1)* %row, i32 30, i32 %w30)
  %r31 = call i64 @air.mul_hi.s.i64(i64 %long, i64 %signed)
  %w31 = trunc i64 %r31 to i32
  call void @put(i32 addrspace(1)* %row, i32 31, i32 %w31)
  %r32 = call i64 @air.ctz.i64(i64 %long, i1 false)
  %w32 = trunc i64 %r32 to i32
  call void @put(i32 addrspace(1)* %row, i32 32, i32 %w32)
  ret void
}

; The same for functions with a float result.
define void @floats(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %first = mul i32 %i, 46
  %row = getelementptr i32, i32 addrspace(1)* %out, i32 %first
  %at.x = mul i32 %i, 3
  %at.y = add i32 %at.x, 1
  %at.z = add i32 %at.x, 2
  %x = call i32 @get(i32 addrspace(1)* %in, i32 %at.x)
  %y = call i32 @get(i32 addrspace(1)* %in, i32 %at.y)
  %z = call i32 @get(i32 addrspace(1)* %in, i32 %at.z)
  %a = bitcast i32 %x to float
  %b = bitcast i32 %y to float
  %c = bitcast i32 %z to float
  %second = alloca float
  %exponent = alloca i32
  %r0 = call float @air.fast_sqrt.f32(float %a)
  %w0 = bitcast float %r0 to i32
  call void @put(i32 addrspace(1)* %row, i32 0, i32 %w0)
  %r1 = call float @air.rsqrt.f32(float %a)
  %w1 = bitcast float %r1 to i32
  call void @put(i32 addrspace(1)* %row, i32 1, i32 %w1)
  %r2 = call float @air.exp.f32(float %a)
  %w2 = bitcast float %r2 to i32
  call void @put(i32 addrspace(1)* %row, i32 2, i32 %w2)
  %r3 = call float @air.exp2.f32(float %a)
  %w3 = bitcast float %r3 to i32
  call void @put(i32 addrspace(1)* %row, i32 3, i32 %w3)
  %r4 = call float @air.exp10.f32(float %a)
  %w4 = bitcast float %r4 to i32
  call void @put(i32 addrspace(1)* %row, i32 4, i32 %w4)
  %r5 = call float @air.log.f32(float %a)
  %w5 = bitcast float %r5 to i32
  call void @put(i32 addrspace(1)* %row, i32 5, i32 %w5)
  %r6 = call float @air.log2.f32(float %a)
  %w6 = bitcast float %r6 to i32
  call void @put(i32 addrspace(1)* %row, i32 6, i32 %w6)
  %r7 = call float @air.log10.f32(float %a)
  %w7 = bitcast float %r7 to i32
  call void @put(i32 addrspace(1)* %row, i32 7, i32 %w7)
  %r8 = call float @air.fast_sin.f32(float %a)
  %w8 = bitcast float %r8 to i32
  call void @put(i32 addrspace(1)* %row, i32 8, i32 %w8)
  %r9 = call float @air.cos.f32(float %a)
  %w9 = bitcast float %r9 to i32
  call void @put(i32 addrspace(1)* %row, i32 9, i32 %w9)
  %r10 = call float @air.tan.f32(float %a)
  %w10 = bitcast float %r10 to i32
  call void @put(i32 addrspace(1)* %row, i32 10, i32 %w10)
  %r11 = call float @air.asin.f32(float %a)
  %w11 = bitcast float %r11 to i32
  call void @put(i32 addrspace(1)* %row, i32 11, i32 %w11)
  %r12 = call float @air.acos.f32(float %a)
  %w12 = bitcast float %r12 to i32
  call void @put(i32 addrspace(1)* %row, i32 12, i32 %w12)
  %r13 = call float @air.atan.f32(float %a)
  %w13 = bitcast float %r13 to i32
  call void @put(i32 addrspace(1)* %row, i32 13, i32 %w13)
  %r14 = call float @air.sinh.f32(float %a)
  %w14 = bitcast float %r14 to i32
  call void @put(i32 addrspace(1)* %row, i32 14, i32 %w14)
  %r15 = call float @air.cosh.f32(float %a)
  %w15 = bitcast float %r15 to i32
  call void @put(i32 addrspace(1)* %row, i32 15, i32 %w15)
  %r16 = call float @air.tanh.f32(float %a)
  %w16 = bitcast float %r16 to i32
  call void @put(i32 addrspace(1)* %row, i32 16, i32 %w16)
  %r17 = call float @air.asinh.f32(float %a)
  %w17 = bitcast float %r17 to i32
  call void @put(i32 addrspace(1)* %row, i32 17, i32 %w17)
  %r18 = call float @air.acosh.f32(float %a)
  %w18 = bitcast float %r18 to i32
  call void @put(i32 addrspace(1)* %row, i32 18, i32 %w18)
  %r19 = call float @air.atanh.f32(float %a)
  %w19 = bitcast float %r19 to i32
  call void @put(i32 addrspace(1)* %row, i32 19, i32 %w19)
  %r20 = call float @air.sinpi.f32(float %a)
  %w20 = bitcast float %r20 to i32
  call void @put(i32 addrspace(1)* %row, i32 20, i32 %w20)
  %r21 = call float @air.cospi.f32(float %a)
  %w21 = bitcast float %r21 to i32
  call void @put(i32 addrspace(1)* %row, i32 21, i32 %w21)
  %r22 = call float @air.floor.f32(float %a)
  %w22 = bitcast float %r22 to i32
  call void @put(i32 addrspace(1)* %row, i32 22, i32 %w22)
  %r23 = call float @air.ceil.f32(float %a)
  %w23 = bitcast float %r23 to i32
  call void @put(i32 addrspace(1)* %row, i32 23, i32 %w23)
  %r24 = call float @air.trunc.f32(float %a)
  %w24 = bitcast float %r24 to i32
  call void @put(i32 addrspace(1)* %row, i32 24, i32 %w24)
  %r25 = call float @air.rint.f32(float %a)
  %w25 = bitcast float %r25 to i32
  call void @put(i32 addrspace(1)* %row, i32 25, i32 %w25)
  %r26 = call float @air.round.f32(float %a)
  %w26 = bitcast float %r26 to i32
  call void @put(i32 addrspace(1)* %row, i32 26, i32 %w26)
  %r27 = call float @air.fract.f32(float %a)
  %w27 = bitcast float %r27 to i32
  call void @put(i32 addrspace(1)* %row, i32 27, i32 %w27)
  %r28 = call float @air.sign.f32(float %a)
  %w28 = bitcast float %r28 to i32
  call void @put(i32 addrspace(1)* %row, i32 28, i32 %w28)
  %r29 = call float @air.saturate.f32(float %a)
  %w29 = bitcast float %r29 to i32
  call void @put(i32 addrspace(1)* %row, i32 29, i32 %w29)
  %r30 = call float @air.atan2.f32(float %a, float %b)
  %w30 = bitcast float %r30 to i32
  call void @put(i32 addrspace(1)* %row, i32 30, i32 %w30)
  %r31 = call float @air.pow.f32(float %a, float %b)
  %w31 = bitcast float %r31 to i32
  call void @put(i32 addrspace(1)* %row, i32 31, i32 %w31)
  %r32 = call float @air.fmod.f32(float %a, float %b)
  %w32 = bitcast float %r32 to i32
  call void @put(i32 addrspace(1)* %row, i32 32, i32 %w32)
  %r33 = call float @air.fdim.f32(float %a, float %b)
  %w33 = bitcast float %r33 to i32
  call void @put(i32 addrspace(1)* %row, i32 33, i32 %w33)
  %r34 = call float @air.fmin.f32(float %a, float %b)
  %w34 = bitcast float %r34 to i32
  call void @put(i32 addrspace(1)* %row, i32 34, i32 %w34)
  %r35 = call float @air.fmax.f32(float %a, float %b)
  %w35 = bitcast float %r35 to i32
  call void @put(i32 addrspace(1)* %row, i32 35, i32 %w35)
  %r36 = call float @air.step.f32(float %a, float %b)
  %w36 = bitcast float %r36 to i32
  call void @put(i32 addrspace(1)* %row, i32 36, i32 %w36)
  %r37 = call float @air.fma.f32(float %a, float %b, float %c)
  %w37 = bitcast float %r37 to i32
  call void @put(i32 addrspace(1)* %row, i32 37, i32 %w37)
  %r38 = call float @air.clamp.f32(float %a, float %b, float %c)
  %w38 = bitcast float %r38 to i32
  call void @put(i32 addrspace(1)* %row, i32 38, i32 %w38)
  %r39 = call float @air.fmedian3.f32(float %a, float %b, float %c)
  %w39 = bitcast float %r39 to i32
  call void @put(i32 addrspace(1)* %row, i32 39, i32 %w39)
  %r40 = call float @air.mix.f32(float %a, float %b, float %c)
  %w40 = bitcast float %r40 to i32
  call void @put(i32 addrspace(1)* %row, i32 40, i32 %w40)
  %r41 = call float @air.ldexp.f32(float %a, i32 -3)
  %w41 = bitcast float %r41 to i32
  call void @put(i32 addrspace(1)* %row, i32 41, i32 %w41)
  %r42 = call float @air.sincos.f32(float %a, float* %second)
  %w42 = bitcast float %r42 to i32
  call void @put(i32 addrspace(1)* %row, i32 42, i32 %w42)
  %r43 = load float, float* %second
  %w43 = bitcast float %r43 to i32
  call void @put(i32 addrspace(1)* %row, i32 43, i32 %w43)
  %r44 = call float @air.modf.f32(float %a, float* %second)
  %w44 = bitcast float %r44 to i32
  call void @put(i32 addrspace(1)* %row, i32 44, i32 %w44)
  %r45 = call float @air.frexp.f32(float %a, i32* %exponent)
  %w45 = bitcast float %r45 to i32
  call void @put(i32 addrspace(1)* %row, i32 45, i32 %w45)
  ret void
}

; The same for results that must be exact.
define void @conversions(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %first = mul i32 %i, 14
  %row = getelementptr i32, i32 addrspace(1)* %out, i32 %first
  %at.x = mul i32 %i, 3
  %at.y = add i32 %at.x, 1
  %at.z = add i32 %at.x, 2
  %x = call i32 @get(i32 addrspace(1)* %in, i32 %at.x)
  %y = call i32 @get(i32 addrspace(1)* %in, i32 %at.y)
  %z = call i32 @get(i32 addrspace(1)* %in, i32 %at.z)
  %a = bitcast i32 %x to float
  %b = bitcast i32 %y to float
  %c = bitcast i32 %z to float
  %h = fptrunc float %a to half
  %pair.0 = insertelement <2 x float> undef, float %a, i32 0
  %pair = insertelement <2 x float> %pair.0, float %b, i32 1
  %unpacked = call <2 x float> @air.unpack.snorm2x16.v2f32(i32 %x)
  %brain = fptrunc float %a to bfloat
  %r0 = call i32 @air.convert.s.i32.f.f32(float %a)
  call void @put(i32 addrspace(1)* %row, i32 0, i32 %r0)
  %r1 = call i32 @air.convert.u.i32.f.f32(float %a)
  call void @put(i32 addrspace(1)* %row, i32 1, i32 %r1)
  %r2 = call i8 @air.convert.s.i8.f.f32(float %a)
  %w2 = zext i8 %r2 to i32
  call void @put(i32 addrspace(1)* %row, i32 2, i32 %w2)
  %r3 = call i64 @air.convert.s.i64.f.f32(float %a)
  %w3 = trunc i64 %r3 to i32
  call void @put(i32 addrspace(1)* %row, i32 3, i32 %w3)
  %r4 = call i1 @air.convert.u.i1.f.f32(float %a)
  %w4 = zext i1 %r4 to i32
  call void @put(i32 addrspace(1)* %row, i32 4, i32 %w4)
  %r5 = call float @air.convert.f.f32.s.i32(i32 %x)
  %w5 = bitcast float %r5 to i32
  call void @put(i32 addrspace(1)* %row, i32 5, i32 %w5)
  %r6 = call float @air.convert.f.f32.u.i32(i32 %x)
  %w6 = bitcast float %r6 to i32
  call void @put(i32 addrspace(1)* %row, i32 6, i32 %w6)
  %r7 = fmul half %h, %h
  %w7 = call i32 @half_bits(half %r7)
  call void @put(i32 addrspace(1)* %row, i32 7, i32 %w7)
  %r8 = fpext bfloat %brain to float
  %w8 = bitcast float %r8 to i32
  call void @put(i32 addrspace(1)* %row, i32 8, i32 %w8)
  %r9 = fcmp ult float %a, %b
  %w9 = zext i1 %r9 to i32
  call void @put(i32 addrspace(1)* %row, i32 9, i32 %w9)
  %r10 = fcmp one float %a, %b
  %w10 = zext i1 %r10 to i32
  call void @put(i32 addrspace(1)* %row, i32 10, i32 %w10)
  %r11 = call i32 @air.ilogb.f32(float %a)
  call void @put(i32 addrspace(1)* %row, i32 11, i32 %r11)
  %r12 = call i32 @air.pack.unorm2x16.v2f32(<2 x float> %pair)
  call void @put(i32 addrspace(1)* %row, i32 12, i32 %r12)
  %r13 = extractelement <2 x float> %unpacked, i32 1
  %w13 = bitcast float %r13 to i32
  call void @put(i32 addrspace(1)* %row, i32 13, i32 %w13)
  ret void
}

; The same for simd and quad functions, from one input.
define void @lanes(i32 addrspace(1)* %in, i32 addrspace(1)* %out, i32 %i, i32 %thread) {
  %first = mul i32 %i, 19
  %row = getelementptr i32, i32 addrspace(1)* %out, i32 %first
  %x = call i32 @get(i32 addrspace(1)* %in, i32 %i)
  %other = xor i32 %x, -1
  %odd = trunc i32 %x to i1
  %narrow = trunc i32 %x to i8
  %float = uitofp i32 %x to float
  %r0 = call i32 @air.simd_shuffle_down.u.i32(i32 %x, i16 3)
  call void @put(i32 addrspace(1)* %row, i32 0, i32 %r0)
  %r1 = call i32 @air.simd_shuffle_up.u.i32(i32 %x, i16 3)
  call void @put(i32 addrspace(1)* %row, i32 1, i32 %r1)
  %r2 = call i32 @air.simd_shuffle_xor.u.i32(i32 %x, i16 3)
  call void @put(i32 addrspace(1)* %row, i32 2, i32 %r2)
  %r3 = call i32 @air.simd_shuffle_rotate_down.u.i32(i32 %x, i16 3)
  call void @put(i32 addrspace(1)* %row, i32 3, i32 %r3)
  %r4 = call i32 @air.simd_broadcast.u.i32(i32 %x, i16 3)
  call void @put(i32 addrspace(1)* %row, i32 4, i32 %r4)
  %r5 = call i32 @air.simd_broadcast_first.u.i32(i32 %x)
  call void @put(i32 addrspace(1)* %row, i32 5, i32 %r5)
  %r6 = call i32 @air.simd_shuffle_and_fill_up.u.i32(i32 %x, i32 %other, i16 3, i16 8)
  call void @put(i32 addrspace(1)* %row, i32 6, i32 %r6)
  %r7 = call i32 @air.simd_shuffle_and_fill_down.u.i32(i32 %x, i32 %other, i16 3, i16 32)
  call void @put(i32 addrspace(1)* %row, i32 7, i32 %r7)
  %r8 = call i64 @air.simd_ballot.i64(i1 %odd)
  %w8 = trunc i64 %r8 to i32
  call void @put(i32 addrspace(1)* %row, i32 8, i32 %w8)
  %r9 = call i64 @air.simd_active_threads_mask.i64()
  %w9 = trunc i64 %r9 to i32
  call void @put(i32 addrspace(1)* %row, i32 9, i32 %w9)
  %r10 = call i1 @air.simd_is_first()
  %w10 = zext i1 %r10 to i32
  call void @put(i32 addrspace(1)* %row, i32 10, i32 %w10)
  %r11 = call i32 @air.simd_xor.u.i32(i32 %x)
  call void @put(i32 addrspace(1)* %row, i32 11, i32 %r11)
  %r12 = call i8 @air.simd_min.s.i8(i8 %narrow)
  %w12 = zext i8 %r12 to i32
  call void @put(i32 addrspace(1)* %row, i32 12, i32 %w12)
  %r13 = call float @air.simd_prefix_inclusive_sum.f32(float %float)
  %w13 = bitcast float %r13 to i32
  call void @put(i32 addrspace(1)* %row, i32 13, i32 %w13)
  %r14 = call i32 @air.quad_sum.u.i32(i32 %x)
  call void @put(i32 addrspace(1)* %row, i32 14, i32 %r14)
  %r15 = call i32 @air.quad_prefix_exclusive_product.u.i32(i32 %x)
  call void @put(i32 addrspace(1)* %row, i32 15, i32 %r15)
  %r16 = call i32 @air.quad_broadcast.u.i32(i32 %x, i16 3)
  call void @put(i32 addrspace(1)* %row, i32 16, i32 %r16)
  %r17 = call i1 @air.quad_all(i1 %odd)
  %w17 = zext i1 %r17 to i32
  call void @put(i32 addrspace(1)* %row, i32 17, i32 %w17)
  %r18 = call i1 @air.quad_any(i1 %odd)
  %w18 = zext i1 %r18 to i32
  call void @put(i32 addrspace(1)* %row, i32 18, i32 %w18)
  ret void
}

define internal i32 @half_bits(half %value) {
  %wide = fpext half %value to float
  %bits = bitcast float %wide to i32
  ret i32 %bits
}

declare i32 @air.abs.s.i32(i32)
declare i32 @air.abs_diff.s.i32(i32, i32)
declare i32 @air.add_sat.s.i32(i32, i32)
declare i32 @air.sub_sat.s.i32(i32, i32)
declare i32 @llvm.uadd.sat.i32(i32, i32)
declare i32 @air.sub_sat.u.i32(i32, i32)
declare i32 @air.hadd.s.i32(i32, i32)
declare i32 @air.rhadd.u.i32(i32, i32)
declare i32 @air.mul_hi.s.i32(i32, i32)
declare i32 @air.mad_hi.u.i32(i32, i32, i32)
declare i32 @air.mad_sat.s.i32(i32, i32, i32)
declare i32 @air.median3.s.i32(i32, i32, i32)
declare i32 @air.max3.u.i32(i32, i32, i32)
declare i32 @air.clamp.s.i32(i32, i32, i32)
declare i32 @air.clz.i32(i32, i1)
declare i32 @air.ctz.i32(i32, i1)
declare i32 @air.popcount.i32(i32)
declare i32 @air.reverse_bits.i32(i32)
declare i32 @llvm.bswap.i32(i32)
declare i32 @air.rotate.i32(i32, i32)
declare i32 @llvm.fshr.i32(i32, i32, i32)
declare i32 @air.extract_bits.s.i32(i32, i32, i32)
declare i32 @air.insert_bits.u.i32(i32, i32, i32, i32)
declare i8 @air.add_sat.s.i8(i8, i8)
declare i8 @air.mul_hi.s.i8(i8, i8)
declare i8 @air.clz.i8(i8, i1)
declare i8 @air.rotate.i8(i8, i8)
declare i8 @llvm.smin.i8(i8, i8)
declare i64 @air.mul_hi.s.i64(i64, i64)
declare i64 @air.ctz.i64(i64, i1)
declare float @air.fast_sqrt.f32(float)
declare float @air.rsqrt.f32(float)
declare float @air.exp.f32(float)
declare float @air.exp2.f32(float)
declare float @air.exp10.f32(float)
declare float @air.log.f32(float)
declare float @air.log2.f32(float)
declare float @air.log10.f32(float)
declare float @air.fast_sin.f32(float)
declare float @air.cos.f32(float)
declare float @air.tan.f32(float)
declare float @air.asin.f32(float)
declare float @air.acos.f32(float)
declare float @air.atan.f32(float)
declare float @air.sinh.f32(float)
declare float @air.cosh.f32(float)
declare float @air.tanh.f32(float)
declare float @air.asinh.f32(float)
declare float @air.acosh.f32(float)
declare float @air.atanh.f32(float)
declare float @air.sinpi.f32(float)
declare float @air.cospi.f32(float)
declare float @air.floor.f32(float)
declare float @air.ceil.f32(float)
declare float @air.trunc.f32(float)
declare float @air.rint.f32(float)
declare float @air.round.f32(float)
declare float @air.fract.f32(float)
declare float @air.sign.f32(float)
declare float @air.saturate.f32(float)
declare float @air.atan2.f32(float, float)
declare float @air.pow.f32(float, float)
declare float @air.fmod.f32(float, float)
declare float @air.fdim.f32(float, float)
declare float @air.fmin.f32(float, float)
declare float @air.fmax.f32(float, float)
declare float @air.step.f32(float, float)
declare float @air.fma.f32(float, float, float)
declare float @air.clamp.f32(float, float, float)
declare float @air.fmedian3.f32(float, float, float)
declare float @air.mix.f32(float, float, float)
declare float @air.ldexp.f32(float, i32)
declare float @air.sincos.f32(float, float*)
declare float @air.modf.f32(float, float*)
declare float @air.frexp.f32(float, i32*)
declare i32 @air.convert.s.i32.f.f32(float)
declare i32 @air.convert.u.i32.f.f32(float)
declare i8 @air.convert.s.i8.f.f32(float)
declare i64 @air.convert.s.i64.f.f32(float)
declare i1 @air.convert.u.i1.f.f32(float)
declare float @air.convert.f.f32.s.i32(i32)
declare float @air.convert.f.f32.u.i32(i32)
declare i32 @air.ilogb.f32(float)
declare i32 @air.pack.unorm2x16.v2f32(<2 x float>)
declare <2 x float> @air.unpack.snorm2x16.v2f32(i32)
declare i32 @air.simd_shuffle_down.u.i32(i32, i16)
declare i32 @air.simd_shuffle_up.u.i32(i32, i16)
declare i32 @air.simd_shuffle_xor.u.i32(i32, i16)
declare i32 @air.simd_shuffle_rotate_down.u.i32(i32, i16)
declare i32 @air.simd_broadcast.u.i32(i32, i16)
declare i32 @air.simd_broadcast_first.u.i32(i32)
declare i32 @air.simd_shuffle_and_fill_up.u.i32(i32, i32, i16, i16)
declare i32 @air.simd_shuffle_and_fill_down.u.i32(i32, i32, i16, i16)
declare i64 @air.simd_ballot.i64(i1)
declare i64 @air.simd_active_threads_mask.i64()
declare i1 @air.simd_is_first()
declare i32 @air.simd_xor.u.i32(i32)
declare i8 @air.simd_min.s.i8(i8)
declare float @air.simd_prefix_inclusive_sum.f32(float)
declare i32 @air.quad_sum.u.i32(i32)
declare i32 @air.quad_prefix_exclusive_product.u.i32(i32)
declare i32 @air.quad_broadcast.u.i32(i32, i16)
declare i1 @air.quad_all(i1)
declare i1 @air.quad_any(i1)

define internal i32 @get(i32 addrspace(1)* %array, i32 %index) {
  %at = getelementptr i32, i32 addrspace(1)* %array, i32 %index
  %value = load i32, i32 addrspace(1)* %at
  ret i32 %value
}

define internal void @put(i32 addrspace(1)* %array, i32 %index, i32 %value) {
  %at = getelementptr i32, i32 addrspace(1)* %array, i32 %index
  store i32 %value, i32 addrspace(1)* %at
  ret void
}

!air.version = !{!3}
!air.language_version = !{!4}
!air.kernel = !{!10, !11, !12, !13}
!0 = !{!1, !2, !{i32 2, !"air.thread_position_in_grid"}, !{i32 3, !"air.thread_index_in_threadgroup"}}
!1 = !{i32 0, !"air.buffer", !"air.location_index", i32 0, i32 1, !"air.read", !"air.arg_name", !"in"}
!2 = !{i32 1, !"air.buffer", !"air.location_index", i32 1, i32 1, !"air.read_write", !"air.arg_name", !"out"}
!3 = !{i32 2, i32 6, i32 0}
!4 = !{!"Metal", i32 3, i32 1, i32 0}
!10 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @integers, !{}, !0}
!11 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @floats, !{}, !0}
!12 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @conversions, !{}, !0}
!13 = !{void (i32 addrspace(1)*, i32 addrspace(1)*, i32, i32)* @lanes, !{}, !0}
