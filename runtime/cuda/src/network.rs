//! The student (`onset::student`) as a program for the kernel.

use onset::kernel::vector::padded;
use onset::student::{Density, Form, GATE_WIDTH, Source, TrunkShape};
use onset::{Bundle, HISTORY, Precision, Weights};

use crate::program::{Operation, Program, Value};
use crate::task::flag::*;
use crate::task::{AHEAD, Task, WARP, WIDEST, kind};
use crate::{Error, Result};

/// The program whose outputs are the readings of [`onset::Accelerator::step`].
pub fn program(bundle: &Bundle) -> Result<Program> {
    let (shape, precision) = (&bundle.manifest().network, bundle.manifest().precision);
    let mut network =
        Network { program: Program::default(), weights: bundle.weights(), precision, readings: 0 };
    let frame = network.standardise(shape.features);
    let (masked, gates) = network.mask(frame)?;
    let [memory, summary] = network.trunk("body", &shape.body, masked, Some(gates))?;
    let [_, sentinel] = network.trunk("sentinel", &shape.sentinel, frame, None)?;
    for (head, input) in [("head", summary), ("doubt", summary), ("fault", sentinel)] {
        network.product(head, Precision::F32, input, Around::flags(NORMALISE))?;
        network.send_to_host();
    }
    for (at, density) in shape.densities.iter().enumerate() {
        let (source, flags) = match density.source {
            Source::Frame => (frame, 0),
            Source::Memory => (memory, NORMALISE),
            Source::Summary => (summary, NORMALISE),
        };
        network.density(&format!("density.{at}"), density, source, flags)?;
        network.send_to_host();
    }
    let Program { constants, history, words, .. } = &network.program;
    if u32::try_from(constants.len() + history + words).is_err() {
        return Err(Error::Unsupported("the model is too large for the GPU's kernel".into()));
    }
    Ok(network.program)
}

/// What is done around a product.
#[derive(Default)]
struct Around {
    flags: u32,
    /// What is added or selected from.
    other: Option<Value>,
    dilation: usize,
}

impl Around {
    fn flags(flags: u32) -> Self {
        Self { flags, ..Self::default() }
    }

    fn with(flags: u32, other: Value) -> Self {
        Self { flags, other: Some(other), dilation: 0 }
    }
}

struct Network<'a> {
    program: Program,
    weights: &'a Weights,
    precision: Precision,
    /// The readings so far.
    readings: u32,
}

impl Network<'_> {
    fn constant(&mut self, name: &str) -> u32 {
        self.program.constant(self.weights.values(name))
    }

    fn emit(&mut self, task: Task, output: Value) -> &mut Operation {
        let task = Task { output: output.at, ..task };
        self.program.operations.push(Operation { task, depth: output.depth, stride: 0 });
        self.last()
    }

    fn last(&mut self) -> &mut Operation {
        self.program.operations.last_mut().expect("an operation was added")
    }

    /// Makes the last operation's output the next readings.
    fn send_to_host(&mut self) {
        let first = self.readings;
        let task = &mut self.last().task;
        (task.flags, task.output) = (task.flags | READING, first);
        self.readings +=
            if matches!(task.kind, kind::SPHERES | kind::ELLIPSOIDS) { 1 } else { task.rows };
    }

    fn standardise(&mut self, features: usize) -> Value {
        let factors: Vec<f32> =
            self.weights.values("input.scale").iter().map(|scale| scale.recip()).collect();
        let (bias, scales) = (self.constant("input.mean"), self.program.constant(&factors));
        let frame = self.program.value(features, &[]);
        self.emit(
            Task {
                kind: kind::STANDARDISE,
                bias,
                scales,
                rows: features as u32,
                ..Task::default()
            },
            frame,
        );
        frame
    }

    fn product(
        &mut self,
        name: &str,
        precision: Precision,
        input: Value,
        around: Around,
    ) -> Result<Value> {
        let [weights, bias] =
            ["weight", "bias"].map(|part| self.weights.values(&format!("{name}.{part}")));
        let columns = weights.len() / bias.len();
        if columns > WIDEST {
            let why = format!(
                "the layer {name} has {columns} inputs, and the GPU's kernel takes {WIDEST}"
            );
            return Err(Error::Unsupported(why));
        }
        let (packed, scales) = pack(weights, columns, precision.of_matrix(bias.len(), columns));
        let (stride, Around { flags, other, dilation }) = (packed.len() / bias.len(), around);
        let task = Task {
            kind: if precision == Precision::F32 { kind::PRODUCT_F32 } else { kind::PRODUCT_INT8 },
            flags,
            input: input.at,
            other: other.map_or(0, |other| other.at),
            weights: self.program.constant(&packed),
            bias: self.program.constant(bias),
            scales: self.program.constant(&scales),
            history: self.program.remember(if dilation > 0 { HISTORY * input.length } else { 0 }),
            rows: bias.len() as u32,
            columns: input.length as u32,
            // As few as can have a whole row in flight, and enough to read whole cache sectors.
            threads: stride.div_ceil(4 * AHEAD).next_power_of_two().clamp(4, WARP) as u32,
            lag: dilation as u32,
            ..Task::default()
        };
        let output = self.program.value(bias.len(), &[input, other.unwrap_or(input)]);
        self.emit(task, output).stride = stride;
        Ok(output)
    }

    /// A product in the bundle's precision.
    fn layer(&mut self, name: &str, input: Value, around: Around) -> Result<Value> {
        self.product(name, self.precision, input, around)
    }

    /// Each lag's bias. Those beyond the table are so low that a softmax or sigmoid ignores them.
    fn lag_bias(&mut self, by_lag: &[f32]) -> u32 {
        let mut all = [-1e30; HISTORY];
        all[..by_lag.len()].copy_from_slice(by_lag);
        self.program.constant(&all)
    }

    /// The masked frame, and each slot's gate.
    fn mask(&mut self, frame: Value) -> Result<(Value, Value)> {
        let hidden = self.layer("mask.hidden", frame, Around::flags(SILU))?;
        let masked = self.layer("mask.select", hidden, Around::with(SELECT, frame))?;
        let query_key = self.product("mask.gate", Precision::F32, hidden, Around::default())?;
        // Int8 layers depend on these floats, so each is summed by one thread, in the CPU's order.
        self.last().task.threads = 1;
        let task = Task {
            kind: kind::GATE,
            input: query_key.at,
            other: query_key.at + GATE_WIDTH as u32,
            bias: self.lag_bias(self.weights.values("mask.lag_bias")),
            history: self.program.remember(HISTORY * GATE_WIDTH),
            columns: GATE_WIDTH as u32,
            ..Task::default()
        };
        let gates = self.program.value(HISTORY, &[query_key]);
        self.emit(task, gates);
        Ok((masked, gates))
    }

    /// The convolutions' output and the last hidden layer, which their readers normalise.
    fn trunk(
        &mut self,
        name: &str,
        shape: &TrunkShape,
        frame: Value,
        gates: Option<Value>,
    ) -> Result<[Value; 2]> {
        let mut state = self.layer(&format!("{name}.embed"), frame, Around::default())?;
        for (at, &dilation) in shape.dilations.iter().enumerate() {
            let around = Around::with(NORMALISE | CONVOLVE | REMEMBER | SILU | ADD, state);
            state =
                self.layer(&format!("{name}.conv.{at}"), state, Around { dilation, ..around })?;
        }
        let memory = state;
        for at in 0..shape.blocks {
            let part = |part: &str| format!("{name}.block.{at}.{part}");
            let query = self.layer(&part("query"), state, Around::flags(NORMALISE))?;
            let key_value = self.layer(&part("key_value"), memory, Around::flags(NORMALISE))?;
            let mixed = self.attend(&part("lag_bias"), shape, [query, key_value], gates);
            state = self.layer(&part("output"), mixed, Around::with(ADD, state))?;
            let hidden = self.layer(&part("up"), state, Around::flags(NORMALISE | SILU))?;
            state = self.layer(&part("down"), hidden, Around::with(ADD, state))?;
        }
        Ok([memory, state])
    }

    fn attend(
        &mut self,
        lag_bias: &str,
        shape: &TrunkShape,
        [query, key_value]: [Value; 2],
        gates: Option<Value>,
    ) -> Value {
        let mixed = self.program.value(shape.width, &[query, key_value, gates.unwrap_or(query)]);
        let width = shape.width / shape.heads;
        for (head, by_lag) in self.weights.values(lag_bias).chunks(shape.span).enumerate() {
            let first = (head * width) as u32;
            let task = Task {
                kind: kind::ATTEND,
                flags: gates.map_or(0, |_| GATED),
                input: query.at + first,
                other: key_value.at + first,
                gates: gates.map_or(0, |gates| gates.at),
                bias: self.lag_bias(by_lag),
                history: self.program.remember(2 * HISTORY * width),
                rows: shape.width as u32,
                columns: width as u32,
                ..Task::default()
            };
            self.emit(task, Value { at: mixed.at + first, ..mixed });
        }
        mixed
    }

    fn density(&mut self, name: &str, density: &Density, source: Value, flags: u32) -> Result<()> {
        let (part, columns) = (|part: &str| format!("{name}.{part}"), density.dimensions as u32);
        let mut mean =
            self.product(&part("project"), Precision::F32, source, Around::flags(flags))?;
        if density.frames > 1 {
            let (input, history) = (mean.at, self.program.remember(HISTORY * mean.length));
            let lag = density.frames as u32;
            mean = self.program.value(mean.length, &[mean]);
            self.emit(
                Task { kind: kind::MEAN, input, history, columns, lag, ..Task::default() },
                mean,
            );
        }
        let scores = self.product(&part("prototypes"), Precision::F32, mean, Around::default())?;
        let (kind, bias, scales) = match density.form {
            Form::Spheres => {
                (kind::SPHERES, self.constant(&part("scale")), self.constant(&part("reference")))
            }
            Form::Ellipsoids => (kind::ELLIPSOIDS, self.constant(&part("offset")), 0),
        };
        let (input, other, rows) = (scores.at, mean.at, density.prototypes as u32);
        let distance = self.program.value(1, &[scores]);
        self.emit(
            Task { kind, input, other, bias, scales, rows, columns, ..Task::default() },
            distance,
        );
        Ok(())
    }
}

/// The rows, each padded to whole vectors, and if they are rounded their scales. A rounded weight
/// takes a byte, even one of four bits, and there are four to a float.
fn pack(weights: &[f32], columns: usize, precision: Precision) -> (Vec<f32>, Vec<f32>) {
    let stride = padded(columns) / if precision == Precision::F32 { 1 } else { 4 };
    let (mut packed, mut scales) = (vec![0.0; weights.len() / columns * stride], Vec::new());
    for (to, row) in packed.chunks_mut(stride).zip(weights.chunks(columns)) {
        match precision {
            Precision::F32 => to[..columns].copy_from_slice(row),
            _ => scales.push(precision.round(row, bytemuck::cast_slice_mut(to))),
        }
    }
    (packed, scales)
}
