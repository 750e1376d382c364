//! Writes `fn compute(share: Share)` for one dispatch of a row program.

use std::collections::BTreeMap;
use std::fmt::Write;

use wootz_backend::task::Level;
use wootz_backend::task::map::{Opcode, Value};

use super::schedule::Schedule;
use crate::fold::Fold;
use crate::program::{Pass, Program};
use crate::recipe::value_type;

/// What one dispatch does.
#[derive(Clone, Copy)]
pub(super) enum Phase {
    /// Every pass, over whole rows. A `resident` row takes one round, and stays in registers.
    Whole { resident: bool },
    /// This pass, over parts of rows, into partial results.
    Parts(usize),
    /// Folds the partial results of this pass. After the last one, it writes each row's outputs.
    Merge(usize),
}

pub(super) struct Writer<'a> {
    program: &'a Program<'a>,
    schedule: &'a Schedule<'a>,
    /// Whether a row is shared by a column of threads, rather than by a team.
    columns: bool,
    text: String,
}

impl<'a> Writer<'a> {
    pub fn new(program: &'a Program<'a>, schedule: &'a Schedule<'a>, columns: bool) -> Self {
        Self { program, schedule, columns, text: String::new() }
    }

    pub fn write(mut self, phase: Phase) -> String {
        self.fold_functions();
        self.text += "fn compute(share: Share) {
            let row = locate_row(Offsets(), share.row);
            let counts = share.counts && share.lane == 0u;\n";
        let schedule = self.schedule;
        self.row_values(0);
        match phase {
            Phase::Whole { resident } => {
                let passes = schedule.plan(resident);
                self.text.extend(
                    passes.iter().flat_map(|pass| &pass.kept).map(|value| self.program.registers(*value)),
                );
                for (number, pass) in passes.into_iter().enumerate() {
                    self.pass(number, pass, resident);
                    self.conclude(number);
                }
                self.row_outputs();
            }
            Phase::Parts(number) => {
                self.recall_totals(number);
                self.pass(number, schedule.plan(false).swap_remove(number), false);
                self.save_totals(number, "share.part");
            }
            Phase::Merge(number) => {
                self.recall_totals(number);
                self.merge(number);
                if number + 1 < schedule.passes {
                    self.save_totals(number, "p.parts");
                } else {
                    self.conclude(number);
                    self.row_outputs();
                }
            }
        }
        self.text + "}"
    }

    /// The fold that makes `value`, and the prefix of its functions, which folds of one kind share.
    fn fold(&self, value: Value) -> (Fold, String) {
        let instruction = self.schedule.op.map.code[usize::from(value)];
        let Opcode::Fold(combine, _) = instruction.opcode else {
            unreachable!("it is one of the schedule's folds")
        };
        let dtype = instruction.kind.dtype();
        (Fold::new(dtype, combine, false), format!("{combine:?}_{dtype}_"))
    }

    fn fold_functions(&mut self) {
        let kinds = self.schedule.folds().map(|(value, _)| self.fold(value));
        for (prefix, fold) in kinds.map(|(fold, prefix)| (prefix, fold)).collect::<BTreeMap<_, _>>() {
            let (file, ty) =
                (if self.columns { "column_fold" } else { "team_fold" }, value_type(fold.accumulator()));
            self.text += &fold.functions(&prefix);
            writeln!(self.text, "#include {file}.wgsl NAME={prefix}shared TYPE={ty} OP={prefix}combine W=1")
                .unwrap();
        }
    }

    fn row_values(&mut self, ended: usize) {
        self.text.extend(self.schedule.row_values(ended).map(|value| self.program.single(value, "row")));
    }

    /// One line for each fold of pass `number`, from its value, its argument and the prefix of its functions.
    fn for_folds(&self, number: usize, line: impl Fn(Value, Value, &str) -> String) -> String {
        self.schedule
            .folds_of(number)
            .map(|(value, argument)| line(value, argument, &self.fold(value).1) + "\n")
            .collect()
    }

    /// Folds the elements into `total7` and so on. Adding up each round by itself keeps long sums accurate.
    fn pass(&mut self, number: usize, mut pass: Pass, resident: bool) {
        pass.statements = self.for_folds(number, |v, argument, f| {
            let element = self.program.stored(argument);
            format!(
                "round{v} = {f}combine(round{v}, select({f}identity(), {f}from_element({element}), counts));"
            )
        });
        let opening = match resident {
            true => "{ let first = share.lane;",
            false => {
                "for (var first = first_step(share); first < end_step(share); first += ITEMS * ABREAST) {"
            }
        };
        let body = format!(
            "{opening}
            let positions = positions_from(share, row, first);
            {}{}{}}}\n",
            self.for_folds(number, |v, _, f| format!("var round{v} = {f}identity();")),
            self.program.pass(&pass),
            self.for_folds(number, |v, _, f| format!("total{v} = {f}combine(total{v}, round{v});")),
        );
        self.totals(number, &body);
    }

    fn merge(&mut self, number: usize) {
        let sums = self.for_folds(number, |v, _, f| {
            format!("total{v} = {f}combine(total{v}, {});", self.cell(v, "part"))
        });
        self.totals(
            number,
            &format!("for (var part = share.lane; part < p.parts; part += ABREAST) {{\n{sums}}}\n"),
        );
    }

    /// Starts the totals of a pass, adds to them with `body`, and folds those of the threads that share the row.
    fn totals(&mut self, number: usize, body: &str) {
        let start = self.for_folds(number, |v, _, f| format!("var total{v} = {f}identity();"));
        let share = self.for_folds(number, |v, _, f| match self.columns {
            true => format!("total{v} = {f}shared(array(total{v}))[0];"),
            false => format!("total{v} = {f}shared(total{v});"),
        });
        self.text.extend([&start, body, &share]);
    }

    /// Turns the totals of a pass into values, and works out what follows from them.
    fn conclude(&mut self, number: usize) {
        self.text +=
            &self.for_folds(number, |v, _, f| self.program.define(v, &format!("{f}to_element(total{v})")));
        self.row_values(number + 1);
    }

    /// Takes up the totals that earlier dispatches left for the passes before `number`.
    fn recall_totals(&mut self, number: usize) {
        for earlier in 0..number {
            self.text +=
                &self.for_folds(earlier, |v, _, _| format!("let total{v} = {};", self.cell(v, "p.parts")));
            self.conclude(earlier);
        }
    }

    fn save_totals(&mut self, number: usize, part: &str) {
        self.text += &self.for_folds(number, |v, _, _| {
            let words = match self.fold(v).0.accumulator().size() {
                8 => format!("total{v}"),
                _ => format!("vec2(bitcast<u32>(total{v}), 0u)"),
            };
            format!("if counts {{ cells_set({}, {words}); }}", self.cell_index(v, part))
        });
    }

    /// The accumulator that scratch holds for a part of a fold.
    fn cell(&self, value: Value, part: &str) -> String {
        let (words, accumulator) =
            (format!("cells_get({})", self.cell_index(value, part)), self.fold(value).0.accumulator());
        if accumulator.size() == 8 {
            words
        } else {
            format!("bitcast<{}>({words}.x)", value_type(accumulator))
        }
    }

    fn cell_index(&self, value: Value, part: &str) -> String {
        format!(
            "cell_of(share, {}u, {part})",
            self.schedule.folds().take_while(|(fold, _)| *fold != value).count()
        )
    }

    fn row_outputs(&mut self) {
        let stores: String =
            self.schedule.outputs(Level::Row).map(|output| self.program.store(output, "row")).collect();
        // The row's other threads must have read an input that is also an output.
        writeln!(self.text, "#if IN_PLACE\nstorageBarrier();\n#end\nif counts {{\n{stores}}}").unwrap();
    }
}
