//! A short hash that is the same in every release, for telling whether two runs have seen the same.

#[derive(Clone, Default)]
pub struct Digest(blake3::Hasher);

impl Digest {
    pub fn add(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.update(bytes);
        self
    }

    pub fn add_words(&mut self, words: &[u64]) -> &mut Self {
        words.iter().fold(self, |digest, word| digest.add(&word.to_le_bytes()))
    }

    /// Of all that has been added.
    pub fn value(&self) -> u64 {
        let mut bytes = [0; 8];
        self.0.finalize_xof().fill(&mut bytes);
        u64::from_le_bytes(bytes)
    }
}
