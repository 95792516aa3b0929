//! The arithmetic. Images are square, and stored by row, then column, then channel.

pub fn normalise(pixels: &[u8], output: &mut [f32]) {
    for (value, &pixel) in output.iter_mut().zip(pixels) {
        *value = f32::from(pixel) / 127.5 - 1.0;
    }
}

/// A 3x3 convolution with zero padding.
#[derive(Clone, Copy)]
pub struct Convolution {
    /// Of the input.
    pub side: usize,
    pub channels: usize,
    pub stride: usize,
}

impl Convolution {
    /// The inputs of one output pixel.
    pub fn patch_len(self) -> usize {
        9 * self.channels
    }

    /// `patch` is scratch.
    pub fn run(self, input: &[f32], weights: &[f32], patch: &mut [f32], output: &mut [f32]) {
        let Self { side, channels, stride } = self;
        let filters = weights.len() / patch.len();
        for (index, pixel) in output.chunks_mut(filters).enumerate() {
            let (row, column) =
                (index / (side / stride) * stride, index % (side / stride) * stride);
            for (tap, values) in patch.chunks_mut(channels).enumerate() {
                let (y, x) = ((row + tap / 3).wrapping_sub(1), (column + tap % 3).wrapping_sub(1));
                if y < side && x < side {
                    values.copy_from_slice(&input[(y * side + x) * channels..][..channels]);
                } else {
                    values.fill(0.0);
                }
            }
            dense(patch, weights, pixel);
        }
    }
}

pub fn dense(input: &[f32], weights: &[f32], output: &mut [f32]) {
    for (value, row) in output.iter_mut().zip(weights.chunks(input.len())) {
        *value = row.iter().zip(input).map(|(weight, input)| weight * input).sum();
    }
}

pub fn relu(values: &mut [f32]) {
    values.iter_mut().for_each(|value| *value = value.max(0.0));
}

pub fn add(values: &mut [f32], other: &[f32]) {
    values.iter_mut().zip(other).for_each(|(value, other)| *value += other);
}

/// The mean of each channel.
pub fn average(input: &[f32], output: &mut [f32]) {
    let channels = output.len();
    for (channel, value) in output.iter_mut().enumerate() {
        *value = input[channel..].iter().step_by(channels).sum::<f32>()
            / (input.len() / channels) as f32;
    }
}
