//! Writes the statements that `rows.cu` runs for each row.

use wootz_backend::task::Level;
use wootz_backend::task::map::{Binary, Compare, Kind, Map, Opcode, Unary, Value};

use super::job::Job;
use super::layout::ThreadLayout;
use super::rounding::{self, Rounding};
use super::schedule::Storage;
use super::speculation::Speculation;
use crate::headers::{c_combine, c_type};
use crate::program::access::Mode;
use crate::program::{c_kind, statements};

/// The kernel's source.
pub(super) fn kernel(job: &Job, layout: &ThreadLayout) -> String {
    let (levels, stages) = (job.rows.levels(), job.rows.stages());
    let roundings = rounding::of_passes(job, &layout.schedule);
    let mut writer = Writer { job, map: &job.rows.map, layout, levels, stages, roundings, lines: Vec::new() };
    writer.operands();
    writer.hold();
    for stage in 0..=layout.schedule.passes.len() {
        writer.row_values(stage);
        if stage < layout.schedule.passes.len() {
            writer.pass(stage);
        }
    }
    writer.row_outputs();
    let column = |output: usize| format!(" X({output}, {})", c_type(job.rows.map.operands[output].dtype));
    let columns: String = writer.outputs(Level::Column).map(column).collect();
    let body = writer.lines.join(" \\\n");
    format!("#define COLUMN_SUMS(X){columns}\n#define RUN_ROW {body}\n{}", include_str!("rows.cu"))
}

struct Writer<'a> {
    job: &'a Job,
    map: &'a Map,
    layout: &'a ThreadLayout,
    levels: Vec<Level>,
    stages: Vec<usize>,
    roundings: Vec<Vec<Rounding>>,
    lines: Vec<String>,
}

impl<'a> Writer<'a> {
    fn outputs(&self, level: Level) -> impl Iterator<Item = usize> + use<'a> {
        let job = self.job;
        (0..self.map.results.len()).filter(move |&output| job.level(output) == level)
    }

    fn kind(&self, value: usize) -> &'static str {
        c_kind(self.map.code[value].kind)
    }

    fn operands(&mut self) {
        let (vectors, count) = (self.layout.vectors, self.map.operands.len());
        for (n, operand) in
            self.map.operands.iter().enumerate().filter(|&(n, _)| self.job.level(n) != Level::Column)
        {
            let (ty, mode) = (c_type(operand.dtype), vectors.mode(self.job, n).name());
            self.lines.push(format!(
                "const Operand<{ty}, {mode}> operand{n}(operands.at[{n}], strides.of[{n}], row);"
            ));
        }
        for (ramp, strides) in self.map.ramps.iter().enumerate() {
            let mode = Mode::new(strides[vectors.axis], true).name();
            self.lines.push(format!("const Ramp<{mode}> ramp{ramp}(strides.of[{}], row);", count + ramp));
        }
    }

    /// Whether an input is read before the first pass. With few rows, even one that is only needed in the last is.
    fn holds(&self, operand: usize) -> bool {
        let schedule = &self.layout.schedule;
        schedule.holds(self.job, operand) || self.layout.is_small && schedule.reads[operand].is_some()
    }

    /// Declares what is held between passes, and reads the inputs among it.
    fn hold(&mut self) {
        let schedule = &self.layout.schedule;
        let held = Vec::from_iter((0..self.map.operands.len()).filter(|&operand| self.holds(operand)));
        let inputs = held.iter().map(|&n| (format!("input{n}"), self.map.operands[n].dtype));
        let kept = (0..self.map.code.len()).filter(|&value| schedule.kept[value].is_some());
        let kept = kept.map(|value| (format!("kept{value}"), self.map.code[value].kind.dtype()));
        let mut bytes = 0;
        for (name, dtype) in inputs.chain(kept) {
            self.lines.push(match schedule.storage {
                Storage::Shared => format!("InShared<{}> {name}(counts, {bytes});", c_type(dtype)),
                _ => format!("InRegisters<{}> {name};", c_type(dtype)),
            });
            bytes += dtype.size();
        }
        if held.is_empty() {
            return;
        }
        self.lines.push(format!("each(stretch, {});", fetches(&held)));
        if self.layout.is_persistent {
            let ahead = held.iter().map(|n| format!("operand{n}.prefetch(item, row, next); "));
            self.lines.push(format!("each(stretch, [&](auto item) {{ {}}});", ahead.collect::<String>()));
        }
    }

    /// The row's value by which `value`, which varies along the row, is a floating-point quotient.
    fn row_divisor(&self, value: usize) -> Option<usize> {
        let Opcode::Binary(Binary::Div, _, divisor) = self.map.code[value].opcode else { return None };
        let is_float = matches!(self.map.code[value].kind, Kind::F32 | Kind::F64);
        let levels = [value, usize::from(divisor)].map(|value| self.levels[value]);
        (is_float && levels == [Level::Element, Level::Row]).then_some(usize::from(divisor))
    }

    /// A quick test of whether `position` is `wanted`, if the first is a ramp and the second is one of the row's values.
    fn position_test(&self, position: Value, wanted: Value) -> Option<String> {
        let Opcode::Ramp(ramp) = self.map.code[usize::from(position)].opcode else { return None };
        (self.levels[usize::from(wanted)] == Level::Row)
            .then(|| format!("ramp{ramp}.is(item, lane, v{wanted})"))
    }

    /// The expression for an element's value, where the usual one is too slow or not exact enough.
    fn special_form(&self, value: usize, rounding: Rounding) -> Option<String> {
        match (self.map.code[value].opcode, rounding) {
            (Opcode::Compare(Compare::Equal, a, b), _) => {
                self.position_test(a, b).or_else(|| self.position_test(b, a))
            }
            (Opcode::Binary(Binary::Add, a, b), Rounding::Repeatable) => {
                Some(format!("unfused_sum(v{a}, v{b})"))
            }
            (Opcode::Binary(Binary::Sub, a, b), Rounding::Repeatable) => {
                Some(format!("unfused_sum(v{a}, -v{b})"))
            }
            (Opcode::Unary(Unary::Exp, a), Rounding::Coarse) => Some(format!("coarse_exp(v{a})")),
            (Opcode::Unary(Unary::Sigmoid, a), Rounding::Coarse) => {
                Some(format!("logistic(coarse_exp(-fabs(v{a})), v{a} < 0)"))
            }
            (Opcode::Binary(_, a, _), _) => {
                let times = if rounding == Rounding::Coarse { "coarse_times" } else { "times" };
                self.row_divisor(value).map(|b| format!("by{b}[lane % ROWS].{times}(v{a})"))
            }
            _ => None,
        }
    }

    /// Computes the row's values that are known after `stage` passes.
    fn row_values(&mut self, stage: usize) {
        let all = 0..self.map.code.len();
        let new =
            Vec::from_iter(all.clone().filter(|&v| self.levels[v] == Level::Row && self.stages[v] == stage));
        let mut used = Vec::from_iter(
            new.iter().flat_map(|&value| self.map.code[value].opcode.arguments()).map(usize::from),
        );
        used.retain(|&value| self.levels[value] == Level::Row);
        used.extend(&new);
        used.sort_unstable();
        used.dedup();
        let code = statements(&self.map.code, used, |value, opcode| match opcode {
            _ if self.stages[value] < stage => Some(format!("row{value}[lane]")),
            Opcode::Load(input) => Some(format!("operand{}.of_row(lane)", self.map.results.len() + input)),
            Opcode::Ramp(ramp) => Some(format!("ramp{ramp}.of_row(lane)")),
            Opcode::Fold(..) => Some(format!("fold{value}.of_row[lane]")),
            _ => None,
        });
        let divisors = Vec::from_iter(all.filter_map(|value| self.row_divisor(value)));
        let (mut arrays, mut stores) = (String::new(), String::new());
        for &value in &new {
            arrays += &format!("{} row{value}[ROWS]; ", self.kind(value));
            stores += &format!("row{value}[lane] = v{value}; ");
            if divisors.contains(&value) {
                arrays += &format!("Reciprocal<{}> by{value}[ROWS]; ", self.kind(value));
                stores += &format!("by{value}[lane].set(v{value}); ");
            }
        }
        self.lines.push(format!("{arrays}EACH_LANE(ROWS) {{ {code}{stores}}}"));
    }

    fn pass(&mut self, pass: usize) {
        let schedule = &self.layout.schedule;
        let values = &schedule.passes[pass];
        let operand_of = |opcode| {
            if let Opcode::Load(input) = opcode { Some(self.map.results.len() + input) } else { None }
        };
        let mut read = Vec::from_iter(
            values
                .iter()
                .filter(|&&value| self.levels[value] == Level::Element)
                .filter_map(|&value| operand_of(self.map.code[value].opcode)),
        );
        read.sort_unstable();
        read.dedup();
        // Beside a row in registers there is no room to load ahead, and what is left comes from the nearest cache.
        let (direct, batched): (Vec<usize>, Vec<usize>) =
            read.iter().filter(|&&n| !self.holds(n)).partition(|_| schedule.storage == Storage::Registers);

        let mut before = String::new();
        for &n in &read {
            before += &match direct.contains(&n) {
                true => format!("const auto in{n} = operand{n}.read(item); "),
                false => format!("const auto in{n} = input{n}[item]; "),
            };
        }
        let is_fetched =
            |value: usize| schedule.kept[value].as_ref().is_some_and(|span| *span.start() < pass);
        before.extend(
            values
                .iter()
                .filter(|&&value| is_fetched(value))
                .map(|v| format!("const auto old{v} = kept{v}[item]; ")),
        );
        let (sinks, calls): (Vec<_>, Vec<_>) = self.sinks(pass).into_iter().unzip();
        let (mut collect, mut after) = (String::new(), String::new());
        for (index, (&value, call)) in sinks.iter().zip(calls).enumerate() {
            before += &format!("{} all{index}[decltype(item)::width]; ", self.kind(value));
            collect += &format!("all{index}[lane] = v{value}; ");
            after += &format!("{call}(item, all{index}); ");
        }
        let evaluate = |products: &[usize]| {
            let code = statements(&self.map.code, values.iter().copied(), |value, opcode| match opcode {
                _ if self.levels[value] == Level::Row => Some(format!("row{value}[lane % ROWS]")),
                _ if is_fetched(value) => Some(format!("old{value}[lane]")),
                Opcode::Ramp(ramp) => Some(format!("ramp{ramp}.at(item, lane)")),
                Opcode::Load(input) => Some(format!("in{}[lane]", self.map.results.len() + input)),
                Opcode::Binary(_, a, b) if products.contains(&value) => Some(format!("v{a} * v{b}")),
                _ => self.special_form(value, self.roundings[pass][value]),
            });
            format!("EACH_LANE(decltype(item)::width) {{ {code}{collect}}}")
        };
        let is_computed = |&value: &usize| self.levels[value] == Level::Element && !is_fetched(value);
        let computed = Vec::from_iter(values.iter().copied().filter(is_computed));
        let Speculation { products, checked } = Speculation::new(&self.map.code, &computed, &sinks);
        let mut code = evaluate(&products);
        if !checked.is_empty() {
            let arrays = Vec::from_iter(checked.iter().map(|index| format!("all{index}")));
            code += &format!(" if (any_may_have_nan({})) {}", arrays.join(", "), evaluate(&[]));
        }

        let folds =
            Vec::from_iter(self.job.folds().enumerate().filter(|&(_, fold)| self.stages[fold] == pass + 1));
        for &(slot, fold) in &folds {
            let Opcode::Fold(combine, _) = self.map.code[fold].opcode else { continue };
            self.lines.push(format!("Fold<{}, {}, {slot}> fold{fold};", self.kind(fold), c_combine(combine)));
        }
        if pass == 0 && schedule.storage == Storage::Shared {
            self.lines.push("finish_copies();".into());
        }
        let declare = |&n: &usize| format!("InRegisters<{}> input{n}; ", c_type(self.map.operands[n].dtype));
        self.lines.extend([
            format!(
                "{{ {}sweep(stretch, {}, [&](auto item) {{",
                String::from_iter(batched.iter().map(declare)),
                fetches(&batched)
            ),
            before,
            code,
            format!("{after}}}); }}"),
        ]);
        if let Some((slot, _)) = folds.first() {
            let arguments = Vec::from_iter(folds.iter().map(|(_, fold)| format!("fold{fold}")));
            self.lines.push(format!("combine<{pass}, {slot}>({});", arguments.join(", ")));
        }
    }

    /// The values that leave a pass, each with the function that takes a vector of them.
    fn sinks(&self, pass: usize) -> Vec<(usize, String)> {
        let (code, schedule) = (&self.map.code, &self.layout.schedule);
        let term = |sum: usize| code[sum].opcode.arguments().next().map_or(sum, usize::from);
        let result = |output: usize| usize::from(self.map.results[output]);
        let folds = self.job.folds().filter(|&fold| self.stages[fold] == pass + 1);
        let kept = (0..code.len())
            .filter(|&value| schedule.kept[value].as_ref().is_some_and(|span| *span.start() == pass));
        let mut sinks = Vec::from_iter(folds.map(|fold| (term(fold), format!("fold{fold}.add"))));
        sinks.extend(kept.map(|value| (value, format!("kept{value}.put"))));
        if pass + 1 == schedule.passes.len() {
            sinks.extend(self.outputs(Level::Element).map(|n| (result(n), format!("operand{n}.write"))));
            sinks.extend(self.outputs(Level::Column).map(|n| (term(result(n)), format!("column{n}.add"))));
        }
        sinks
    }

    fn row_outputs(&mut self) {
        // Every thread must have read the row's inputs before they may be overwritten, and its folds before the
        // next row's are posted. The barriers of other folds see to that, if there are any.
        let barriers = self.job.folds().map(|fold| self.stages[fold]).max().unwrap_or(0);
        if barriers <= usize::from(self.layout.is_persistent) {
            self.lines.push("sync_team();".into());
        }
        for n in self.outputs(Level::Row) {
            self.lines.push(format!("operand{n}.write_row(row, place, counts, row{});", self.map.results[n]));
        }
    }
}

/// A function that reads an item of each operand into its holder.
fn fetches(operands: &[usize]) -> String {
    let calls: String = operands.iter().map(|n| format!("input{n}.fetch(item, operand{n}); ")).collect();
    format!("[&](auto item) {{ {calls}}}")
}
