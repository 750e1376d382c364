//! What makes a device plan again, which on a card may mean compiling and timing.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use wootz::Combine::Sum;
use wootz::DType::F32;
use wootz::{Array, DeviceKind, Operation, Result, op};
use wootz_backend::task::Task;
use wootz_backend::{Backend, Plan};
use wootz_queue::{Driver, Fault, Limits, Memory, Stream};

/// The CPU, counting its plans.
#[derive(Default)]
struct Counting(wootz_cpu::Cpu, AtomicUsize);

impl Driver for Counting {
    fn limits(&self) -> Limits {
        self.0.limits()
    }

    fn alloc(&self, bytes: usize) -> Result<Box<dyn Memory>, Fault> {
        self.0.alloc(bytes)
    }

    fn stream(&self) -> Result<Box<dyn Stream>, Fault> {
        self.0.stream()
    }

    fn survives_fork(&self) -> bool {
        self.0.survives_fork()
    }
}

impl Backend for Counting {
    fn declines(&self, task: &Task) -> Option<String> {
        self.0.declines(task)
    }

    fn plan(&self, task: &Task) -> Result<Arc<dyn Plan>, Fault> {
        self.1.fetch_add(1, Ordering::Relaxed);
        self.0.plan(task)
    }
}

#[test]
fn a_repeated_call_is_told_from_every_call_that_differs_a_little() {
    crate::harness::on_each(|device| {
        let all = Array::from_slice(device, &[8], &[1f32, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0])?;
        let square = |start| all.slice(0, start..start + 4)?.reshape(&[2, 2]);
        let (x, y) = (square(0)?, square(4)?.copy()?);
        for _ in 0..2 {
            let found = [
                (&x - &y).run()?,
                (&y - &x).run()?,
                (&x - &x).run()?,
                (&x - square(1)?).run()?,
                (&x - x.transpose()?).run()?,
                (&x - 1).run()?,
                (&x - 2).run()?,
                (&x + 2).run()?,
                x.sum(0)?,
                x.sum(1)?,
                x.amax(1)?,
            ];
            let last =
                found.iter().map(|array| Ok(array.to_vec::<f32>()?[1])).collect::<wootz::Result<Vec<_>>>()?;
            assert_eq!(last, [-4.0, 4.0, 0.0, -1.0, -1.0, 1.0, 0.0, 4.0, 6.0, 7.0, 4.0]);
            // The same layouts, in another buffer and then in the one that is read.
            all.copy()?.slice(0, 1..5)?.reshape(&[2, 2])?.assign(&x + 1)?;
            assert!(square(1)?.assign(&x + 1).is_err());
            (&x + wootz::Expr::from(3)).run().map(drop)?;
            assert!((&x + wootz::Expr::from(7) / 2).run().is_err());
        }
        Ok(())
    });
}

#[test]
fn a_new_number_makes_no_new_plan() -> Result<()> {
    let backend = Arc::new(Counting::default());
    let device = wootz_core::raw::open(DeviceKind::Cpu, 1, "counting".into(), backend.clone());
    let (x, y) = (Array::zeros(&device, F32, &[2, 2])?, Array::zeros(&device, F32, &[2, 2])?);
    let plans_after = |n: f32| {
        x.fill(n)?;
        y.assign(&x * n)?;
        y.assign(op::matmul(&x, &x).alpha(n).beta(n))?;
        let running = op::accumulate(Sum, &y).axis(0).init(n).run()?;
        let total = op::reduce(Sum, &running).init(n).run()?.item::<f32>()?;
        assert_eq!(total, 18.0 * n.powi(3) + 5.0 * n);
        Result::<_>::Ok(backend.1.load(Ordering::Relaxed))
    };
    let first = plans_after(2.0)?;
    assert_eq!([plans_after(3.0)?, plans_after(-0.5)?], [first; 2]);
    Ok(())
}
