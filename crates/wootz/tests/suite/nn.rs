//! Layers, losses, optimisers and checkpoints, against their formulas on the host.

use wootz::DType::{BF16, F16, F32, F64, I32, I64};
use wootz::ErrorKind::{InvalidArgument, InvalidData, ShapeMismatch};
use wootz::{
    Array, Arrays, ConvOptions, Expr, Operation, Result, compile, io, nn, op, optim, value_and_grad,
};

use crate::graph::{assert_matches_differences, assert_refused};
use crate::harness::numbers::{assert_close, assert_same, normal, values, vector};
use crate::harness::on_each;

type Layer<'a> = &'a dyn Fn(&Array) -> Result<Array>;

fn mean(numbers: impl Iterator<Item = f64> + Clone) -> f64 {
    numbers.clone().sum::<f64>() / numbers.count() as f64
}

/// Each of `x` by the mean and variance of those in its group.
fn standardised(x: &[f64], group: impl Fn(usize) -> usize, is_centred: bool) -> Vec<f64> {
    let one = |at: usize| {
        let peers = (0..x.len()).filter(|&other| group(other) == group(at)).map(|other| x[other]);
        let centre = if is_centred { mean(peers.clone()) } else { 0.0 };
        (x[at] - centre) / (mean(peers.map(|peer| (peer - centre).powi(2))) + 1e-5).sqrt()
    };
    (0..x.len()).map(one).collect()
}

#[test]
fn norms_follow_their_formulas_even_where_halves_would_overflow() {
    on_each(|device| {
        for (dtype, tolerance) in [(F32, 1e-5), (F16, 2e-3)] {
            let x = (normal(device, dtype, &[3, 6, 6], 1)? * 500 + 2000).run()?;
            let (weight, bias) = (normal(device, dtype, &[6], 2)?, normal(device, dtype, &[6], 3)?);
            let [xs, weights, biases] = [&x, &weight, &bias].map(|array| values(array).unwrap());
            let check = |name, got: Array, normal: Vec<f64>, channel: fn(usize) -> usize| {
                let shift = |at| if name == "rms" { 0.0 } else { biases[channel(at)] };
                let want: Vec<_> =
                    normal.iter().enumerate().map(|(at, x)| x * weights[channel(at)] + shift(at)).collect();
                assert_eq!((got.dtype(), got.shape()), (dtype, x.shape()));
                assert_close(&values(&got).unwrap(), &want, tolerance, name);
            };
            let layer = nn::LayerNorm { weight: weight.clone(), bias: Some(bias.clone()), eps: 1e-5 };
            check("layer", layer.forward(&x)?, standardised(&xs, |at| at / 6, true), |at| at % 6);
            let rms = nn::RmsNorm { weight: weight.clone(), eps: 1e-5 };
            check("rms", rms.forward(&x)?, standardised(&xs, |at| at / 6, false), |at| at % 6);
            let group = nn::GroupNorm { weight: weight.clone(), bias: bias.clone(), groups: 2, eps: 1e-5 };
            check("group", group.forward(&x)?, standardised(&xs, |at| at / 18, true), |at| at / 6 % 6);
            let batch = nn::BatchNorm { weight, bias, ..nn::Init::new(device, 0).batch_norm(6)? };
            check("batch", batch.forward(&x, true)?, standardised(&xs, |at| at / 6 % 6, true), |at| {
                at / 6 % 6
            });

            let norms: [Layer<'_>; 4] =
                [&|x| layer.forward(x), &|x| rms.forward(x), &|x| group.forward(x), &|x| {
                    batch.forward(x, false)
                }];
            for norm in norms {
                let explanation = compile(norm).explain(&x)?;
                assert_eq!(explanation.kernels.len(), 1, "{explanation}");
            }
        }
        Ok(())
    });
}

#[test]
fn batch_norm_keeps_running_statistics_through_a_gradient() {
    on_each(|device| {
        let (norm, x) =
            (nn::Init::new(device, 0).batch_norm(1)?, vector(device, F32, &[1.0, 3.0, 8.0])?.unsqueeze(1)?);
        let gradients = wootz::grad(&norm, |norm| norm.forward(&x, true)?.sum(..))?;
        let found = [
            &norm.running_mean,
            &norm.running_var,
            &norm.num_batches_tracked,
            &gradients.bias,
            &gradients.running_mean,
        ];
        assert_close(
            &found.map(|array| values(array).unwrap()[0]),
            &[0.4, 2.2, 1.0, 3.0, 0.0],
            1e-6,
            "statistics",
        );
        assert_close(
            &values(&norm.forward(&x, false)?)?,
            &[0.6, 2.6, 7.6].map(|x| x / 2.20001f64.sqrt()),
            1e-6,
            "inference",
        );
        assert_refused(norm.forward(&x.slice(0, ..1)?, true), ShapeMismatch, &["batch_norm", "variance"]);
        Ok(())
    });
}

#[test]
fn a_folded_batch_norm_gives_what_the_two_layers_give() {
    on_each(|device| {
        let (init, x) = (nn::Init::new(device, 0), normal(device, F32, &[2, 2, 5, 5], 1)?);
        let norm = init.batch_norm(3)?.map_arrays(|_, array| match array.dtype() {
            F32 => (init.uniform(&[3], 1.0)? + 1.5).run(),
            _ => Ok(array.clone()),
        })?;
        let biased = init.conv2d([3, 2, 3, 3], ConvOptions::cross_correlation())?;
        for conv in [nn::Conv2d { bias: None, ..biased.clone() }, biased] {
            let both = norm.forward(&conv.forward(&x)?, false)?;
            assert_same(&norm.fold_into(&conv)?.forward(&x)?, &both, 1e-5, "folded")?;
            assert_refused(init.batch_norm(4)?.fold_into(&conv), ShapeMismatch, &["batch_norm"]);
        }
        Ok(())
    });
}

#[test]
fn filters_that_cover_the_image_are_still_a_convolution() {
    on_each(|device| {
        let (x, weight) = (normal(device, F32, &[2, 3, 2, 4], 1)?, normal(device, F32, &[5, 3, 2, 4], 2)?);
        let plain = ConvOptions::cross_correlation();
        for options in [plain, plain.padding([1; 4]), ConvOptions::convolution()] {
            let y = nn::Conv2d { weight: weight.clone(), bias: None, options }.forward(&x)?;
            assert_same(&y, &wootz::op::conv(&x, &weight, options).run()?, 1e-5, "covering")?;
        }
        Ok(())
    });
}

#[test]
fn linear_layers_take_their_inputs_type() {
    on_each(|device| {
        let (weight, bias) = (
            vector(device, F32, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0])?,
            Some(vector(device, F32, &[10.0, 20.0, 30.0])?),
        );
        let linear = nn::Linear { weight: weight.reshape(&[3, 2])?, bias: bias.clone() };
        let conv = nn::Conv2d {
            weight: weight.reshape(&[3, 2, 1, 1])?,
            bias,
            options: ConvOptions::cross_correlation(),
        };
        let x = vector(device, BF16, &[1.0, -2.0])?;
        let results = [
            linear.forward(&x)?,
            linear.forward(&x.reshape(&[1, 1, 2])?)?,
            conv.forward(&x.reshape(&[1, 2, 1, 1])?)?,
        ];
        for (y, shape) in results.iter().zip([&[3][..], &[1, 1, 3], &[1, 3, 1, 1]]) {
            assert_eq!((y.dtype(), y.shape(), values(y)?), (BF16, shape, vec![7.0, 15.0, 23.0]));
        }
        let table = nn::Embedding { weight: linear.weight.clone() };
        let rows = table.forward(&Array::from_slice(device, &[2, 1], &[2, 0])?)?;
        assert_eq!((rows.shape(), values(&rows)?), (&[2, 1, 2][..], vec![5.0, 6.0, 1.0, 2.0]));
        assert_eq!(values(&table.logits(&x)?)?, [-3.0, -5.0, -7.0]);
        assert_refused(linear.forward(&weight), ShapeMismatch, &["linear", "[6]", "[3, 2]"]);
        Ok(())
    });
}

#[test]
fn cross_entropy_ignores_marked_rows_and_reports_other_labels() {
    on_each(|device| {
        let logits =
            vector(device, BF16, &[1.0, 3.0, f64::NAN, 0.0, -1000.0, f64::NEG_INFINITY])?.reshape(&[3, 2])?;
        let labels = |list: [i32; 3]| Array::from_slice(device, &[3], &list)?.cast(I64);
        let marked = labels([0, nn::IGNORED_LABEL, 0])?;
        let (loss, slopes) = value_and_grad(&logits, |logits| nn::cross_entropy(logits, &marked))?;
        let share = 1.0 / (1.0 + (-2f64).exp());
        assert_eq!((loss.dtype(), loss.shape(), slopes.dtype()), (F32, &[][..], BF16));
        assert_close(&values(&loss)?, &[-(1.0 - share).ln() / 2.0], 1e-6, "loss");
        assert_close(&values(&slopes)?, &[-share / 2.0, share / 2.0, 0.0, 0.0, 0.0, 0.0], 4e-3, "gradient");
        assert_eq!(values(&nn::cross_entropy(&logits, &labels([nn::IGNORED_LABEL; 3])?)?)?, [0.0]);
        for bad in [labels([0, 1, 2])?, labels([-1, 0, 0])?] {
            assert_refused(nn::cross_entropy(&logits, &bad)?.item::<f32>(), InvalidData, &["label"]);
            assert_refused(
                wootz::grad(&logits, |logits| nn::cross_entropy(logits, &bad))?.to_bytes(),
                InvalidData,
                &["label"],
            );
        }
        assert_refused(nn::cross_entropy(&logits, &marked.unsqueeze(1)?), ShapeMismatch, &["`labels`"]);
        Ok(())
    });
}

#[test]
fn rotary_positions_turn_each_pair() {
    on_each(|device| {
        let (x, positions) = (normal(device, F32, &[2, 3, 6], 1)?, [0, 5, 70]);
        let xs = values(&x)?;
        for interleaved in [false, true] {
            let turned = |at: usize| {
                let (row, column) = (at / 6, at % 6);
                let (pair, side) =
                    if interleaved { (column / 2, column % 2) } else { (column % 3, column / 3) };
                let [a, b] = [0, 1]
                    .map(|side| xs[6 * row + if interleaved { 2 * pair + side } else { pair + 3 * side }]);
                let (sin, cos) = (f64::from(positions[row % 3]) * 100f64.powf(pair as f64 / -3.0)).sin_cos();
                [a * cos - b * sin, a * sin + b * cos][side]
            };
            let got = nn::Rotary { base: 100.0, interleaved }
                .forward(&x, &Array::from_slice(device, &[3], &positions)?)?;
            assert_close(&values(&got)?, &Vec::from_iter((0..36).map(turned)), 2e-5, "rotary");
        }
        Ok(())
    });
}

#[test]
fn dropout_keeps_the_mean_and_its_gradient_has_the_same_mask() {
    on_each(|device| {
        let x = Array::full(device, F32, &[20_000], 1)?;
        let (y, slopes) = wootz::vjp(&x, &x, |x| nn::dropout(x, 0.75, 3)?.run())?;
        assert!(
            values(&y)?.iter().all(|&kept| kept == 0.0 || kept == 4.0) && values(&y)? == values(&slopes)?
        );
        assert_close(&values(&y.mean(..)?)?, &[1.0], 0.05, "mean");
        assert_refused(nn::dropout(&x, 1.0, 0), InvalidArgument, &["dropout", "`probability`"]);
        Ok(())
    });
}

#[test]
fn the_gradients_of_layers_equal_finite_differences() -> Result<()> {
    let cpu = wootz::cpu();
    let at = [&[4, 6, 6][..], &[6], &[6]]
        .iter()
        .zip(1..)
        .map(|(shape, seed)| normal(&cpu, F64, shape, seed))
        .collect::<Result<Vec<_>>>()?;
    let layers = |a: &[Array]| {
        let (weight, bias, labels) =
            (|| a[1].clone(), || a[2].clone(), Array::full(&cpu, I32, &[4, 6], Expr::index(1).cast(I32))?);
        let x = nn::LayerNorm { weight: weight(), bias: Some(bias()), eps: 0.1 }.forward(&a[0])?;
        let x = nn::GroupNorm { weight: bias(), bias: weight(), groups: 3, eps: 0.1 }.forward(&x)?;
        let x = nn::Rotary::default()
            .forward(&nn::RmsNorm { weight: weight(), eps: 0.1 }.forward(&x)?, &labels)?;
        let batch = nn::BatchNorm {
            weight: weight(),
            bias: bias(),
            ..nn::Init::new(&cpu, 0).dtype(F64).batch_norm(6)?
        };
        nn::cross_entropy(&batch.forward(&x, true)?, &labels)
    };
    assert_matches_differences(&layers, &at, "layers")
}

#[test]
fn optimisers_follow_their_formulas_eagerly_and_compiled() {
    on_each(|device| {
        let start = || {
            [vector(device, F32, &[1.0, -2.0]), vector(device, F32, &[3.0])]
                .into_iter()
                .collect::<Result<Vec<_>>>()
        };
        let models = [start()?, start()?, start()?];
        let decay = |path: &str, _: &[usize]| if path == "0" { 0.1 } else { 0.0 };
        let adamw = optim::AdamW::new(&models[0])?.betas(0.8, 0.99).weight_decay_by(decay);
        let sgd = optim::Sgd::new(&models[1], 0.9)?.weight_decay_by(decay);
        let nesterov = optim::Sgd::new(&models[2], 0.9)?.nesterov(true);
        let step = |rate: &Expr| {
            let slopes = |model: &Vec<Array>| model.map_arrays(|_, parameter| parameter.expr().sin().run());
            adamw.update(&models[0], &slopes(&models[0])?, rate)?;
            sgd.update(&models[1], &slopes(&models[1])?, rate)?;
            nesterov.update(&models[2], &slopes(&models[2])?, rate)
        };
        let (compiled, mut want, mut kept) = (compile(step), [[1f64, -2.0, 3.0]; 3], [[0f64; 4]; 3]);
        for round in 1..=6 {
            let rate = 0.3 / f64::from(round);
            if round % 3 == 0 { step(&rate.into()) } else { compiled.call(&rate.into()) }?;
            for (at, [m, v, velocity, ahead]) in kept.iter_mut().enumerate() {
                let ([a, b, c], decay) =
                    (want.each_mut().map(|model| &mut model[at]), if at < 2 { 0.1 } else { 0.0 });
                (*m, *v) = (0.8 * *m + 0.2 * a.sin(), 0.99 * *v + 0.01 * a.sin().powi(2));
                *a -= rate
                    * (decay * *a
                        + *m / (1.0 - 0.8f64.powi(round))
                            / ((*v / (1.0 - 0.99f64.powi(round))).sqrt() + 1e-8));
                (*velocity, *ahead) = (0.9 * *velocity + b.sin() + decay * *b, 0.9 * *ahead + c.sin());
                (*b, *c) = (*b - rate * *velocity, *c - rate * (c.sin() + 0.9 * *ahead));
            }
        }
        let got: Vec<_> = models.iter().flatten().flat_map(|array| values(array).unwrap()).collect();
        assert_close(&got, &want.concat(), 1e-5, "parameters");

        assert_refused(
            adamw.update(&models[0], &models[1][..1].to_vec(), 1),
            InvalidArgument,
            &["adamw", "`1`", "gradients"],
        );
        let tied = [models[0][0].clone(), models[0][0].slice(0, 1..)?];
        assert_refused(optim::Sgd::new(&tied, 0.0), InvalidArgument, &["`0`", "`1`", "tie"]);
        Ok(())
    });
}

#[test]
fn clipping_scales_only_what_is_over_the_limit() {
    on_each(|device| {
        let gradients: Vec<_> =
            (0..25).map(|_| vector(device, F16, &[300.0, -400.0])).collect::<Result<_>>()?;
        for (limit, factor) in [(25.0, 0.01), (1e4, 1.0)] {
            let (clipped, norm) = optim::clip_by_global_norm(&gradients, limit)?;
            assert_close(
                &[values(&norm)?, values(&clipped[24])?].concat(),
                &[2500.0, 300.0 * factor, -400.0 * factor],
                1e-6,
                "clipped",
            );
        }
        Ok(())
    });
}

#[derive(Arrays)]
struct Training {
    model: [nn::Linear; 2],
    optimiser: optim::AdamW,
}

impl Training {
    fn new(device: &wootz::Device, seed: u32, hidden: usize) -> Result<Self> {
        let init = nn::Init::new(device, seed);
        let model = [init.linear(5, hidden)?, init.linear(hidden, 3)?];
        Ok(Self { optimiser: optim::AdamW::new(&model)?, model })
    }

    fn train(&self, x: &Array, steps: usize) -> Result<Array> {
        let labels = op::argmax(&x.slice(1, ..3)?).axis(1).run()?.squeeze(1)?;
        let step = compile(|(): &()| {
            let loss = |[up, down]: &[nn::Linear; 2]| {
                nn::cross_entropy(&down.forward(&nn::gelu(up.forward(x)?).run()?)?, &labels)
            };
            let (loss, gradients) = value_and_grad(&self.model, loss)?;
            self.optimiser.update(&self.model, &gradients, 0.05).map(|()| loss)
        });
        (1..steps).try_fold(step.call(&())?, |_, _| step.call(&()))
    }
}

#[test]
fn training_resumes_from_a_checkpoint_with_the_same_bits() {
    on_each(|device| {
        let (folder, x) = (tempfile::tempdir().unwrap(), normal(device, F32, &[32, 5], 1)?);
        let (path, first, second) = (
            folder.path().join("run.safetensors"),
            Training::new(device, 1, 16)?,
            Training::new(device, 2, 16)?,
        );
        first.train(&x, 10)?;
        io::save_from(&path, &first)?;
        assert_eq!(io::load_named(device, &path, "optimiser.state.1.bias.exp_avg")?.shape(), [3]);
        io::load_into(&path, &second)?;
        let losses = [first.train(&x, 30)?.item::<f32>()?, second.train(&x, 30)?.item::<f32>()?];
        assert!(losses[0] == losses[1] && losses[0] < 0.1, "{losses:?}");

        let (narrow, fresh) = (Training::new(device, 3, 8)?, Training::new(device, 3, 8)?);
        assert_refused(io::load_into(&path, &narrow), ShapeMismatch, &["`model.0.", "16", "8"]);
        assert_same(&narrow.model[1].weight, &fresh.model[1].weight, 0.0, "a refused load")?;
        assert_refused(io::load_into(&path, &first.model), InvalidArgument, &["lacks", "0.weight"]);
        let part = std::collections::BTreeMap::from([(
            "model",
            first.model.map_arrays(|_, array| array.cast(BF16))?,
        )]);
        assert_refused(io::load_into(&path, &part), InvalidArgument, &["optimiser.", "`load_part_into`"]);
        io::load_part_into(&path, &part)?;
        assert_same(
            &part["model"][0].weight,
            &io::load_named(device, &path, "model.0.weight")?,
            4e-3,
            "converted",
        )
    });
}
