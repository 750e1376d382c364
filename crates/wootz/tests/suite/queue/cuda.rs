//! Users' CUDA kernels.

use wootz::kernel::{Arg, CudaKernel, Grid};
use wootz::{Array, Combine, DType, Device, DeviceKind, ErrorKind, Operation, Queue, Result, op};

use super::process::alone;
use crate::harness::devices::{all, say};

const SOURCE: &str = r#"
    struct Line { int slope, intercept; };
    extern "C" __global__ void apply(int* y, const int* x, Line line, unsigned count) {
        unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < count) y[i] = line.slope * x[i] + line.intercept;
    }
    extern "C" __global__ void dawdle(int* y, long long cycles) {
        for (long long start = clock64(); clock64() - start < cycles;) {}
        *y = 7;
    }
    extern "C" __global__ void doomed(int* y) { __trap(); }
"#;

fn on_each_card(test: impl Fn(&Device) -> Result<()>) {
    let cards: Vec<_> = all().iter().filter(|device| device.kind() == DeviceKind::Cuda).collect();
    if cards.is_empty() {
        say(format!("SKIPPED {}: no CUDA device is under test", std::thread::current().name().unwrap()));
    }
    cards.into_iter().for_each(|card| test(card).unwrap());
}

#[test]
fn a_kernel_is_ordered_with_operations_on_other_queues() {
    on_each_card(|card| {
        let (apply, dawdle) =
            (CudaKernel::compile(card, SOURCE, "apply")?, CudaKernel::compile(card, SOURCE, "dawdle")?);
        let (x, y) = (Array::full(card, DType::I32, &[1000], 1)?, Array::zeros(card, DType::I32, &[1000])?);
        let (slow, other) = (Queue::new(card)?, Queue::new(card)?);
        // SAFETY: the arguments match, and the kernels write one element of `x` and the 1,000 of `y`.
        unsafe {
            dawdle.launch(
                &slow,
                Grid::new([1; 3], [1; 3]),
                &[Arg::read_write(&x), Arg::value(&50_000_000i64)],
            )?;
            x.assign(op::accumulate(Combine::Sum, &x))?;
            let args = [Arg::write(&y), Arg::read(&x), Arg::value(&[2, -1]), Arg::value(&1000u32)];
            apply.launch(&other, Grid::covering(1000), &args)?;
        }
        assert_eq!(op::reduce(Combine::Max, &y).run()?.to_vec::<i32>()?, [2 * 1006 - 1]);
        Ok(())
    });
}

#[test]
fn bad_source_and_bad_launches_are_refused_with_the_reason() {
    on_each_card(|card| {
        for (source, entry, expected) in
            [("int x = no_such_name;", "k", "no_such_name"), (SOURCE, "absent", "`absent`")]
        {
            let error = CudaKernel::compile(card, source, entry).unwrap_err();
            assert!(error.kind() == ErrorKind::Compile && error.to_string().contains(expected), "{error}");
        }
        let (dawdle, y) =
            (CudaKernel::compile(card, SOURCE, "dawdle")?, Array::zeros(card, DType::I32, &[1])?);
        let (one, args) = (Grid::new([1; 3], [1; 3]), [Arg::write(&y), Arg::value(&0i64)]);
        let on_the_host = Array::zeros(&wootz::cpu(), DType::I32, &[1])?;
        let refused: [(_, &[Arg<'_>], _); 4] = [
            (Grid::new([1; 3], [2048, 1, 1]), &args, "threads"),
            (Grid::new([1, 1 << 16, 1], [1; 3]), &args, "blocks"),
            (one.shared_bytes(1 << 20), &args, "shared memory"),
            (one, &[Arg::write(&on_the_host), args[1]], "is on cpu"),
        ];
        for (grid, args, expected) in refused {
            // SAFETY: the arguments match, and the kernel would write one element.
            let error = unsafe { dawdle.launch(&card.default_queue()?, grid, args) }.unwrap_err();
            assert!(
                error.kind() == ErrorKind::InvalidArgument && error.to_string().contains(expected),
                "{error}"
            );
        }
        assert_eq!(y.to_vec::<i32>()?, [0]);
        Ok(())
    });
}

#[test]
fn a_fault_names_the_kernel_and_loses_the_device() {
    on_each_card(|card| {
        alone(card, &[], || {
            let (doomed, y) =
                (CudaKernel::compile(card, SOURCE, "doomed")?, Array::zeros(card, DType::I32, &[1])?);
            card.synchronize()?;
            // SAFETY: the argument matches, and the kernel touches no memory.
            unsafe { doomed.launch(&card.default_queue()?, Grid::covering(1), &[Arg::write(&y)]) }?;
            let error = y.to_vec::<i32>().unwrap_err();
            assert!(
                error.kind() == ErrorKind::DeviceLost && error.to_string().contains("`doomed`"),
                "{error}"
            );
            assert_eq!(Array::zeros(card, DType::I32, &[1 << 20]).unwrap_err().kind(), ErrorKind::DeviceLost);
            Ok(())
        });
        Ok(())
    });
}
