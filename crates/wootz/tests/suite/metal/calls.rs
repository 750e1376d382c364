//! Recursion, coherent accesses and the neighbours of halves.

use super::{Simple, on_each};

fn kernel(name: &str, threads: usize) -> Simple<'_> {
    Simple { module: include_bytes!("kernels/calls.bc"), name, threads, group: 32 }
}

#[test]
fn recursion_runs_to_its_stated_depth_and_fails_beyond() {
    on_each(|device| {
        let sums: Vec<_> = (0..=16).map(|n| n * (n + 1) / 2).collect();
        assert_eq!(kernel("triangles", 17).run(device, &Vec::from_iter(0..=16), 17)?, sums);
        let numbers = kernel("fibonacci", 10).run(device, &Vec::from_iter(0..10), 10)?;
        assert_eq!(numbers, [0, 1, 1, 2, 3, 5, 8, 13, 21, 34]);
        Ok(())
    });
    for (name, n, depth) in [("triangles", 17, 16), ("fibonacci", 10, 8)] {
        let error = kernel(name, 2).failure(&[1, n], 2);
        assert!(
            error.contains(&format!("thread (1, 0, 0) recurses more than {depth} calls deep")),
            "{error}"
        );
    }
}

#[test]
fn nextafter_steps_by_one_half() {
    const NAN: u32 = 0x7E00;
    // (x, y, the result)
    let cases = [
        (0x3C00, 0x4000, 0x3C01),
        (0x3C00, 0xC000, 0x3BFF),
        (0xBC00, 0x4000, 0xBBFF),
        (0xBC00, 0xC000, 0xBC01),
        (0x0000, 0xBC00, 0x8001),
        (0x8000, 0x3C00, 0x0001),
        (0x8001, 0x3C00, 0x8000),
        (0x0000, 0x8000, 0x8000),
        (0x7BFF, 0x7C00, 0x7C00),
        (0x7C00, 0x0000, 0x7BFF),
        (NAN, 0x3C00, NAN),
        (0x0000, NAN, NAN),
    ];
    on_each(|device| {
        let results = kernel("next_half", 12).run(device, &cases.map(|(x, y, _)| y << 16 | x), 12)?;
        assert_eq!(results, cases.map(|(.., next)| next));
        Ok(())
    });
}
