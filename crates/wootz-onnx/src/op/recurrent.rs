//! Recurrent layers, written out step by step.

use wootz_core::{Array, Expr, Operation, Result, stack};
use wootz_file::excerpt;
use wootz_nn::nn;

use super::call::{count, expect_shape, ranked};
use super::product::matmul;
use super::{Call, Definition, Function, define, several};
use crate::attributes::Attributes;
use crate::error::{damaged, declined, invalid};

pub const OPERATORS: &[Definition] = &[
    define("RNN", 7, 3..=6, |attributes| layer(attributes, Cell::Plain)).outputs(2),
    define("GRU", 7, 3..=6, |attributes| {
        let resets_last = attributes.int_or("linear_before_reset", 0)? != 0;
        layer(attributes, Cell::Gru { resets_last })
    })
    .outputs(2),
    define("LSTM", 7, 3..=8, |attributes| {
        attributes.int_among("input_forget", 0, &[0])?;
        layer(attributes, Cell::Lstm)
    })
    .outputs(3),
];

/// Each step is a few nodes of the trace.
const MAX_STEPS: usize = 1 << 14;

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Plain,
    Gru { resets_last: bool },
    Lstm,
}

type Activation = fn(Expr) -> Expr;

struct Layer {
    cell: Cell,
    gates: usize,
    /// Whether each direction runs backwards.
    directions: &'static [bool],
    /// Those of each direction in turn.
    activations: Vec<Activation>,
    hidden: Option<usize>,
    is_batch_first: bool,
}

/// One direction's weights.
struct Weights<'a> {
    activations: &'a [Activation],
    /// `[hidden, gates × hidden]`.
    recurrent: Array,
    recurrent_bias: Option<Array>,
    peepholes: Option<[Array; 3]>,
}

fn layer(attributes: &mut Attributes, cell: Cell) -> Result<Function> {
    let choices: [(_, &[bool]); 3] =
        [("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])];
    let directions = attributes.choice("direction", &choices)?;
    let (gates, defaults): (_, &[Activation]) = match cell {
        Cell::Plain => (1, &[Expr::tanh]),
        Cell::Gru { .. } => (3, &[Expr::sigmoid, Expr::tanh]),
        Cell::Lstm => (4, &[Expr::sigmoid, Expr::tanh, Expr::tanh]),
    };
    let named = |name: &String| match &*name.to_ascii_lowercase() {
        "sigmoid" => Ok(Expr::sigmoid as Activation),
        "tanh" => Ok(Expr::tanh as Activation),
        "relu" => Ok(nn::relu as Activation),
        _ => Err(declined!("the activation {}", excerpt(name))),
    };
    let mut activations = defaults.repeat(directions.len());
    if let Some(names) = attributes.texts("activations")? {
        let used = names.get(..activations.len()).ok_or_else(|| damaged!("it has too few `activations`"))?;
        activations = used.iter().map(named).collect::<Result<_>>()?;
    }
    let (hidden, is_batch_first) = (attributes.count("hidden_size")?, attributes.flag("layout", false)?);
    let layer = Layer { cell, gates, directions, activations, hidden, is_batch_first };
    several(move |call| layer.apply(call))
}

impl Layer {
    /// Exchanges the layouts of an input or a state.
    fn time_first(&self, array: &Array) -> Result<Array> {
        if self.is_batch_first { array.permute(&[1, 0, 2]) } else { Ok(array.clone()) }
    }

    fn apply(&self, call: &Call<'_>) -> Result<Vec<Array>> {
        let (dtype, x) = (call.float_dtype([0, 1, 2, 3, 5, 6, 7])?, self.time_first(call.array(0)?)?);
        let ([steps, batch, width], [.., own]) = (ranked(&x, "X")?, ranked::<3>(call.array(2)?, "R")?);
        let (hidden, directions) = (self.hidden.unwrap_or(own), self.directions.len());
        let all = count(&[self.gates, hidden]);
        if !(1..=MAX_STEPS).contains(&steps) {
            return Err(declined!("sequences of {steps} steps are not supported; the most is {MAX_STEPS}"));
        }
        let lengths =
            call.optional(4, Call::array)?.map(|lengths| lengths.reshaped(&[batch, 1])).transpose()?;
        let (mut sequences, mut last_states) = (Vec::new(), [Vec::new(), Vec::new()]);
        for (direction, &is_reversed) in self.directions.iter().enumerate() {
            let part = |array: &Array, name: &str, shape: &[usize]| {
                expect_shape(array, name, &[&[directions], shape].concat())?;
                array.slice(0, direction..=direction)?.squeeze(0)
            };
            let vector = |slot, name, parts| {
                call.optional(slot, |call, slot| part(call.array(slot)?, name, &[count(&[parts, hidden])]))
            };
            let mut projected = matmul(&x, &part(call.array(1)?, "W", &[all, width])?.transpose()?)?;
            let biases = vector(3, "B", 2 * self.gates)?.map(|both| both.split(0)).transpose()?;
            if let Some([bias, _]) = &biases {
                projected = (projected + bias).run()?;
            }
            let weights = Weights {
                activations: self
                    .activations
                    .chunks(self.activations.len() / directions)
                    .nth(direction)
                    .unwrap_or(&[]),
                recurrent: part(call.array(2)?, "R", &[all, hidden])?.transpose()?,
                recurrent_bias: biases.map(|[_, bias]| bias),
                peepholes: vector(7, "P", 3)?.map(|three| three.split(0)).transpose()?,
            };
            let initial = |slot: usize| match call.optional(slot, Call::array)? {
                Some(state) => part(&self.time_first(state)?, "an initial state", &[batch, hidden]),
                None => call.map(dtype, &[batch, hidden], 0),
            };
            let mut states =
                (5..if self.cell == Cell::Lstm { 7 } else { 6 }).map(initial).collect::<Result<Vec<_>>>()?;
            let mut outputs = Vec::with_capacity(steps);
            for step in (0..steps).map(|step| if is_reversed { steps - 1 - step } else { step }) {
                let new = weights.step(self.cell, &projected.slice(0, step..=step)?.squeeze(0)?, &states)?;
                // Past its end, a sequence keeps its state and gives zeros.
                let within = |new: Expr, otherwise: Expr| match &lengths {
                    Some(lengths) => lengths.expr().gt(step).select(new, otherwise).run(),
                    None => new.run(),
                };
                states = new
                    .into_iter()
                    .zip(&states)
                    .map(|(new, old)| within(new, old.expr()))
                    .collect::<Result<_>>()?;
                outputs.push(within(states[0].expr(), 0.into())?);
            }
            if is_reversed {
                outputs.reverse();
            }
            sequences.push(stacked(&outputs, 0)?);
            last_states.iter_mut().zip(states).for_each(|(all, state)| all.push(state));
        }
        let y = stacked(&sequences, 1)?;
        let y = if self.is_batch_first { y.permute(&[2, 0, 1, 3]) } else { Ok(y) };
        let states =
            last_states.iter().filter(|all| !all.is_empty()).map(|all| self.time_first(&stacked(all, 0)?));
        [y].into_iter().chain(states).collect()
    }
}

fn stacked(parts: &[Array], axis: isize) -> Result<Array> {
    stack(&parts.iter().collect::<Vec<_>>(), axis)
}

impl Weights<'_> {
    /// The next states, from the input's share of each gate.
    fn step(&self, cell: Cell, input: &Array, states: &[Array]) -> Result<Vec<Expr>> {
        let (h, hidden) = (&states[0], states[0].shape()[1]);
        let recurrent = |h: &Array, gates: std::ops::Range<usize>| {
            let columns = gates.start * hidden..gates.end * hidden;
            let product = h.matmul(&self.recurrent.slice(1, columns.clone())?)?;
            self.recurrent_bias
                .iter()
                .try_fold(product, |sum, bias| (sum + bias.slice(0, columns.clone())?).run())
        };
        match (cell, self.activations) {
            (Cell::Plain, [f]) => Ok(vec![f(input + recurrent(h, 0..1)?)]),
            (Cell::Gru { resets_last }, [f, g]) => {
                let ([update, reset, new], [own_update, own_reset]) =
                    (input.split(1)?, recurrent(h, 0..2)?.split(1)?);
                let (update, reset) = (f(update + own_update), f(reset + own_reset));
                let own = if resets_last {
                    reset * recurrent(h, 2..3)?
                } else {
                    recurrent(&(reset * h).run()?, 2..3)?.expr()
                };
                Ok(vec![(1.0 - &update) * g(new + own) + update * h])
            }
            (Cell::Lstm, [f, g, out]) => {
                let [input, output, forget, new] = (input + recurrent(h, 0..4)?).run()?.split(1)?;
                let gate = |sums: Array, peephole: usize, c: Expr| {
                    f(self.peepholes.iter().fold(sums.expr(), |sums, all| sums + &all[peephole] * &c))
                };
                let c = gate(forget, 2, states[1].expr()) * &states[1]
                    + gate(input, 0, states[1].expr()) * g(new.expr());
                Ok(vec![gate(output, 1, c.clone()) * out(c.clone()), c])
            }
            _ => Err(invalid!("it has the wrong number of activations")),
        }
    }
}
