//! The dense and normalising layers of a network, and the file that holds their weights.
//! Each row of a matrix is one token.

use half::{bf16, f16};
use ndarray::{Array, Array1, Array2, Dimension, IntoDimension};
use safetensors::{Dtype, SafeTensors};

pub(super) type Error = Box<dyn std::error::Error + Send + Sync>;

pub(super) struct Weights<'a>(pub(super) SafeTensors<'a>);

impl Weights<'_> {
    pub(super) fn get<D: Dimension>(
        &self,
        name: &str,
        shape: impl IntoDimension<Dim = D>,
    ) -> Result<Array<f32, D>, Error> {
        let (tensor, shape) = (self.0.tensor(name)?, shape.into_dimension());
        if tensor.shape() != shape.slice() {
            return Err(
                format!("{name} has the shape {:?}, and config.json says {shape:?}", tensor.shape()).into()
            );
        }
        let bytes = tensor.data();
        let numbers = match tensor.dtype() {
            Dtype::F32 => bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect(),
            Dtype::F16 => {
                bytes.as_chunks().0.iter().map(|&bytes| f16::from_le_bytes(bytes).to_f32()).collect()
            }
            Dtype::BF16 => {
                bytes.as_chunks().0.iter().map(|&bytes| bf16::from_le_bytes(bytes).to_f32()).collect()
            }
            Dtype::F64 => bytes.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes) as f32).collect(),
            other => return Err(format!("{name} holds {other:?}, and not floating-point numbers").into()),
        };
        Ok(Array::from_shape_vec(shape, numbers)?)
    }
}

pub(super) struct Linear {
    weight: Array2<f32>,
    bias: Array1<f32>,
}

impl Linear {
    pub(super) fn load(
        weights: &Weights<'_>,
        name: &str,
        inputs: usize,
        outputs: usize,
    ) -> Result<Self, Error> {
        let weight = weights.get(&format!("{name}.weight"), (outputs, inputs))?;
        Ok(Self { weight, bias: weights.get(&format!("{name}.bias"), outputs)? })
    }

    pub(super) fn forward(&self, input: &Array2<f32>) -> Array2<f32> {
        input.dot(&self.weight.t()) + &self.bias
    }
}

pub(super) struct LayerNorm {
    weight: Array1<f32>,
    bias: Array1<f32>,
    epsilon: f32,
}

impl LayerNorm {
    pub(super) fn load(weights: &Weights<'_>, name: &str, size: usize, epsilon: f32) -> Result<Self, Error> {
        let weight = weights.get(&format!("{name}.weight"), size)?;
        Ok(Self { weight, bias: weights.get(&format!("{name}.bias"), size)?, epsilon })
    }

    pub(super) fn forward(&self, mut input: Array2<f32>) -> Array2<f32> {
        for mut row in input.rows_mut() {
            let size = row.len() as f32;
            row -= row.sum() / size;
            row /= (row.dot(&row) / size + self.epsilon).sqrt();
        }
        input * &self.weight + &self.bias
    }
}

pub(super) fn softmax(mut input: Array2<f32>) -> Array2<f32> {
    for mut row in input.rows_mut() {
        let largest = row.fold(f32::MIN, |largest, &x| largest.max(x));
        row.mapv_inplace(|x| (x - largest).exp());
        row /= row.sum();
    }
    input
}

pub(super) fn gelu(input: Array2<f32>) -> Array2<f32> {
    input.mapv_into(|x| 0.5 * x * (1.0 + libm::erff(x * std::f32::consts::FRAC_1_SQRT_2)))
}
