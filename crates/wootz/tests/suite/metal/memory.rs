//! Block copies, odd accesses, atomics and matrices.

use super::{Simple, numbers, on_each};

fn kernel(name: &str, threads: usize) -> Simple<'_> {
    Simple { module: include_bytes!("kernels/memory.bc"), name, threads, group: 64 }
}

#[test]
fn block_copies_of_any_length() {
    let input: [u32; 3] = [0x0403_0201, 0x0807_0605, 0x0C0B_0A09];
    let row = |len: usize| {
        let mut bytes = [0xAB; 16];
        bytes[..len].copy_from_slice(&bytemuck::bytes_of(&input)[..len]);
        bytes.copy_within(..len, 3);
        bytemuck::cast::<[u8; 16], [u32; 4]>(bytes)
    };
    on_each(|device| {
        assert_eq!(
            kernel("copies", 40).run(device, &input, 160)?,
            (0..40).flat_map(|i| row(i % 13)).collect::<Vec<_>>()
        );
        Ok(())
    });
}

#[test]
fn packed_loads_constant_tables_and_arguments_by_value() {
    let input = numbers(11);
    let words = bytemuck::cast_slice(&input).windows(4).map(bytemuck::pod_read_unaligned::<u32>);
    let expected: Vec<_> = words.zip(0u32..).map(|(word, i)| word + (i % 4).pow(2)).collect();
    on_each(|device| {
        assert_eq!(kernel("oddities", 41).run(device, &input, 41)?, expected);
        Ok(())
    });
}

#[test]
fn atomics_lose_no_update() {
    let input = numbers(1500);
    let (sum, largest) = (input.iter().sum::<u32>(), input.iter().max().unwrap());
    let xor = input.iter().fold(0, |all, x| all ^ x);
    on_each(|device| {
        let expected = [sum, sum.wrapping_neg(), largest.wrapping_neg(), 1500f32.to_bits(), xor];
        assert_eq!(kernel("atomics", 1500).run(device, &input, 5)?, expected);
        Ok(())
    });
}

#[test]
fn a_simdgroup_that_spins_lets_the_others_run() {
    on_each(|device| {
        assert_eq!(kernel("spin", 128).run(device, &[], 128)?, [64; 128]);
        Ok(())
    });
}

#[test]
fn matrices_load_multiply_and_store() {
    let input: Vec<_> = numbers(90).into_iter().map(|x| x as f32).collect();
    let element = |row: usize, column: usize| {
        let product: f32 = (0..8).map(|k| input[(row + 1) * 10 + 2 + k] * input[column * 10 + k]).sum();
        (product + if row == column { 5.0 } else { 0.0 }).to_bits()
    };
    on_each(|device| {
        let output = kernel("matrices", 32).run(device, bytemuck::cast_slice(&input), 64)?;
        assert_eq!(output, (0..64).map(|i| element(i / 8, i % 8)).collect::<Vec<_>>());
        Ok(())
    });
}
