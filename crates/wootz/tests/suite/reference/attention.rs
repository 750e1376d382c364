//! Attention and its gradients, one pair of a query and a key at a time.

/// A sum, and the root of the sum of its terms' squares, which rounding errors grow with.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub value: f64,
    squares: f64,
}

impl Sum {
    /// Adds a term whose rounding errors are those of a number of this `size`.
    fn add(&mut self, term: f64, size: f64) {
        self.value += term;
        self.squares += size * size;
    }

    pub fn size(&self) -> f64 {
        self.squares.sqrt()
    }

    fn dot(a: &[f64], b: impl IntoIterator<Item = f64>) -> Self {
        let mut sum = Self::default();
        a.iter().zip(b).for_each(|(a, b)| sum.add(a * b, a * b));
        sum
    }
}

/// Arrays of tokens, each of `width` elements, whatever sequences and heads they are in.
pub struct Inputs<'a> {
    pub q: &'a [f64],
    pub k: &'a [f64],
    pub v: &'a [f64],
    pub dy: &'a [f64],
    pub width: usize,
    pub scale: f64,
    /// Applied wherever FlashAttention narrows a number to the arrays' type. The exact results need the identity.
    pub round: &'a dyn Fn(f64) -> f64,
}

pub struct Results {
    pub y: Vec<Sum>,
    pub lse: Vec<f64>,
    pub dq: Vec<Sum>,
    pub dk: Vec<Sum>,
    pub dv: Vec<Sum>,
    /// Of the finite scores. Their rounding errors are relative errors in the probabilities.
    pub largest_score: f64,
}

impl Results {
    /// y, dq, dk and dv, with their names.
    pub fn sums(&self) -> [(&'static str, &[Sum]); 4] {
        [("y", &self.y), ("dq", &self.dq), ("dk", &self.dk), ("dv", &self.dv)]
    }
}

/// `sees` gives the keys that a query sees, each with its bias.
pub fn of(inputs: &Inputs<'_>, sees: impl Fn(usize) -> Vec<(usize, f64)>) -> Results {
    let &Inputs { q, k, v, dy, width, scale, round } = inputs;
    let token = |index: usize| index * width..(index + 1) * width;
    let [mut y, mut dq, mut dk, mut dv] = [q, q, k, v].map(|like| vec![Sum::default(); like.len()]);
    let (mut lse, mut largest_score) = (vec![f64::NEG_INFINITY; q.len() / width], 0.0);
    for (query, lse) in lse.iter_mut().enumerate() {
        let (own, keys) = (token(query), sees(query));
        let score = |&(key, bias): &(usize, f64)| {
            scale * Sum::dot(&q[own.clone()], k[token(key)].iter().copied()).value + bias
        };
        let scores = Vec::from_iter(keys.iter().map(score));
        if scores.iter().all(|&score| score == f64::NEG_INFINITY) {
            continue;
        }
        let peak = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let total: f64 = scores.iter().map(|score| (score - peak).exp()).sum();
        *lse = peak + total.ln();
        largest_score = if peak.is_finite() { peak.abs().max(largest_score) } else { largest_score };
        let weights = || keys.iter().zip(&scores).map(|(&(key, _), score)| (key, (score - peak).exp()));

        for (key, weight) in weights() {
            let p = round(weight) / total;
            own.clone().zip(token(key)).for_each(|(i, j)| y[i].add(p * v[j], p * v[j]));
        }
        let delta = Sum::dot(&dy[own.clone()], y[own.clone()].iter().map(|y| round(y.value)));
        for (key, p) in weights().map(|(key, weight)| (key, weight / total)) {
            let dp = Sum::dot(&dy[own.clone()], v[token(key)].iter().copied());
            let ds = scale * round(p * (dp.value - delta.value));
            let size = ds.abs() + (scale * p).abs() * (dp.size() + delta.size());
            let p = round(p);
            for (i, j) in own.clone().zip(token(key)) {
                dq[i].add(ds * k[j], size * k[j]);
                dk[j].add(ds * q[i], size * q[i]);
                dv[j].add(p * dy[i], p * dy[i]);
            }
        }
    }
    [&mut y, &mut dq, &mut dk, &mut dv].into_iter().flatten().for_each(|sum| sum.value = round(sum.value));
    Results { y, lse, dq, dk, dv, largest_score }
}
