//! Function constants, bindings, built-ins and the sizes of a launch.

use wootz::metal::{Kernel, Launch, Library};
use wootz::{Array, DType, DeviceKind, ErrorKind, Result};
use wootz_metallib::Module;

use super::{launch, on_each};

const MODULE: &[u8] = include_bytes!("kernels/arguments.bc");

fn kernel(name: &str) -> Result<Kernel> {
    Kernel::from_module(MODULE, name)?.constant("step", [20, 5])
}

#[test]
fn kernels_come_from_a_library() -> Result<()> {
    let written =
        wootz_metallib::Library::from_modules(&[Module::new(MODULE.to_vec())]).unwrap().to_bytes().unwrap();
    let library = Library::from_bytes(&written[..])?;
    assert_eq!(library.kernel_names().collect::<Vec<_>>(), ["reverse", "built_ins", "paint"]);
    let kernel = library.kernel("reverse")?;
    let buffers: Vec<_> =
        kernel.buffers().map(|buffer| (buffer.name, buffer.index, buffer.is_writable)).collect();
    assert_eq!(buffers, [("data", 0, true), ("addend", 4, false), ("unused", 5, true)]);
    assert_eq!(library.kernel("absent").unwrap_err().kind(), ErrorKind::InvalidArgument);
    assert_eq!(Library::from_bytes(&written[..99]).unwrap_err().kind(), ErrorKind::BadFile);
    assert_eq!(Library::open("no such file").unwrap_err().kind(), ErrorKind::Io);
    Ok(())
}

#[test]
fn constants_switch_arguments_on_and_values_of_any_size_are_bound() {
    on_each(|device| {
        let whole = Array::from_slice(device, &[13], &std::array::from_fn::<i32, 13, _>(|i| i as i32))?;
        let data = whole.slice(0, 3..)?;
        let run = |kernel: &Kernel, addend: &[i32], len| {
            let sized =
                kernel.launch([len, 1, 1], [8, 1, 1]).buffer(0, &data).threadgroup_memory("scratch", 32);
            launch(device, &if addend.is_empty() { sized } else { sized.values(4, addend) })?;
            whole.to_vec::<i32>()
        };
        let plain = kernel("reverse")?;
        assert_eq!(run(&plain, &[], 10)?, [0, 1, 2, 110, 109, 108, 107, 106, 105, 104, 103, 112, 111]);
        let with_extra = plain.clone().constant(7, false)?.constant(0, [1, -100])?;
        assert_eq!(run(&with_extra, &[0; 8], 10)?, (0..13).collect::<Vec<_>>());
        assert_eq!(run(&with_extra, &[101; 2000], 8)?, [0, 1, 2, 11, 10, 9, 8, 7, 6, 5, 4, 11, 12]);
        assert_eq!(
            run(&plain, &[7; 8], 1)?[3],
            111,
            "a switched-off argument reads as zero even when it is bound"
        );
        assert_eq!(run(&plain, &[], 0)?[3], 111, "an empty grid runs nothing");
        Ok(())
    });
}

#[test]
fn edge_groups_are_clipped_on_every_axis() {
    on_each(|device| {
        for (grid, group) in [([13, 7, 5], [5, 4, 3]), ([64, 3, 1], [32, 2, 1]), ([3, 1, 70], [8, 1, 64])] {
            let out = Array::zeros(device, DType::U16, &[grid.iter().product(), 28])?;
            launch(device, &kernel("built_ins")?.launch(grid, group).buffer(0, &out))?;
            for (i, record) in out.to_vec::<u16>()?.chunks(28).enumerate() {
                let position = [i % grid[0], i / grid[0] % grid[1], i / grid[0] / grid[1]];
                let each = |value: &dyn Fn(usize) -> usize| [value(0), value(1), value(2), 0];
                let (local, which) = (each(&|a| position[a] % group[a]), each(&|a| position[a] / group[a]));
                let size = each(&|a| group[a].min(grid[a] - which[a] * group[a]));
                let (index, threads) =
                    (local[0] + size[0] * (local[1] + size[1] * local[2]), size[0] * size[1] * size[2]);
                let vectors =
                    [local, size, each(&|a| group[a]), which, each(&|a| grid[a].div_ceil(group[a]))];
                let lanes = (threads - index / 32 * 32).min(32);
                let scalars = [index, index % 32, index / 32, threads.div_ceil(32), index / 4, 0, lanes, 0];
                let expected: Vec<_> =
                    vectors.as_flattened().iter().chain(&scalars).map(|&n| n as u16).collect();
                assert_eq!(record, expected, "thread {position:?} of {grid:?} in groups of {group:?}");
            }
        }
        Ok(())
    });
}

#[test]
fn a_launch_that_cannot_be_right_says_why_and_writes_nothing() {
    on_each(|device| {
        let data = Array::full(device, DType::U8, &[64], 1)?;
        let (shifted, strided) = (data.slice(0, 2..)?, data.step(0, 2)?);
        let (unset, reverse) = (Kernel::from_module(MODULE, "reverse")?, kernel("reverse")?);
        let extra = reverse.clone().constant("extra", true)?;
        let bound = |kernel, group| {
            Kernel::launch(kernel, [8, 1, 1], group).buffer("data", &data).threadgroup_memory(0, 32)
        };
        let good = bound(&reverse, [8, 1, 1]);
        assert!(good.supports(device));
        let refused: [(Launch<'_>, &str); 12] = [
            (bound(&unset, [8, 1, 1]), "no value is set for function constant 0 `step`"),
            (
                reverse.launch([8; 3], [4; 3]),
                "nothing is bound to buffer 0 `data`, threadgroup memory 0 `scratch`",
            ),
            (bound(&extra, [8, 1, 1]), "nothing is bound to buffer 4 `addend`"),
            (bound(&extra, [8, 1, 1]).value(4, &1u32), "buffer 4 `addend` needs 32 bytes, but is given 4"),
            (
                good.clone().buffer("dta", &data),
                "there is no buffer `dta`; it has 0 `data`, 4 `addend`, 5 `unused`",
            ),
            (good.clone().threadgroup_memory(4, 16), "there is no threadgroup memory 4; it has 0 `scratch`"),
            (
                good.clone().buffer(0, &shifted),
                "buffer 0 `data` must start at a multiple of 4 bytes, not at 2",
            ),
            (good.clone().buffer(0, &strided), "`data` is a strided view"),
            (good.clone().threadgroup_memory(0, usize::MAX), "threadgroup memory comes to"),
            (bound(&reverse, [16, 17, 1]), "a threadgroup has 1 to 256 threads, not 16 x 17 x 1"),
            (bound(&reverse, [8, 0, 1]), "a threadgroup has 1 to 256 threads, not 8 x 0 x 1"),
            (bound(&reverse, [usize::MAX, 1, 1]), "an axis of"),
        ];
        for (bad, message) in refused {
            let error = launch(device, &bad).unwrap_err();
            assert!(error.to_string().starts_with(&format!("reverse: {message}")), "{error}");
            assert_eq!((error.kind(), bad.supports(device)), (ErrorKind::InvalidArgument, false));
        }
        if device.kind() == DeviceKind::Cuda {
            assert!(good.run(&device.default_queue()?).unwrap_err().to_string().contains("run_unchecked"));
        }
        assert_eq!(data.to_vec::<u8>()?, [1; 64]);
        Ok(())
    });
}

#[test]
fn a_constant_takes_only_what_its_type_can_hold() -> Result<()> {
    let refusal = |slot, text: &str| {
        kernel("reverse")?.constant(slot, text.parse::<wootz::metal::ConstantValue>()?).map(drop)
    };
    for (slot, text, message) in [
        ("step", "1", "function constant 0 `step` has the type int2, which cannot hold 1"),
        ("step", "1,0.5", "which cannot hold 1,0.5"),
        ("extra", "2", "has the type bool"),
        ("extra", "yes", "`yes` is not a number"),
        ("other", "1", "there is no function constant `other`; it has 0 `step`, 7 `extra`"),
    ] {
        let error = refusal(slot, text).unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidArgument && error.to_string().contains(message), "{error}");
    }
    refusal("extra", "true")
}

#[test]
fn textures_and_wgpu_are_declined() {
    crate::harness::on_each(|device| {
        let error = kernel("paint")?.launch([1; 3], [1; 3]).check(device).unwrap_err();
        let named = if device.kind() == DeviceKind::Wgpu { "wgpu" } else { "`image`, of kind `air.texture`" };
        assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains(named), "{error}");
        Ok(())
    });
}
