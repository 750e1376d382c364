//! Collectives, shards and data-parallel training, held against the same work in one process.
//!
//! Every rank can make every rank's data. `.ci/distributed` runs these under `mpirun`, one at a time.

use wootz::DType::{BF16, Bool, C64, F16, F32, I16, I32, I64, U8};
use wootz::ErrorKind::{InvalidArgument, InvalidData, ShapeMismatch, Unsupported};
use wootz::distributed::{Group, world};
use wootz::{
    Array, Arrays, Combine, DType, Device, Expr, Operation, Result, compile, concatenate, nn, op, optim,
    stack,
};

use crate::graph::{assert_refused, weighted_sum};
use crate::harness::data::reals;
use crate::harness::devices::{all, may_decline};
use crate::harness::numbers::{assert_same, bits, normal, values};
use crate::harness::random::Random;
use crate::harness::{COMBINES, Values, on_each, turn};

type Call<'a> = &'a dyn Fn(&Array) -> Result<Array>;

/// A process that is alone sends nothing, so there the first device will do.
fn on_each_rank(test: impl Fn(&Group, &Device) -> Result<()>) {
    let world = world().unwrap();
    on_each(|device| if world.size() > 1 || *device == all()[0] { test(&world, device) } else { Ok(()) });
}

fn types(device: &Device) -> Vec<DType> {
    reals().into_iter().chain([Bool]).filter(|&dtype| !may_decline(device, &[dtype], 0)).collect()
}

/// A GPU compiles kernels for each, so there a type meets the sum and one other.
fn combines(device: &Device, index: usize) -> Vec<Combine> {
    let others = [Combine::Max, Combine::Product, Combine::Min];
    if *device == wootz::cpu() { COMBINES.into() } else { vec![Combine::Sum, turn(&others, index)] }
}

fn drawn(device: &Device, dtype: DType, shape: &[usize], values: &Values, rank: usize) -> Result<Array> {
    let bits = values.draw(dtype, shape.iter().product(), &mut Random::new(rank as u64));
    let bytes =
        Vec::from_iter(bits.iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(dtype.size())));
    Array::from_bytes(device, dtype, shape, &bytes)
}

fn each_ranks(world: &Group, make: impl Fn(usize) -> Result<Array>) -> Result<Vec<Array>> {
    (0..world.size()).map(make).collect()
}

fn joined(parts: &[Array]) -> Result<Array> {
    concatenate(&Vec::from_iter(parts), 0)
}

fn combined(combine: Combine, parts: &[Array]) -> Result<Array> {
    op::reduce(combine, &stack(&Vec::from_iter(parts), 0)?).axes(&[0]).run()?.squeeze(0)
}

fn part(world: &Group, whole: &Array, rank: usize) -> Result<Array> {
    let rows = whole.shape()[0] / world.size();
    whole.slice(0, rank * rows..(rank + 1) * rows)
}

/// Values whose combination is the same in any order.
fn exact(combine: Combine, len: usize) -> Values {
    match combine {
        Combine::Sum => Values::Whole,
        Combine::Product => Values::Factors(len),
        _ => Values::Special,
    }
}

#[track_caller]
fn assert_equal(got: &Array, want: &Array, what: &str) -> Result<()> {
    assert_eq!(got.dtype(), want.dtype(), "{what}");
    assert_same(got, want, 0.0, what)
}

#[track_caller]
fn assert_alike_on_all(world: &Group, array: &Array) -> Result<()> {
    assert!(bits(&world.all_gather(&array.reshaped(&[array.len()])?)?)? == bits(array)?.repeat(world.size()));
    Ok(())
}

#[test]
fn combining_gives_what_one_process_would() {
    on_each_rank(|world, device| {
        let (cpu, size) = (wootz::cpu(), world.size());
        let shapes: [&[usize]; 5] = [&[12, 3], &[], &[0, 2], &[size * 67], &[5]];
        for (index, dtype) in types(device).into_iter().enumerate() {
            for (number, combine) in combines(device, index).into_iter().enumerate() {
                let (shape, what) = (turn(&shapes, index + number), format!("{combine:?} of {dtype}"));
                let all = each_ranks(world, |rank| drawn(&cpu, dtype, shape, &exact(combine, size), rank))?;
                let (own, want) = (all[world.rank()].to_device(device)?, combined(combine, &all)?);
                assert_equal(&world.all_reduce(combine, &own)?, &want, &what)?;
                if shape.first().is_some_and(|rows| rows % size == 0) {
                    assert_equal(
                        &world.reduce_scatter(combine, &own)?,
                        &part(world, &want, world.rank())?,
                        &what,
                    )?;
                }
            }
        }
        Ok(())
    });
}

#[test]
fn long_and_strided_sums_have_the_same_bits_on_every_rank() {
    on_each_rank(|world, device| {
        let shape = [3, world.size() * 100_003];
        let all = each_ranks(world, |rank| normal(&wootz::cpu(), F32, &shape, rank as u64))?;
        let (own, want) =
            (all[world.rank()].to_device(device)?.transpose()?, combined(Combine::Sum, &all)?.transpose()?);
        let is_near = |got: &Array, want: &Array| {
            (got - want.to_device(device)?).abs().lt(1e-5).all(..)?.item::<bool>()
        };
        let sums = world.all_reduce(Combine::Sum, &own)?;
        assert!(is_near(&sums, &want)? && sums.to_bytes()? == world.broadcast(&sums, 0)?.to_bytes()?);
        assert!(is_near(&world.reduce_scatter(Combine::Sum, &own)?, &part(world, &want, world.rank())?)?);
        if !may_decline(device, &[C64], 0) {
            let one = wootz::Complex::new(1f32, -2.0);
            let sum = world.all_reduce(Combine::Sum, &Array::from_slice(device, &[1], &[one])?)?;
            assert_eq!(sum.item::<wootz::Complex<f32>>()?, one * world.size() as f32);
        }
        Ok(())
    });
}

#[test]
fn moving_keeps_every_bit() {
    on_each_rank(|world, device| {
        let (cpu, rank, size) = (wootz::cpu(), world.rank(), world.size());
        let shapes: [&[usize]; 4] = [&[size], &[12, 5], &[0, 3], &[size * 5001]];
        for (index, dtype) in types(device).into_iter().enumerate() {
            let (shape, root) = (turn(&shapes, index), index % size);
            let all = each_ranks(world, |rank| drawn(&cpu, dtype, shape, &Values::Bits, rank))?;
            // It does not start where its buffer does.
            let own = all[rank].pad(0, 1, 0, 0)?.to_device(device)?.slice(0, 1..)?;
            let swapped = joined(&each_ranks(world, |from| part(world, &all[from], rank))?)?;
            let got = [world.all_gather(&own)?, world.broadcast(&own, root)?, world.all_to_all(&own)?];
            for (got, want) in got.iter().zip([&joined(&all)?, &all[root], &swapped]) {
                assert!(
                    got.shape() == want.shape() && got.to_bytes()? == want.to_bytes()?,
                    "{dtype}{shape:?}"
                );
            }
        }
        let ranks = world.all_gather(&Array::full(device, I32, &[], rank)?)?;
        assert_eq!(ranks.to_vec::<i32>()?, Vec::from_iter(0..size as i32));
        world.barrier()
    });
}

/// A whole vector, and where this rank's shard lies in it.
fn sharded(
    world: &Group,
    dtype: DType,
    lengths: &[usize],
    values: &Values,
) -> Result<(Array, std::ops::Range<usize>)> {
    let shards = each_ranks(world, |rank| drawn(&wootz::cpu(), dtype, &[turn(lengths, rank)], values, rank))?;
    let start = shards[..world.rank()].iter().map(Array::len).sum();
    Ok((joined(&shards)?, start..start + shards[world.rank()].len()))
}

#[test]
fn shards_reduce_and_scan_as_their_whole_does() {
    on_each_rank(|world, device| {
        let lengths: [&[usize]; 3] = [&[7, 0, 12, 1], &[0, 9, 0, 3], &[5]];
        for (index, dtype) in types(device).into_iter().enumerate() {
            for (number, combine) in combines(device, index).into_iter().enumerate() {
                let (whole, own) =
                    sharded(world, dtype, turn(&lengths, index + number), &exact(combine, 20))?;
                let (shard, what) =
                    (whole.slice(0, own.clone())?.to_device(device)?, format!("{combine:?} of {dtype}"));
                let want = op::accumulate(combine, &whole).run()?.slice(0, own)?;
                assert_equal(&world.accumulate(combine, &shard)?, &want, &what)?;
                match (world.reduce(combine, &shard)?, op::reduce(combine, &whole).run()) {
                    (got, Ok(want)) => assert_equal(&got, &want, &what)?,
                    (got, Err(_)) => assert_refused(got.to_bytes(), InvalidData, &["every shard is empty"]),
                }
            }
        }
        let nothing = Array::zeros(device, F32, &[0])?;
        assert_eq!(world.reduce(Combine::Product, &nothing)?.item::<f32>()?, 1.0);
        assert_refused(
            world.reduce(Combine::Max, &nothing)?.to_bytes(),
            InvalidData,
            &["every shard is empty"],
        );
        Ok(())
    });
}

#[test]
fn sorted_shards_keep_their_lengths_whatever_the_keys() {
    on_each_rank(|world, device| {
        let lengths: [&[usize]; 5] = [&[3000, 0, 70_000, 1], &[0, 500, 0, 257], &[4096], &[0], &[1, 20_000]];
        let keys = [
            Values::Special,
            Values::Few(3),
            Values::all(1.0),
            Values::Bits,
            Values::Ramp(9e3, -1.0),
            Values::BELL,
        ];
        for (index, dtype) in [F32, I32, U8, BF16, I64, F32, F16, Bool, I16, F32, I32].into_iter().enumerate()
        {
            let (whole, own) = sharded(world, dtype, turn(&lengths, index), &turn(&keys, index))?;
            let (shard, reverse) = (whole.slice(0, own.clone())?.to_device(device)?, index % 4 == 3);
            let got = if reverse { world.sort_reverse(&shard) } else { world.sort(&shard) }?;
            assert_equal(
                &got,
                &op::sort(&whole).reverse(reverse).run()?.slice(0, own)?,
                &format!("case {index}"),
            )?;
        }
        let shard = Array::zeros(device, F32, &[4])?;
        assert_refused(compile(|shard| world.sort(shard)).call(&shard), Unsupported, &["sort", "traced"]);
        Ok(())
    });
}

#[test]
fn a_sort_takes_about_four_times_its_shard() {
    on_each_rank(|world, device| {
        // Alone, this process runs other tests at the same time.
        if world.size() > 1 {
            device.synchronize()?;
            device.trim();
            let (before, len) = (device.counters().allocated_bytes, 1 << 20);
            let shard = Array::full(device, I32, &[len], (Expr::random_bits(world.rank()) % 2).cast(I32))?;
            let _sorted = world.sort(&shard)?;
            let times = (device.counters().allocated_bytes - before) as f64 / (4 * len) as f64;
            assert!(times < 4.3, "{times}");
        }
        Ok(())
    });
}

#[test]
fn gradients_are_those_of_the_sum_of_the_ranks_losses() {
    type Together<'a> = &'a dyn Fn(&[Array], usize) -> Result<Array>;
    on_each_rank(|world, device| {
        let (rank, last) = (world.rank(), world.size() - 1);
        let cases: [(Call<'_>, Together<'_>); 9] = [
            (&|x| world.all_reduce(Combine::Sum, x), &|all, _| combined(Combine::Sum, all)),
            (&|x| world.all_reduce(Combine::Max, x), &|all, _| combined(Combine::Max, all)),
            (&|x| world.reduce_scatter(Combine::Sum, x), &|all, rank| {
                part(world, &combined(Combine::Sum, all)?, rank)
            }),
            (&|x| world.all_gather(x), &|all, _| joined(all)),
            (&|x| world.broadcast(x, last), &|all, _| Ok(all[last].clone())),
            (&|x| world.all_to_all(x), &|all, rank| {
                joined(&each_ranks(world, |from| part(world, &all[from], rank))?)
            }),
            (&|x| world.average_gradients(x), &|all, _| {
                (combined(Combine::Sum, all)? / all.len() as f64).run()
            }),
            // Rank 0's shard is empty, so its loss depends on nothing.
            (&|x| world.accumulate(Combine::Product, &x.slice(0, ..3 * rank)?), &|all, rank| {
                let whole = joined(&each_ranks(world, |from| all[from].slice(0, ..3 * from))?)?;
                let start = 3 * (0..rank).sum::<usize>();
                op::accumulate(Combine::Product, &whole).run()?.slice(0, start..start + 3 * rank)
            }),
            (&|x| world.reduce(Combine::Min, x), &|all, _| joined(all)?.amin(..)),
        ];
        let loss = |y: Array, rank: usize| weighted_sum(&(y.expr().sin() * (rank + 1)).run()?);
        let all = each_ranks(world, |rank| normal(&wootz::cpu(), F32, &[12], rank as u64))?;
        for (index, (apart, together)) in cases.into_iter().enumerate() {
            let got = wootz::grad(&all[rank].to_device(device)?, |x| loss(apart(x)?, rank))?;
            let want = wootz::grad(&all, |all| {
                combined(Combine::Sum, &each_ranks(world, |rank| loss(together(all, rank)?, rank))?)
            })?;
            assert_same(&got, &want[rank], 1e-4, &format!("case {index}"))?;
        }
        Ok(())
    });
}

#[test]
fn compiled_recorded_and_eager_ranks_stay_in_step() {
    on_each_rank(|world, device| {
        let (rank, size) = (world.rank() as f64, world.size() as f64);
        let total = Array::zeros(device, F32, &[1000])?;
        // Only rank 0 uses the second result, and the kernels on either side of the last two could merge.
        let work = |x: &Array| {
            let first = world.all_reduce(Combine::Sum, x)?;
            let second = world.all_gather(&(x + 1).run()?)?;
            let (early, twice) = (world.broadcast(&(x * 2).run()?, 0)?, (&first * 2).run()?);
            if device == world.device() {
                world.barrier()?;
            }
            let late = world.all_reduce(Combine::Max, &(x * 3 + &twice).run()?)?;
            total.assign(&total + &early + &late)?;
            Ok((world.rank() == 0).then_some(second))
        };
        let (x, compiled) = (Array::full(device, F32, &[1000], rank + 1.0)?, compile(work));
        let (recording, _) = device.record(|| work(&x))?;
        for call in 0..9 {
            match (call + world.rank()) % 4 {
                0 => work(&x).map(drop),
                1 => recording.replay(),
                _ => compiled.call(&x).map(drop),
            }?;
        }
        compiled.profile(&x)?;
        assert_eq!(values(&total)?, [11.0 * (2.0 + 3.0 * size + size * (size + 1.0)); 1000]);
        Ok(())
    });
}

fn layers(device: &Device, widths: &[usize]) -> Result<Vec<nn::Linear>> {
    let init = nn::Init::new(device, 0);
    widths.windows(2).map(|pair| init.linear(pair[0], pair[1])).collect()
}

fn loss(model: &[nn::Linear], (x, labels): &(Array, Array)) -> Result<Array> {
    nn::cross_entropy(
        &model.iter().try_fold(x.clone(), |x, layer| layer.forward(&x)?.expr().tanh().run())?,
        labels,
    )
}

#[test]
fn training_follows_one_rank_with_the_whole_batch_and_replicas_keep_the_same_bits() {
    on_each_rank(|world, device| {
        let train = |is_shared: bool| {
            let model = layers(device, &[20, 33, 17, 5])?;
            let optimiser = optim::Sgd::new(&model, 0.9)?;
            let step = compile(|batch| {
                let own = wootz::value_and_grad(&model, |model| loss(model, batch))?;
                let (loss, gradients) = if is_shared { world.average_gradients(&own)? } else { own };
                optimiser.update(&model, &gradients, 0.1).map(|()| loss)
            });
            let losses = (0..12).map(|seed| {
                let x = normal(device, F32, &[8 * world.size(), 20], seed)?;
                let labels = x.slice(1, ..5)?.argmax(1)?.squeeze(1)?;
                let own =
                    |whole: Array| if is_shared { part(world, &whole, world.rank()) } else { Ok(whole) };
                step.call(&(own(x)?, own(labels)?))
            });
            Ok::<_, wootz::Error>(
                [losses.collect::<Result<Vec<_>>>()?.named_arrays()?, model.named_arrays()?].concat(),
            )
        };
        for ((path, got), (_, want)) in train(true)?.iter().zip(train(false)?) {
            assert_same(got, &want, 1e-5, path)?;
            assert_alike_on_all(world, got)?;
        }
        Ok(())
    });
}

#[test]
fn buckets_leave_while_the_backward_pass_goes_on() {
    on_each_rank(|world, device| {
        let model = layers(device, &[16, 64, 2560, 2560, 8])?;
        let step =
            compile(|batch| world.average_gradients(&wootz::grad(&model, |model| loss(model, batch))?));
        let batch =
            |rank: usize| Ok((normal(device, F32, &[2, 16], rank as u64)?, Array::zeros(device, I32, &[2])?));
        let own = batch(world.rank())?;
        let explanation = step.explain(&own)?;
        let names = Vec::from_iter(explanation.kernels.iter().map(|kernel| kernel.name));
        let runs = Vec::from_iter(names.split(|&name| name == "average_gradients"));
        if world.size() > 1 {
            assert!(
                runs.len() == 4 && runs[2].iter().any(|name| name.starts_with("matmul")),
                "{explanation}"
            );
            assert!(runs[..3].iter().all(|run| !run.contains(&"wait")), "{explanation}");
        }
        let all: Vec<_> = (0..world.size()).map(batch).collect::<Result<_>>()?;
        let want = wootz::grad(&model, |model| {
            stack(&Vec::from_iter(&each_ranks(world, |rank| loss(model, &all[rank]))?), 0)?.mean(..)
        })?;
        for _ in 0..4 {
            for ((path, got), (_, want)) in step.call(&own)?.named_arrays()?.iter().zip(want.named_arrays()?)
            {
                assert!((got - want).abs().lt(1e-5).all(..)?.item::<bool>()?, "{path}");
            }
        }
        Ok(())
    });
}

#[test]
fn averages_take_any_mixture_of_arrays() {
    on_each_rank(|world, device| {
        let (rank, mean) = (world.rank(), (world.size() - 1) as f64 / 2.0);
        let full = |dtype, shape: &[usize], value: f64| Array::full(device, dtype, shape, value);
        let own = [
            full(F16, &[3], 6e4)?,
            full(F32, &[2, 3], rank as f64)?.transpose()?,
            full(I32, &[], rank as f64)?,
            full(BF16, &[0], 0.0)?,
            full(BF16, &[], rank as f64)?,
        ];
        let want = [
            full(F16, &[3], 6e4)?,
            full(F32, &[3, 2], mean)?,
            own[2].clone(),
            own[3].clone(),
            full(BF16, &[], mean)?,
        ];
        let got = world.average_gradients(&own)?;
        got.iter().zip(&want).try_for_each(|(got, want)| assert_same(got, want, 2e-3, "a mean"))
    });
}

#[test]
fn ranks_that_disagree_all_get_an_error_and_can_go_on() {
    on_each_rank(|world, device| {
        let (is_odd, x) = (world.rank() == world.size() - 1, Array::zeros(device, F32, &[12])?);
        let refused = world.broadcast(&x, if is_odd { world.size() } else { 0 });
        match is_odd {
            true => assert_refused(refused, InvalidArgument, &["broadcast", "`root`"]),
            false => assert_refused(refused?.to_bytes(), InvalidData, &["rank", "failed", "`root`"]),
        }
        assert_refused(world.all_to_all(&Array::zeros(device, F32, &[])?), ShapeMismatch, &["first axis"]);
        assert_refused(world.accumulate(Combine::Sum, &x.reshape(&[3, 4])?), ShapeMismatch, &["vector"]);
        if world.size() == 1 {
            return Ok(());
        }
        let either = |odd: Array| if is_odd { odd } else { x.clone() };
        let sum = |x: &Array| world.all_reduce(Combine::Sum, x);
        let (shaped, typed) = (either(x.reshape(&[3, 4])?), either(x.cast(I32)?));
        let cases = [
            (sum(&either(Array::zeros(device, F32, &[1 << 20])?)), "f32[1048576]"),
            (sum(&either(x.slice(0, ..0)?)), "f32[0]"),
            (compile(sum).call(&shaped), "f32[3, 4]"),
            (world.all_reduce(Combine::Max, &typed), "i32[12]"),
            (if is_odd { world.all_gather(&x) } else { sum(&x) }, "all_gather"),
            (world.broadcast(&x, usize::from(is_odd)), "from rank 1"),
            (world.average_gradients(&shaped), "average_gradients"),
            (world.accumulate(Combine::Sum, &typed), "shards of i32"),
            (world.sort(&typed), "shards of i32"),
        ];
        for (result, words) in cases {
            assert_refused(
                result.and_then(|array| array.to_bytes()),
                InvalidData,
                &["the ranks disagree", words],
            );
        }
        assert_eq!(values(&sum(&(&x + 1).run()?)?)?, [world.size() as f64; 12]);
        Ok(())
    });
}

#[test]
fn a_data_error_on_one_rank_spoils_the_result_on_all() {
    on_each_rank(|world, device| {
        let table = Array::full(device, F32, &[12], 1)?;
        let indices = |is_bad: bool| {
            Array::full(device, I32, &[12], if is_bad && world.rank() == world.size() / 2 { 99 } else { 0 })
        };
        let calls: [Call<'_>; 6] = [
            &|x| world.all_reduce(Combine::Sum, x),
            &|x| world.all_reduce(Combine::Min, x),
            &|x| world.broadcast(x, 0),
            &|x| world.all_gather(&world.all_to_all(x)?),
            &|x| world.average_gradients(x),
            &|x| world.accumulate(Combine::Sum, x),
        ];
        let assert_spoiled = |result: Result<Array>| {
            assert_refused(result.and_then(|y| y.to_bytes()), InvalidData, &["index"])
        };
        for call in calls {
            assert_spoiled(call(&table.gather(0, &indices(true)?)?));
            // By its fourth call, the steps before the collective are a graph on CUDA.
            let (own, result) = (indices(false)?, call(&table)?);
            let compiled = compile(|(): &()| {
                let picked = (0..3).try_fold(table.clone(), |x, _| x.gather(0, &own))?;
                result.assign(call(&picked)?)
            });
            for is_bad in [true, false, false, false, true, false] {
                own.assign(indices(is_bad)?)?;
                compiled.call(&())?;
                if is_bad {
                    assert_spoiled(Ok(result.clone()))
                } else {
                    assert_equal(&result, &call(&table)?, "afterwards")?
                }
            }
        }
        assert_spoiled(world.sort(&table.gather(0, &indices(true)?)?));
        Ok(())
    });
}
