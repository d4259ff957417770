//! The `zscore_baseline` composite.

use crate::pg::call::Call;
use crate::pg::error::{Code, Report};
use crate::pg::memory::Memory;
use crate::pg::record::{Composite, ResultRow, RowTemplate, RowType};
use crate::pg::types::Text;
use crate::pg::{options, text};
use crate::stats::{Fit, Method};

/// Room for a baseline as it is stored, with either method's name.
const STORED_BYTES: usize = 80;

/// A baseline whose fields make sense together. Those that are NULL for want of values are 0.
#[derive(Clone, Copy)]
pub struct StoredBaseline {
    pub method: Method,
    pub count: u64,
    pub center: f64,
    pub spread: f64,
}

impl StoredBaseline {
    const EMPTY: Self = Self { method: Method::Standard, count: 0, center: 0.0, spread: 0.0 };

    #[inline]
    pub fn fit(&self) -> Fit {
        Fit::known(self.count, self.center, self.spread)
    }

    fn checked(method: Option<&[u8]>, count: Option<i64>, center: Option<f64>, spread: Option<f64>) -> Self {
        let problem = match (method, count, center, spread) {
            (None, None, None, None) => return Self::EMPTY,
            (None, ..) => "Its method is NULL.",
            (_, None | Some(..0), ..) => "Its n is NULL or negative.",
            (_, Some(0), Some(_), _) => "It has a center but no values.",
            (_, Some(1..), None, _) => "It has values but its center is NULL.",
            (_, Some(2..), _, None) => "It has two or more values but its spread is NULL.",
            (_, _, Some(center), _) if !center.is_finite() => "Its center is not finite.",
            (.., Some(spread)) if !(0.0..=f64::MAX).contains(&spread) => "Its spread is negative or not finite.",
            (_, Some(0 | 1), _, Some(spread)) if spread > 0.0 => "It has a spread but fewer than two values.",
            (_, Some(count), ..) => {
                let method = options::choice(
                    "baseline method",
                    method,
                    &[Method::Standard, Method::Modified].map(|method| (method.name(), method)),
                );
                return Self {
                    method,
                    count: count as u64,
                    center: center.unwrap_or(0.0),
                    spread: spread.unwrap_or(0.0),
                };
            }
        };
        let fields = [
            method.map(text::from_server),
            count.map(|n| n.to_string()),
            center.map(text::float),
            spread.map(text::float),
        ];
        Report::bad_argument(format!("baseline ({}) is not valid", fields.map(Option::unwrap_or_default).join(",")))
            .detail(problem)
            .hint("Make baselines with zscore_agg or modified_zscore_agg.")
            .raise()
    }
}

/// Reads the baseline argument of one call site.
pub struct BaselineReader<'site> {
    row_type: Option<RowType<'site>>,
    /// The last baseline and its stored bytes. Most queries score every row against the same one.
    last: StoredBaseline,
    last_bytes: [u8; STORED_BYTES],
    last_len: usize,
}

impl Default for BaselineReader<'_> {
    fn default() -> Self {
        Self { row_type: None, last: StoredBaseline::EMPTY, last_bytes: [0; STORED_BYTES], last_len: 0 }
    }
}

impl<'site> BaselineReader<'site> {
    /// A NULL baseline is read as an empty one.
    #[inline]
    pub fn read(&mut self, call: &Call<'site>, row: Option<Composite>) -> &StoredBaseline {
        let Some(row) = row else { return &StoredBaseline::EMPTY };
        let bytes = row.bytes();
        if bytes != &self.last_bytes[..self.last_len] {
            match self.like_last(bytes) {
                Some(baseline) => self.last = baseline,
                None => self.decode(call, row),
            }
            self.last_len = if bytes.len() <= STORED_BYTES { bytes.len() } else { 0 };
            self.last_bytes[..self.last_len].copy_from_slice(&bytes[..self.last_len]);
        }
        &self.last
    }

    /// Reads a sound baseline that differs from the last one only in its three numbers, with no need to deform it.
    #[inline]
    fn like_last(&self, bytes: &[u8]) -> Option<StoredBaseline> {
        let numbers_of = |end: &[u8; 24]| bytemuck::pod_read_unaligned::<[u64; 3]>(end);
        let (start, end) = bytes.split_last_chunk()?;
        let (last_start, last_end) = self.last_bytes[..self.last_len].split_last_chunk()?;
        let last = self.last;
        let has_same_shape = start == last_start
            && last.count >= 2
            && numbers_of(last_end) == [last.count, last.center.to_bits(), last.spread.to_bits()];
        let [count, center, spread] = numbers_of(end);
        let baseline = StoredBaseline { count, center: f64::from_bits(center), spread: f64::from_bits(spread), ..last };
        let is_sound = count as i64 >= 2 && baseline.center.is_finite() && (0.0..=f64::MAX).contains(&baseline.spread);
        (has_same_shape && is_sound).then_some(baseline)
    }

    fn decode(&mut self, call: &Call<'site>, row: Composite) {
        let row_type = self.row_type.get_or_insert_with(|| RowType::of_value(row, call.site_memory()));
        let [method, count, center, spread] = row_type.fields(row);
        let name = |field: &'static str| move || format!("the baseline's {field}");
        self.last = StoredBaseline::checked(
            method.get::<Text>(name("method")).as_deref(),
            count.get(name("n")),
            center.get(name("center")),
            spread.get(name("spread")),
        );
    }
}

/// Makes the baselines that one call site or plan node returns.
pub struct BaselineWriter<'site> {
    row_type: RowType<'site>,
    method: Method,
    template: RowTemplate<'site, 3>,
}

impl<'site> BaselineWriter<'site> {
    #[cold]
    pub fn of_result(call: &Call<'site>, method: Method) -> Self {
        Self::new(call.site_memory(), RowType::of_result(call), method)
    }

    pub fn new(memory: Memory<'site>, row_type: RowType<'site>, method: Method) -> Self {
        Self { row_type, method, template: RowTemplate::new(memory, row_type, [&method.name(), &0i64, &0.0, &0.0]) }
    }

    #[inline]
    pub fn write<'call>(&self, memory: Memory<'call>, fit: &Fit) -> ResultRow<'call> {
        let (center, spread) = (fit.center(), fit.spread());
        let is_in_range = [center, spread].into_iter().flatten().all(f64::is_finite);
        let (true, Ok(count)) = (is_in_range, i64::try_from(fit.count())) else {
            Report::new(Code::ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "the baseline's spread or n is out of range")
                .hint("Scale the values first; a score does not depend on their unit.")
                .raise()
        };
        match center.zip(spread) {
            Some((center, spread)) => {
                self.template.ending_in(memory, [count as u64, center.to_bits(), spread.to_bits()])
            }
            None => self.row_type.form(memory, [&self.method.name(), &count, &center, &spread]),
        }
    }
}
