//! Argument buffers, and the types of what is bound.

use wootz::metal::{Kernel, Launch, Library};
use wootz::{Array, DType, ErrorKind, Queue, Result};

use super::{launch, on_each};

fn kernel(name: &str) -> Result<Kernel> {
    Library::from_bytes(include_bytes!("kernels/indirect.bc"))?.kernel(name)
}

#[test]
fn members_are_bound_by_their_paths() {
    on_each(|device| {
        let (kernel, slots) =
            (kernel("scale_rows")?, Vec::from_iter((0..10).map(|y| format!("args.rows[{y}]"))));
        let rows = (0..10).map(|y| Array::full(device, DType::F32, &[3], y)).collect::<Result<Vec<_>>>()?;
        let sized = kernel.launch([3, 10, 1], [2, 4, 1]).value("0.scale", &2f32);
        let bound = slots.iter().zip(&rows).fold(sized, |launch, (slot, row)| launch.buffer(&slot[..], row));
        launch(device, &bound.clone().value("args.extras[1].addend", &[100i32, 200, 300]))?;
        let addend = Array::from_slice(device, &[3], &[1i32, 2, 3])?;
        launch(device, &bound.buffer("args.extras[1].addend", &addend))?;
        for (row, y) in rows.iter().zip(0u8..) {
            assert_eq!(row.to_vec::<f32>()?, [201.0, 402.0, 603.0].map(|sum| sum + 4.0 * f32::from(y)));
        }
        Ok(())
    });
}

#[test]
fn what_an_argument_buffer_points_to_is_checked() -> Result<()> {
    let (cpu, kernel) = (wootz::cpu(), kernel("scale_rows")?);
    for (grid, second_row, message) in [
        (
            [3, 1, 1],
            false,
            "reads 4 bytes at offset 8 of `args.rows[0]`, which is out of bounds: it has 8 bytes",
        ),
        ([2, 2, 1], false, "thread (0, 1, 0) reads 4 bytes through a pointer that is null"),
        ([2, 2, 1], true, "of `args.rows[0]`, which is a data race: thread (0, 1, 0) reads"),
    ] {
        let (queue, row) = (Queue::new(&cpu)?, Array::zeros(&cpu, DType::F32, &[2])?);
        let bound =
            kernel.launch(grid, grid).buffer("args.rows[0]", &row).value("args.extras[1].addend", &[1; 3]);
        if second_row { bound.buffer("args.rows[1]", &row) } else { bound }.run(&queue)?;
        let error = queue.synchronize().unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
    }
    Ok(())
}

#[track_caller]
fn assert_refused(launch: Launch<'_>, message: &str) {
    let error = launch.check(&wootz::cpu()).unwrap_err();
    assert!(error.kind() == ErrorKind::InvalidArgument && error.to_string().contains(message), "{error}");
}

#[test]
fn a_path_that_leads_nowhere_says_why() -> Result<()> {
    let (kernel, row) = (kernel("scale_rows")?, Array::zeros(&wootz::cpu(), DType::F32, &[24])?);
    let sized = || kernel.launch([1; 3], [1; 3]);
    for (slot, message) in [
        ("args.row[0]", "`Args` has no member `row`; it has `rows`, `scale`, `extras`"),
        ("args.rows[10]", "10 is beyond an array of 10"),
        ("args.rows[x]", "a path is made of"),
        ("args.rows[0][1]", "a plain buffer, which is bound whole"),
        ("args[1].scale", "not an array"),
        ("args.scale", "`args.scale` is not a pointer"),
        ("args.extras[99999999].addend", "at most 1048576 bytes"),
        ("args.extras[0].addend", "has the type `int`, so it takes i32 and not f32"),
    ] {
        assert_refused(sized().buffer(slot, &row), message);
    }
    assert_refused(sized(), "nothing is bound to buffer 0 `args`");
    assert_refused(sized().value("args.scale", &[1f32; 2]), "has 4 bytes, and is given more");
    assert_refused(sized().buffer(0, &row).buffer("args.rows[0]", &row), "its whole argument buffer");
    assert_refused(
        sized().value("0.extras[0].addend", &1).buffer("0.extras", &row),
        "pointers in it are bound",
    );
    Ok(())
}

#[test]
fn arrays_and_values_must_have_the_declared_types() -> Result<()> {
    let (cpu, kernel) = (wootz::cpu(), kernel("typed")?);
    let zeros = |dtype, shape: &[usize]| Array::zeros(&cpu, dtype, shape);
    let (out, counts) = (zeros(DType::F32, &[1])?, zeros(DType::U32, &[1])?);
    let (flags, points) =
        (Array::from_bytes(&cpu, DType::Bool, &[1], &[1])?, Array::full(&cpu, DType::F32, &[4], 9)?);
    let good =
        kernel.launch([1; 3], [1; 3]).buffer(0, &out).buffer(1, &flags).buffer(2, &points).buffer(4, &counts);
    let good = good.value("sizes", &[1u32, 2, 3]);
    good.run(&cpu.default_queue()?)?;
    assert_eq!((out.to_vec::<f32>()?, counts.to_vec::<u32>()?), (vec![9.0], vec![3]));
    let declared: Vec<_> = kernel.buffers().filter_map(|buffer| buffer.dtype).collect();
    assert_eq!(declared, [DType::F32, DType::Bool, DType::F32, DType::U32, DType::U32]);

    for (slot, dtype, message) in [
        ("out", DType::F64, "buffer 0 `out` has the type `decltype(f(x))`, so it takes f32 and not f64"),
        ("out", DType::I32, "takes f32 and not i32"),
        ("out", DType::C64, "takes f32 and not c64"),
        ("flags", DType::I8, "takes bool and not i8"),
        ("counts", DType::I32, "takes u32 and not i32"),
    ] {
        let wrong = zeros(dtype, &[4])?;
        assert_refused(good.clone().buffer(slot, &wrong), message);
        assert_refused(good.clone().read_only(slot, &wrong), message);
        good.clone().bytes(slot, &wrong).check(&cpu)?;
        good.clone().buffer(slot, &zeros(DType::U8, &[16])?).check(&cpu)?;
    }
    assert_refused(good.clone().buffer("points", &zeros(DType::F32, &[4, 3])?), "rows of three need padding");
    assert_refused(good.clone().value("points", &[1.0, 2.0, 3.0]), "takes f32 and not f64");
    assert_refused(good.clone().value("sizes", &[1, 2, -3]), "takes u32 and not i32");
    good.value("sizes", &[1, 2, 3]).check(&cpu)
}
