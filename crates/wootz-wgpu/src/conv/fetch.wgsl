// An element of the image, or a zero of its padding.

fn b_fetch(line: vec3u, at: vec3u) -> Element {
    let spot = line + at;
    let inside = (spot.y < p.height) & (spot.z < p.width);
    return select(Element(), image_get(select(0u, spot.x, inside)), inside);
}
