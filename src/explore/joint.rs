//! The support functions of `method => 'mahalanobis'`: an aggregate that fits a group, and one that scores a row.

use bytemuck::{cast_slice, pod_read_unaligned};

use crate::pg::array::{Array, FloatArray};
use crate::pg::budget::FitBudget;
use crate::pg::error::{Code, Report};
use crate::pg::memory::{Memory, OwnedMemory};
use crate::pg::progress;
use crate::pg::types::Bytea;
use crate::spill::sequence::Sequence;
use crate::spill::tape::{Readers, Tape, TapeReader};
use crate::stats::joint::{MAX_COLUMNS, Model, Sample};
use crate::stats::{Host, Method, Rules, Value};

/// The score of a row at the cut, and the least distance that a cut may have.
const USUAL_THRESHOLD: f64 = 3.0;

pub(super) fn check_width(width: usize) {
    if width > MAX_COLUMNS {
        let message = format!("method 'mahalanobis' takes at most {MAX_COLUMNS} columns, but there are {width}");
        Report::new(Code::ERRCODE_PROGRAM_LIMIT_EXCEEDED, message)
            .hint("Name those that belong together in the columns argument.")
            .raise();
    }
}

/// Space for one row, which is used again for the next.
#[derive(Default)]
struct RowBuffer {
    given: Vec<Option<f64>>,
    /// With one NaN for all that is not finite.
    numbers: Vec<f64>,
}

impl RowBuffer {
    fn read(&mut self, array: Array) {
        check_width(array.len());
        self.given.clear();
        array.for_each(|element| self.given.push(element.get(|| "an element of x".into())));
        self.numbers.clear();
        self.numbers.extend(self.given.iter().map(|x| x.filter(|x| x.is_finite()).unwrap_or(f64::NAN)));
    }

    fn has_finite(&self) -> bool {
        self.numbers.iter().any(|x| x.is_finite())
    }
}

/// The rows of one group. They go to disk past `work_mem`.
pub struct JointRows<'group> {
    width: usize,
    sample: &'group mut Sample,
    row: &'group mut RowBuffer,
    tape: Tape<'group>,
}

impl<'group> JointRows<'group> {
    pub fn new(memory: Memory<'group>, width: usize) -> Self {
        Self {
            width,
            sample: memory.keep_until_reset(Sample::default()),
            row: memory.keep_until_reset(RowBuffer::default()),
            tape: Tape::new(memory, FitBudget::shared_by(2).values, Readers::ThisProcess),
        }
    }

    pub fn add(&mut self, array: Array) {
        progress::count_row();
        self.row.read(array);
        if self.row.numbers.len() != self.width {
            Report::bad_argument("x must have the same number of elements in every row").raise();
        }
        if self.row.has_finite() {
            self.sample.add(&self.row.numbers);
            self.tape.extend(cast_slice(&self.row.numbers));
        }
    }

    /// The number of rows, the distance that scores 3, and then the model.
    ///
    /// The model comes from a sample, but the cut from the distances of all rows: it depends on the farthest.
    pub fn fit<'call>(&self, result_memory: Memory<'call>) -> Option<Bytea<'call>> {
        if let Some(column) = self.sample.coarse_column() {
            let message =
                format!("checked column {} is too large for its spread under method 'mahalanobis'", column + 1);
            Report::new(Code::ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, message)
                .detail("The method reads values as double precision, which cannot tell these apart.")
                .hint("Subtract a constant from it in a view, or leave it out of columns.")
                .raise();
        }
        let memory = OwnedMemory::new(result_memory, c"zscore joint fit");
        let mut model = Model::fit(self.sample, memory.get())?;
        let mut distances = Sequence::new(memory.get(), FitBudget::shared_by(2));
        let mut reader = TapeReader::new(memory.get());
        while !reader.is_at_end(&self.tape) {
            memory.get().allow_cancel();
            distances.push(Value::from(model.distance(cast_slice(reader.take(&self.tape, self.width)))));
        }
        let fit = *distances.fit(Method::Adjusted).get(false);
        let (_, cut) = fit.bounds(USUAL_THRESHOLD, &Rules::default())?;
        let header = [fit.count() as f64, cut.max(USUAL_THRESHOLD)];
        let numbers = result_memory.collect(header.into_iter().chain(model.to_numbers()));
        Some(Bytea::new(cast_slice(numbers.leak())))
    }
}

/// Scores rows, and keeps the last fit that it has unpacked.
#[derive(Default)]
pub struct JointScorer {
    packed: Vec<u8>,
    fit: Option<JointFit>,
    row: RowBuffer,
}

struct JointFit {
    count: f64,
    cut: f64,
    model: Model,
}

impl JointFit {
    fn unpack(packed: &[u8], width: usize) -> Option<Self> {
        let numbers: Vec<f64> = packed.chunks_exact(size_of::<f64>()).map(pod_read_unaligned).collect();
        let (&[count, cut], model) = numbers.split_first_chunk()?;
        Some(Self { count, cut, model: Model::from_numbers(model, width)? })
    }
}

impl JointScorer {
    /// Each column's part, of which the largest in size is the row's score. `None` if that is within `threshold`.
    ///
    /// As in the other scores, NaN and Infinity score themselves, even without a fit.
    pub fn parts<'a>(
        &mut self,
        packed: Option<Bytea>,
        array: Array<'a>,
        min_rows: u64,
        threshold: f64,
    ) -> Option<FloatArray<'a>> {
        self.row.read(array);
        let parts = packed.and_then(|packed| self.finite_parts(&packed, min_rows, threshold));
        if parts.is_none() && self.row.given.iter().flatten().all(|x| x.is_finite()) {
            return None;
        }
        let mut parts = self.row.given.iter().enumerate().map(|(column, &x)| match x? {
            x if x.is_finite() => Some(parts.as_ref()?[column]),
            x => Some(x),
        });
        Some(array.with_floats(|| parts.next().flatten()))
    }

    fn finite_parts(&mut self, packed: &[u8], min_rows: u64, threshold: f64) -> Option<Vec<f64>> {
        let row = &self.row.numbers;
        if self.packed != packed {
            self.fit = JointFit::unpack(packed, row.len());
            packed.clone_into(&mut self.packed);
        }
        let Some(JointFit { count, cut, model }) = self.fit.as_mut().filter(|fit| fit.model.width() == row.len())
        else {
            Report::bad_argument("fit does not come from zscore_joint_agg on arrays like x").raise()
        };
        if *count < min_rows as f64 || !self.row.has_finite() {
            return None;
        }
        // A row at the very center must still pass a threshold of 0.
        let score = (USUAL_THRESHOLD * (model.distance(row) / *cut)).max(f64::MIN_POSITIVE);
        if score <= threshold {
            return None;
        }
        let present = model.residuals().zip(row).filter(|(_, x)| x.is_finite());
        let largest = present.fold(0.0, |largest, (residual, _)| residual.abs().max(largest));
        Some(model.residuals().map(|residual| if largest > 0.0 { residual / largest * score } else { score }).collect())
    }
}
