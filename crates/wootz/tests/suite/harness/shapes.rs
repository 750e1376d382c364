//! Shapes for the operations that work along an axis, chosen to fall on both sides of each back end's strategies.

/// A shape, and the axis to work along.
pub type Lines = (&'static [usize], usize);

/// On and beside the likely sizes of vectors, warps, blocks and tiles.
pub const LENGTHS: [usize; 36] = [
    1, 2, 3, 7, 8, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257, 511, 513, 1023, 1024,
    1025, 2048, 2049, 4095, 4096, 4097, 8192, 8193, 16_384, 16_385, 32_769, 65_537,
];

/// Along the last axis: one long line, many short rows, middling rows, and a few huge ones.
pub const ROWS: [Lines; 14] = [
    (&[1_048_579], 0),
    (&[262_144], 0),
    (&[70_001, 2], 1),
    (&[66_000, 3], 1),
    (&[9001, 16], 1),
    (&[3001, 21], 1),
    (&[1031, 100], 1),
    (&[600, 512], 1),
    (&[301, 1001], 1),
    (&[140, 4096], 1),
    (&[37, 10_007], 1),
    (&[9, 50_257], 1),
    (&[3, 128_256], 1),
    (&[2, 300_001], 1),
];

/// Along an inner axis: tall and thin, square, short and wide, and in the middle of several.
pub const COLUMNS: [Lines; 15] = [
    (&[150_001, 2], 0),
    (&[40_000, 3], 0),
    (&[20_001, 16], 0),
    (&[4099, 33], 0),
    (&[1024, 256], 0),
    (&[513, 517], 0),
    (&[65, 4100], 0),
    (&[2, 70_001], 0),
    (&[1, 300], 0),
    (&[3, 21, 1000], 1),
    (&[2, 9001, 8], 1),
    (&[5, 300, 65], 1),
    (&[66_001, 2, 2], 1),
    (&[130, 17, 5], 1),
    (&[2, 3, 2, 1, 7, 2, 3, 2], 4),
];

/// One of each kind, for the tests that multiply shapes by types or layouts.
pub const SAMPLES: [Lines; 4] = [(&[70_001], 0), (&[131, 19], 1), (&[3, 203, 37], 1), (&[5, 2052], 1)];

/// No elements: along the axis, before it and after it.
pub const EMPTY: [Lines; 4] = [(&[0], 0), (&[3, 0], 1), (&[0, 3], 1), (&[2, 3, 0], 1)];

/// Three rows of each of [`LENGTHS`], then [`ROWS`].
pub fn rows() -> impl Iterator<Item = (Vec<usize>, usize)> {
    LENGTHS
        .into_iter()
        .map(|len| (vec![3, len], 1))
        .chain(ROWS.into_iter().map(|(shape, axis)| (shape.to_vec(), axis)))
}
