//! The kinds of score. Each is one file here, and the rest of the extension knows it only by its [`Definition`].

mod adjusted;
mod modified;
mod standard;

use super::Host;
use super::fit::{Fit, Rules};
use super::moments::Moments;
use super::selection::{Selector, Values};

/// Which center and spread a score uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Method {
    /// Mean and standard deviation.
    Standard,
    /// Median and scaled MAD.
    Modified,
    /// Median, and a spread on each side that allows for the tail there.
    Adjusted,
}

pub struct Definition {
    /// That of the SQL function which gives the score.
    pub name: &'static str,
    /// What a chart calls it.
    pub label: &'static str,
    pub basis: Basis,
    /// A value is part of its own baseline, which caps its score. This is how many it takes for one to pass a limit.
    pub rows_to_pass: fn(f64, &Rules) -> f64,
}

/// What a method has to know of the values, which decides how they are summarized and how a frame slides.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Basis {
    Moments,
    /// The median and the MAD.
    Median,
    /// Any of them, in order. No frame can slide on that.
    Ranks,
}

impl Method {
    pub const ALL: [Self; 3] = [Self::Standard, Self::Modified, Self::Adjusted];

    #[inline]
    pub const fn definition(self) -> &'static Definition {
        match self {
            Self::Standard => &standard::DEFINITION,
            Self::Modified => &modified::DEFINITION,
            Self::Adjusted => &adjusted::DEFINITION,
        }
    }

    pub const fn name(self) -> &'static str {
        self.definition().name
    }

    /// Whether its first option is `population`.
    #[inline]
    pub fn has_population(self) -> bool {
        self.definition().basis == Basis::Moments
    }

    /// Fits values that have all been kept.
    pub fn fit<H: Host>(self, values: &mut dyn Values, selector: &mut Selector<H>) -> Fitted {
        match self {
            Self::Standard => standard::fit(values),
            Self::Modified => modified::fit(values, selector).into(),
            Self::Adjusted => adjusted::fit(values, selector).into(),
        }
    }
}

pub use modified::{mad, median};

/// A fit for each value of the `population` option, which can change from row to row.
#[derive(Clone, Copy, Default)]
pub struct Fitted {
    sample: Fit,
    population: Fit,
}

impl Fitted {
    #[inline]
    pub fn get(&self, population: bool) -> &Fit {
        if population { &self.population } else { &self.sample }
    }
}

impl From<Fit> for Fitted {
    #[inline]
    fn from(fit: Fit) -> Self {
        Self { sample: fit, population: fit }
    }
}

impl From<Moments> for Fitted {
    #[inline]
    fn from(moments: Moments) -> Self {
        Self { sample: moments.fit(false), population: moments.fit(true) }
    }
}
