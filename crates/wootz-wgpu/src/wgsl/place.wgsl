// The plane, the first row and the first column of a job's `block`, in planes of the given size.
fn place_of(job: u32, size: vec2u, block: vec2u) -> vec3u {
    let blocks = (size + block - 1u) / block;
    let band = job / blocks.y;
    let plane = band / blocks.x;
    return vec3(plane, vec2(band - plane * blocks.x, job - band * blocks.y) * block);
}
