//! The `zscore_baseline` composite.

use pgrx::pg_sys::{self, Datum, Oid};

use crate::pg::call::Call;
use crate::pg::datum::{Fields, as_float, as_integer, float_datum};
use crate::pg::error::{Code, Report};
use crate::pg::record::{RowTemplate, RowType};
use crate::pg::{options, text, varlena};
use crate::stats::{Fit, Method};

const FIELDS: [Oid; 4] = [pg_sys::TEXTOID, pg_sys::INT8OID, pg_sys::FLOAT8OID, pg_sys::FLOAT8OID];

/// A baseline whose fields make sense together. Those that are NULL for want of values are 0.
#[derive(Clone, Copy)]
pub struct Baseline {
    pub method: Method,
    pub count: u64,
    pub center: f64,
    pub spread: f64,
}

impl Baseline {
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
                let method = options::method("baseline method", method);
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
pub struct Reader {
    index: usize,
    row_type: RowType<4>,
    /// The last baseline and its stored bytes. Most queries score every row against the same one.
    last: Baseline,
    last_bytes: [u8; 80],
    last_len: usize,
}

impl Reader {
    pub fn new(call: Call, index: usize) -> Self {
        let row_type = RowType::of_argument(call, index, FIELDS);
        Self { index, row_type, last: Baseline::EMPTY, last_bytes: [0; 80], last_len: 0 }
    }

    /// A NULL baseline is read as an empty one.
    #[inline]
    pub fn read(&mut self, call: Call) -> &Baseline {
        let (Some(row), Some(bytes)) = (call.datum(self.index), call.bytes(self.index)) else {
            return &Baseline::EMPTY;
        };
        if bytes != &self.last_bytes[..self.last_len] {
            self.decode(row, bytes);
        }
        &self.last
    }

    fn decode(&mut self, row: Datum, bytes: &[u8]) {
        // SAFETY: the argument has this row type, whose first field is text.
        self.last = unsafe {
            let [method, count, center, spread] = self.row_type.fields(row);
            let method = method.map(|method| varlena::contents(method));
            Baseline::checked(method, count.map(as_integer), center.map(as_float), spread.map(as_float))
        };
        self.last_len = if bytes.len() <= self.last_bytes.len() { bytes.len() } else { 0 };
        self.last_bytes[..self.last_len].copy_from_slice(&bytes[..self.last_len]);
    }
}

/// Makes the baselines that one call site returns.
pub struct Writer {
    row_type: RowType<4>,
    method: Datum,
    template: RowTemplate,
}

impl Writer {
    pub fn new(call: Call, method: Method) -> Self {
        let row_type = RowType::of_result(call, FIELDS);
        // SAFETY: the fields are those of FIELDS, and what is made here lasts as long as the writer.
        call.site_memory().enter(|| unsafe {
            let (method, zero) = (varlena::datum(method.name().as_bytes()), Some(Datum::null()));
            Self { row_type, method, template: RowTemplate::new(row_type.form([Some(method), zero, zero, zero])) }
        })
    }

    #[inline]
    pub fn write(&self, fit: &Fit) -> Datum {
        let (center, spread) = (fit.center(), fit.spread());
        let is_in_range = [center, spread].into_iter().flatten().all(f64::is_finite);
        let (true, Ok(count)) = (is_in_range, i64::try_from(fit.count())) else {
            Report::new(Code::ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "the baseline's spread or n is out of range")
                .hint("Scale the values first; a score does not depend on their unit.")
                .raise()
        };
        if let (Some(center), Some(spread)) = (center, spread) {
            // SAFETY: those are the last three of FIELDS.
            return unsafe { self.template.ending_in([count as u64, center.to_bits(), spread.to_bits()]) };
        }
        // SAFETY: the fields are those of FIELDS.
        unsafe {
            self.row_type.form([
                Some(self.method),
                Some(count.into()),
                center.map(float_datum),
                spread.map(float_datum),
            ])
        }
    }
}
