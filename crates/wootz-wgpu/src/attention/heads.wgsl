// The quads of array X, whose tokens are the rows or the keys, as SIDE says.

fn ${X}_offset(token: u32, quad: u32) -> u32 {
    return ${SIDE}_offset(token, vec3(p.${X}_batch, p.${X}_head, p.${X}_token)) + 4u * quad;
}

#if ${OUTPUT}
fn ${X}_put(token: u32, quad: u32, values: vec4f) {
#if RAGGED
    #for i in 4
    if 4u * quad + i < WIDTH {
        ${X}_set(${X}_offset(token, quad) + i, values[i]);
    }
    #end
#else
    if quad < QUADS {
        ${X}_store(${X}_offset(token, quad), array(values.x, values.y, values.z, values.w));
    }
#end
}
#else
// A quad beyond the head repeats the last one, which is filled up with zeros.
fn ${X}_quad(token: u32, quad: u32) -> vec4f {
    let inside = min(quad, QUADS - 1u);
    let values = ${X}_load(${X}_offset(token, inside));
    let counts = vec4(4u * inside) + vec4(0u, 1u, 2u, 3u) < vec4(WIDTH);
    return select(vec4(0.0), vec4(values[0], values[1], values[2], values[3]), counts | vec4(!RAGGED));
}

#if MATRICES
// The bits of a quad of f16. Beyond the head they are zeros.
fn ${X}_halves(token: u32, quad: u32) -> vec2u {
    return select(vec2(0u), bitcast<vec2u>(vec4h(${X}_quad(token, quad))), QUADS % TEAM == 0u || quad < QUADS);
}
#end
#end
