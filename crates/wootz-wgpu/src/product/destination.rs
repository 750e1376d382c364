//! Where a product's finished elements go: to its output, or into an epilogue.

use wootz_backend::DType;
use wootz_backend::task::map::Map;

use crate::program::{Program, max_operands};
use crate::recipe::{Builder, Kernel, Ptr, chunk_width};

/// The longest epilogue. A thread has a copy of it for each of its sums, and a longer one outgrows the instruction cache.
const MAX_INSTRUCTIONS: usize = 48;

pub(crate) struct Destination<'a> {
    epilogue: Option<Program<'a>>,
    output: Ptr,
    /// The product's two inputs, and the number of its first scalar. An epilogue's own come before them.
    pub inputs: [Ptr; 2],
    pub first_scalar: usize,
}

impl<'a> Destination<'a> {
    pub fn output(b: &Builder) -> Self {
        Self { epilogue: None, output: b.output(), inputs: [b.input(0), b.input(1)], first_scalar: 0 }
    }

    pub fn epilogue(map: &'a Map, b: &Builder) -> Result<Self, String> {
        if map.code.len() > MAX_INSTRUCTIONS {
            return Err(format!("wgpu devices take at most {MAX_INSTRUCTIONS} instructions after a product"));
        }
        // The product's inputs take the room of two operands.
        if map.operands.len() + 2 > max_operands(b.card()) {
            return Err("this adapter cannot bind so many arrays beside a product's".into());
        }
        let inputs = [0, 1].map(|input| b.operand(map.operands.len() + input));
        Ok(Self {
            epilogue: Some(Program::new(map, 1, b)?),
            output: b.output(),
            inputs,
            first_scalar: map.scalars,
        })
    }

    /// How many neighbouring results can be stored at once, if they lie side by side from any sum of `multiples`.
    pub fn run(&self, dtype: DType, multiples: &[usize]) -> usize {
        if self.epilogue.is_none() && chunk_width(dtype, &[self.output], multiples) >= 4 { 4 } else { 1 }
    }

    /// Gives a kernel `fn deliver(at: vec4u, accumulator: f32, counts: bool)`, and without an epilogue the view `c`,
    /// whose chunks are a [`run`](Self::run).
    pub fn declare(&self, kernel: Kernel, dtype: DType, run: usize) -> Kernel {
        let kernel = kernel.number("RUN", run).flag("RUNS", run > 1);
        const SIGNATURE: &str = "fn deliver(at: vec4u, accumulator: f32, counts: bool)";
        let Some(program) = &self.epilogue else {
            let deliver = format!("{SIGNATURE} {{ if counts {{ c_set(at.x, accumulator); }} }}");
            return kernel.with(deliver).output("c", self.output, dtype, run);
        };
        program
            .declare(kernel)
            .with(program.locator("locate_plane", 0..1))
            .with(program.locator("locate_line", 1..2))
            .with(format!(
                "{SIGNATURE} {{
                let positions = array(Position(locate_line(locate_plane(Offsets(), at.y), at.z), at.w, counts));
                {}}}",
                program.only_pass()
            ))
            .number("ITEMS", 1)
    }
}
