// The image as a matrix, by pixels of the result and by taps of all channels.
//
// A spot is an offset in the image with the row and the column that it stands for. A pixel's spot plus a tap's is that
// of an element. Coordinates in the padding before the image wrap around, so one comparison tests each.

alias Line = vec3u;

const TAPS = TAPS_Y * TAPS_X;

// The image, the row and the column of a pixel of the result.
fn pixel_of(number: u32) -> vec3u {
    let row = number / p.results_x;
    let image = row / p.results_y;
    return vec3(image, row - image * p.results_y, number - row * p.results_x);
}

fn pixel_spot(pixel: vec3u) -> vec3u {
    let y = p.origin_y + pixel.y * STRIDE_Y;
    let x = p.origin_x + pixel.z * STRIDE_X;
    return vec3(pixel.x * p.image_stride + y * p.width + x, y, x);
}

// The channel, the row and the column of a tap.
fn tap_of(number: u32) -> vec3u {
    return vec3(number / TAPS, number % TAPS / TAPS_X, number % TAPS_X);
}

fn tap_spot(tap: vec3u) -> vec3u {
    let y = tap.y * DILATION_Y;
    let x = tap.z * DILATION_X;
    return vec3((tap.x * p.height + y) * p.width + x, y, x);
}

fn group_spot(group: u32) -> vec3u {
    return vec3(group * p.channels * p.height * p.width, 0u, 0u);
}
