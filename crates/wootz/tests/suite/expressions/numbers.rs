//! An eager call that differs from an earlier one only in its numbers reuses that one's plan, and must not show it.

use wootz::Combine::Sum;
use wootz::DType::{BF16, F16, F32, I8, I32, I64, U8};
use wootz::{Array, DType, Device, Expr, Operation, Result, Scalar, op};

use crate::harness::on_each;

/// Either side of each bound of a type, and those that some plan treats apart.
const NUMBERS: &str = "3 5 0 1 2 -1 -3 127 128 255 256 -128 -129 65504 65519 65520 70000 2147483647 2147483648 \
                       0.1 0.3 2.0 2.5 -0.5 -0.0 65519.0 65520.0 1e-40 1e-60 3.4e38 3.39e38 1e39 inf nan";

type Call = fn(&Array, &Array, Scalar) -> Result<()>;

const CALLS: &[Call] = &[
    |y, _, a| y.fill(a),
    |y, x, a| y.assign(x + a),
    |y, x, a| y.assign((x * a).cast(y.dtype())),
    |y, x, a| y.assign(x.expr().abs().pow(a).cast(y.dtype())),
    |y, x, a| y.assign(x.expr().lt(a).select(x, 0)),
    |y, x, a| y.assign(x.expr().gt(3) * a),
    |y, x, a| y.assign(x.expr().gt(3).select(a, 7)),
    |y, x, a| y.assign(((x.expr().gt(3) * a + 5) / 3).cast(y.dtype())),
    |y, x, a| y.assign((x * a + x * 3).cast(y.dtype())),
    |y, x, a| {
        let shared = x * a;
        y.assign((&shared + &shared).cast(y.dtype()))
    },
    |y, x, a| y.slice(1, ..1)?.assign(x.expr().min(a).reduce(Sum).out_type(y.dtype())),
    |y, x, a| y.slice(1, ..0)?.assign(x.slice(1, ..0)? + a),
    |y, x, a| y.assign(op::matmul(x, x).alpha(a)),
    |y, x, a| y.assign(op::matmul(x, x).alpha(3).beta(a)),
];

fn outcome(device: &Device, dtype: DType, call: Call, number: Scalar) -> Result<Vec<u8>> {
    let x = Array::full(device, dtype, &[3, 3], (Expr::index(0) * 3 + Expr::index(1)).cast(dtype))?;
    let y = x.copy()?;
    call(&y, &x, number)?;
    y.to_bytes()
}

#[test]
fn a_call_gives_the_same_whatever_numbers_came_before() {
    let numbers: Vec<Scalar> = NUMBERS.split_whitespace().map(|text| text.parse().unwrap()).collect();
    let cpu = &wootz::cpu();
    for dtype in [F32, F16, BF16, I8, U8, I32, I64] {
        for (case, &call) in CALLS.iter().enumerate() {
            for &number in numbers.iter().chain(numbers.iter().rev()) {
                // A new thread knows no call.
                let first =
                    std::thread::scope(|scope| scope.spawn(|| outcome(cpu, dtype, call, number)).join());
                assert_eq!(
                    outcome(cpu, dtype, call, number),
                    first.unwrap(),
                    "case {case}, {dtype}, {number}"
                );
            }
        }
    }
}

#[test]
fn each_launch_and_each_replay_takes_its_own_numbers() {
    on_each(|device| {
        let x = Array::from_slice(device, &[2, 2], &[1f32, 0.0, 0.0, 1.0])?;
        let run = |a: f32| {
            let filled = Array::full(device, F32, &[2, 2], a)?;
            (op::matmul(&x, &filled).alpha(a + 1.0).run()? - a * 4.0).run()
        };
        let (recording, results) =
            device.record(|| [3.0, 4.0, 5.0].map(run).into_iter().collect::<Result<Vec<_>>>())?;
        results.iter().try_for_each(|result| result.fill(-7))?;
        recording.replay()?;
        for (result, expected) in results.iter().zip([0.0, 4.0, 10.0]) {
            assert_eq!(result.to_vec::<f32>()?, [expected; 4]);
        }
        Ok(())
    });
}
