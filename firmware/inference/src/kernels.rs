//! The network's arithmetic and its made-up input, for the firmware and for the host.
//!
//! A tensor is `[time][channel]`. The weights are arbitrary: nothing was trained.

pub const FRAMES: usize = 200;
pub const SAMPLES: usize = 128;
pub const CLASSES: usize = 4;

const TAPS: usize = 3;

fn noise(index: usize) -> i8 {
    let mixed = (index as u32).wrapping_mul(0x9e37_79b9);
    ((mixed ^ mixed >> 15).wrapping_mul(0x85eb_ca6b) >> 24) as i8
}

/// What the sensor gives at `time`.
pub fn sample(time: usize) -> i8 {
    noise(!time)
}

/// A causal convolution and a ReLU, from `from` channels to `to`.
pub fn convolve(input: &[i8], from: usize, output: &mut [i8], to: usize) {
    for (time, row) in output.chunks_mut(to).enumerate() {
        let window = &input[(time + 1).saturating_sub(TAPS) * from..(time + 1) * from];
        for (channel, value) in row.iter_mut().enumerate() {
            *value = (dot(window, channel * TAPS * from) >> 7).clamp(0, 127) as i8;
        }
    }
}

pub fn add(sum: &mut [i8], other: &[i8]) {
    sum.iter_mut().zip(other).for_each(|(sum, other)| *sum = sum.saturating_add(*other));
}

/// The largest of each four steps in time.
pub fn pool(input: &[i8], output: &mut [i8], channels: usize) {
    for (rows, row) in input.chunks(4 * channels).zip(output.chunks_mut(channels)) {
        for (channel, value) in row.iter_mut().enumerate() {
            *value = rows[channel..].iter().step_by(channels).fold(i8::MIN, |a, &b| a.max(b));
        }
    }
}

pub fn classify(input: &[i8], logits: &mut [f32]) {
    for (class, logit) in logits.iter_mut().enumerate() {
        *logit = dot(input, class * input.len()) as f32 / 1000.0;
    }
}

/// Scores each class by how far it stands above its moving average.
pub fn smooth(logits: &[f32], average: &mut [f32], scores: &mut [f32]) {
    for ((logit, average), score) in logits.iter().zip(average).zip(scores) {
        *score = logit - *average;
        *average += 0.1 * *score;
    }
}

fn dot(values: &[i8], first_weight: usize) -> i32 {
    let weights = (first_weight..).map(noise);
    values.iter().zip(weights).map(|(&value, weight)| i32::from(value) * i32::from(weight)).sum()
}
