//! A hundred repeats of each floating-point operation give the same bits, at sizes where many threads or blocks share
//! each result. So do other offsets of the operands, other numbers of threads and other processes.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Command;

use wootz::Combine::{Max, Product, Sum};
use wootz::DType::{F16, F32, I32};
use wootz::{Array, ConvOptions, DType, Device, DeviceKind, Expr, Operation, PoolOptions, Result, op};

use crate::harness::on_each;

const REPEATS: usize = 100;

/// The inputs of one test on one device.
struct Inputs<'a> {
    device: &'a Device,
    dtype: DType,
    /// A factor for one axis. A card needs more data than a CPU or a software adapter before its blocks can race.
    scale: usize,
}

impl Inputs<'_> {
    fn noise(&self, shape: &[usize], seed: u64) -> Result<Array> {
        Array::full(self.device, self.dtype, shape, Expr::normal(seed) * 0.1)
    }
}

fn for_each_type(test: impl Fn(&Inputs<'_>) -> Result<()>) {
    on_each(|device| {
        let scale = if device.kind() == DeviceKind::Cuda { 16 } else { 1 };
        [F32, F16].into_iter().try_for_each(|dtype| test(&Inputs { device, dtype, scale }))
    });
}

/// All the repeats are queued before the first is read, so that they run back to back.
#[track_caller]
fn repeats(operation: impl Operation) -> Result<()> {
    let results = (0..REPEATS).map(|_| operation.run()).collect::<Result<Vec<_>>>()?;
    let first = results[0].to_bytes()?;
    assert!(first.iter().any(|&byte| byte != 0), "zeros would prove nothing");
    for (repeat, result) in results.iter().enumerate().skip(1) {
        assert!(result.to_bytes()? == first, "repeat {repeat} of {result:?} differs from the first");
    }
    Ok(())
}

#[test]
fn folds_and_softmax() {
    for_each_type(|inputs| {
        let long = 10_001 * inputs.scale;
        for (shape, axis) in [([5, long], 1), ([long, 5], 0)] {
            let (x, y) = (inputs.noise(&shape, 1)?, inputs.noise(&shape, 2)?);
            repeats(op::reduce(Sum, &x).axes(&[axis]))?;
            repeats(op::accumulate(Sum, &x).axis(axis))?;
            repeats(op::softmax(&x).axis(axis))?;
            repeats(op::logsoftmax(&x).axis(axis))?;
            repeats(op::softmax_grad(&x, &y).axis(axis))?;
            repeats(op::logsoftmax_grad(&x, &y).axis(axis))?;
        }
        Ok(())
    });
}

#[test]
fn products() {
    for_each_type(|inputs| {
        let depth = 1024 * inputs.scale;
        let (a, b) = (inputs.noise(&[24, depth], 1)?, inputs.noise(&[depth, 24], 2)?);
        repeats(op::matmul(&a, &b))?;
        let x = inputs.noise(&[depth], 3)?;
        repeats(op::matvecmul(&a, &x))?;
        repeats(op::matvecmul(&b.transpose()?, &x))
    });
}

#[test]
fn convolutions() {
    for_each_type(|inputs| {
        let shape = [2 * inputs.scale, 16, 14, 14];
        let (x, dy) = (inputs.noise(&shape, 1)?, inputs.noise(&shape, 2)?);
        for groups in [1, 16] {
            let options = ConvOptions::convolution().padding([1; 4]).groups(groups);
            let w = inputs.noise(&[16, 16 / groups, 3, 3], 3)?;
            repeats(op::conv(&x, &w, options))?;
            repeats(op::conv_data_grad(&dy, &w, x.shape(), options))?;
            repeats(op::conv_filter_grad(&x, &dy, w.shape(), options))?;
        }
        Ok(())
    });
}

#[test]
fn pooling() {
    for_each_type(|inputs| {
        let (shape, options) =
            ([inputs.scale, 8, 30, 30], PoolOptions::new([3, 3]).stride([1, 1]).padding([1; 4]));
        let (x, dy) = (inputs.noise(&shape, 1)?, inputs.noise(&shape, 2)?);
        repeats(op::maxpool(&x, options))?;
        repeats(op::meanpool(&x, options))?;
        repeats(op::maxpool_grad(&dy, &x, options))?;
        repeats(op::meanpool_grad(&dy, &x, options))
    });
}

#[test]
fn scatter_and_segments() {
    for_each_type(|inputs| {
        let count = 2000 * inputs.scale;
        let rows = Array::full(inputs.device, I32, &[count], (Expr::random_bits(1) % 7).cast(I32))?;
        repeats(op::scatter_add(&inputs.noise(&[count, 8], 2)?, &rows).axis(0).shape(&[7, 8]))?;

        let ids = Array::full(inputs.device, I32, &[100], (Expr::index(0) / 70 + 1).cast(I32))?;
        let (bounds, x) = (op::sequence_bounds(&ids).run()?, inputs.noise(&[inputs.scale, 100, 100], 3)?);
        repeats(op::segment_softmax(&x, &bounds))?;
        repeats(op::segment_softmax_grad(&x, &x, &bounds))
    });
}

/// The bytes of results whose sums are long enough to be shared out, from inputs `offset` elements into their buffers.
fn shared_sums(device: &Device, offset: usize) -> Result<Vec<(String, Vec<u8>)>> {
    let noise = |shape: &[usize]| {
        let count: usize = shape.iter().product();
        let values = Array::full(device, F32, &[count], Expr::normal(count as u64))?;
        let view = Array::zeros(device, F32, &[offset + count])?.slice(0, offset..offset + count)?;
        view.assign(&values)?;
        view.reshape(shape)
    };
    let mut results = Vec::new();
    let mut keep = |name: &str, result: Array| {
        result.to_bytes().map(|bytes| results.push((format!("{name} {:?}", result.shape()), bytes)))
    };
    for (shape, axis) in
        [([1, 300_003], 1), ([3, 140_001], 1), ([20_011, 19], 0), ([301, 1001], 1), ([260, 2051], 0)]
    {
        let x = noise(&shape)?;
        for combine in [Sum, Max] {
            keep("reduce", op::reduce(combine, &x).axes(&[axis]).run()?)?;
            keep("accumulate", op::accumulate(combine, &x).axis(axis).run()?)?;
        }
        keep("product", op::reduce(Product, &(&x * 0.001 + 1.0).run()?).axes(&[axis]).run()?)?;
        keep("softmax", op::softmax(&x).axis(axis).run()?)?;
        keep("logsoftmax_grad", op::logsoftmax_grad(&x, &x).axis(axis).run()?)?;
    }
    for [m, k, n] in
        [[48, 20_011, 40], [2, 40_001, 9], [130, 600, 70], [70_001, 3, 1], [1001, 200, 1], [1, 700, 1500]]
    {
        let (a, b) = (noise(&[m, k])?, noise(&[k, n])?);
        keep("matmul", op::matmul(&a, &b).run()?)?;
        keep("matmul of transposes", op::matmul(&b.transpose()?, &a.transpose()?).run()?)?;
    }
    for ([inputs, outputs], groups) in [([24, 16], 1), ([3, 2], 1), ([16, 16], 16)] {
        let options = ConvOptions::convolution().padding([1; 4]).groups(groups);
        let (x, dy) = (noise(&[5, inputs, 41, 43])?, noise(&[5, outputs, 41, 43])?);
        let w = noise(&[outputs, inputs / groups, 3, 3])?;
        keep("conv", op::conv(&x, &w, options).run()?)?;
        keep("conv_data_grad", op::conv_data_grad(&dy, &w, x.shape(), options).run()?)?;
        keep("conv_filter_grad", op::conv_filter_grad(&x, &dy, w.shape(), options).run()?)?;
    }
    for (planes, stride) in [(1, 1), (1, 2), (9, 1)] {
        let (x, options) = (noise(&[1, planes, 201, 203])?, PoolOptions::new([3, 3]).stride([stride; 2]));
        let y = op::meanpool(&x, options).run()?;
        keep("maxpool_grad", op::maxpool_grad(&y, &x, options).run()?)?;
        keep("meanpool_grad", op::meanpool_grad(&y, &x, options).run()?)?;
        keep("meanpool", y)?;
    }
    Ok(results)
}

#[test]
fn any_offset_of_the_operands() {
    on_each(|device| {
        let aligned = shared_sums(device, 0)?;
        for offset in [1, 2] {
            for (want, got) in aligned.iter().zip(shared_sums(device, offset)?) {
                assert!(*want == got, "{device}: an offset of {offset} changes {}", got.0);
            }
        }
        Ok(())
    });
}

/// It runs itself in child processes, which print a hash of each result.
#[test]
fn any_number_of_threads_in_any_process() {
    const IS_CHILD: &str = "WOOTZ_TEST_PRINT_HASHES";
    if let Some(kinds) = std::env::var_os(IS_CHILD) {
        return on_each(|device| {
            if kinds == "all" || device.kind() == DeviceKind::Cpu {
                for (name, bytes) in shared_sums(device, 0)? {
                    let mut hasher = DefaultHasher::new();
                    bytes.hash(&mut hasher);
                    println!("\nhash of {name} on {}: {}", device.kind(), hasher.finish());
                }
            }
            Ok(())
        });
    }
    let hashes = |threads: &str, kinds: &str| {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args(["--exact", "repeats::any_number_of_threads_in_any_process", "--nocapture"]);
        let output = child.env(IS_CHILD, kinds).env("WOOTZ_THREADS", threads).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let lines = String::from_utf8(output.stdout).unwrap();
        Vec::from_iter(lines.lines().filter(|line| line.starts_with("hash of")).map(String::from))
    };
    let first = hashes("1", "all");
    assert!(!first.is_empty());
    for (threads, kinds) in [("2", "all"), ("3", "cpu"), ("8", "cpu"), ("61", "cpu")] {
        for line in hashes(threads, kinds) {
            assert!(first.contains(&line), "{threads} threads, in another process, change the {line}");
        }
    }
}
