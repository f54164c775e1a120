//! Seeded random numbers, and the message bodies that are derived from a request's token.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    ops::Range,
    sync::LazyLock,
};

pub const BLOCK_BYTES: usize = 4096;
const NOISE_BYTES: usize = 64 * 1024;

/// Bodies are copied from this buffer, because generating each byte is slow in a debug build.
static NOISE: LazyLock<Vec<u8>> =
    LazyLock::new(|| Vec::from_iter((0..NOISE_BYTES).map(|index| compute_hash(index) as u8)));

fn compute_hash(value: impl Hash) -> usize {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish() as usize
}

pub struct RandomGenerator(usize);

impl RandomGenerator {
    pub fn new(seed: impl Hash) -> Self {
        Self(compute_hash(seed))
    }

    pub fn sample_range(&mut self, range: Range<usize>) -> usize {
        self.0 = compute_hash(self.0);
        range.start + self.0 % range.len()
    }
}

/// Returns a label that contains `token` and `block_index`, followed by bytes that depend on both.
pub fn generate_block(token: u32, block_index: usize) -> Vec<u8> {
    let mut block = format!("<token {token} block {block_index}>").into_bytes();
    let offset = compute_hash((token, block_index)) % (NOISE_BYTES - BLOCK_BYTES);
    block.extend_from_slice(&NOISE[offset..offset + BLOCK_BYTES - block.len()]);
    block
}

/// Returns the first `length` bytes of the blocks of `token`.
pub fn generate_body(token: u32, length: usize) -> Vec<u8> {
    let blocks = (0..length.div_ceil(BLOCK_BYTES)).map(|index| generate_block(token, index));
    let mut body = Vec::from_iter(blocks).concat();
    body.truncate(length);
    body
}

/// Checks that `body` is a prefix of the blocks of `token`.
pub fn verify_body_prefix(token: u32, body: &[u8]) -> Result<(), String> {
    let expected_body = generate_body(token, body.len());
    if body == expected_body {
        return Ok(());
    }
    let offset =
        body.iter().zip(&expected_body).take_while(|(actual, expected)| actual == expected).count();
    let excerpt = body[offset..body.len().min(offset + 60)].escape_ascii();
    Err(format!("mixed body: {} bytes differ from offset {offset}: \"{excerpt}\"", body.len()))
}
