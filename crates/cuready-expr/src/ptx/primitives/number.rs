//! A real or a complex float in registers, so that one kernel's source serves both.

use std::ops::{Add, Mul, Sub};

use crate::maths::Real;
use crate::ptx::code::Register;
use crate::ptx::pointer::Pointer;

#[derive(Clone, Copy)]
pub struct Number<'a> {
    pub re: Register<'a>,
    pub im: Option<Register<'a>>,
}

impl<'a> Number<'a> {
    pub fn complex(re: Register<'a>, im: Register<'a>) -> Self {
        Self { re, im: Some(im) }
    }

    pub fn load(from: Pointer<'a>) -> Self {
        if from.dtype.is_complex() {
            let [re, im] = from.of(from.dtype.part()).load_vector();
            return Self::complex(re, im);
        }
        Self { re: from.load(), im: None }
    }

    pub fn store(self, to: Pointer<'a>) {
        match self.im {
            Some(im) => to.of(im.dtype).store_vector(&[self.re, im]),
            None => to.store(self.re),
        }
    }

    /// Applies a function to each part.
    pub fn map(self, change: impl Fn(Register<'a>) -> Register<'a>) -> Self {
        Self { re: change(self.re), im: self.im.map(change) }
    }

    fn zip(self, other: Self, join: impl Fn(Register<'a>, Register<'a>) -> Register<'a>) -> Self {
        Self { re: join(self.re, other.re), im: self.im.zip(other.im).map(|(a, b)| join(a, b)) }
    }

    pub fn assign(self, other: Self) {
        self.re.assign(other.re);
        self.im.zip(other.im).into_iter().for_each(|(own, new)| own.assign(new));
    }

    pub fn conjugate(self) -> Self {
        Self { im: self.im.map(|im| -im), ..self }
    }

    /// `|re| + |im|`, by which LAPACK too chooses a pivot.
    pub fn size(self) -> Register<'a> {
        self.im.map_or(self.re.abs(), |im| self.re.abs() + im.abs())
    }

    /// The quotient. A complex divisor is scaled first, so that its square cannot overflow.
    pub fn over(self, divisor: Self) -> Self {
        if divisor.im.is_none() {
            return self.map(|part| part / divisor.re);
        }
        let size = divisor.size();
        let unit = divisor.map(|part| part / size).conjugate();
        let norm = (divisor * unit).re;
        (self * unit).map(|part| part / norm)
    }
}

impl Add for Number<'_> {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        self.zip(other, |a, b| a + b)
    }
}

impl Sub for Number<'_> {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self.zip(other, |a, b| a - b)
    }
}

impl Mul for Number<'_> {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        let (a, c) = (self.re, other.re);
        match self.im.zip(other.im) {
            Some((b, d)) => Self::complex(a.fma(c, -(b * d)), a.fma(d, b * c)),
            None => Self { re: a * c, im: None },
        }
    }
}
