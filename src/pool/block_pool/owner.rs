//! The name of a block's owner, as a value and in atomic words.

use core::fmt;
use core::ops::Deref;
use core::sync::atomic::Ordering::{Acquire, Release};

use crate::pool::error::{MAX_OWNER_LEN, PoolError};
use crate::sync::Word;

const WORD: usize = size_of::<usize>();

/// The name of a block's owner: a string of up to [`MAX_LEN`](Self::MAX_LEN) bytes, held inline.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OwnerName(heapless::String<{ OwnerName::MAX_LEN }>);

impl OwnerName {
    /// The longest name, in bytes.
    pub const MAX_LEN: usize = MAX_OWNER_LEN;

    /// The name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<&str> for OwnerName {
    type Error = PoolError;

    fn try_from(name: &str) -> Result<Self, PoolError> {
        name.try_into().map(Self).map_err(|_| PoolError::OwnerTooLong { len: name.len() })
    }
}

impl Deref for OwnerName {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl AsRef<str> for OwnerName {
    fn as_ref(&self) -> &str {
        self
    }
}

impl PartialEq<str> for OwnerName {
    fn eq(&self, other: &str) -> bool {
        self.as_str() == other
    }
}

impl PartialEq<&str> for OwnerName {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl fmt::Debug for OwnerName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl fmt::Display for OwnerName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for OwnerName {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::Format::format(self.as_str(), f);
    }
}

/// A name that fits an [`OwnerCell`].
#[derive(Clone, Copy)]
pub(super) struct ShortName<'a>(&'a [u8]);

impl<'a> ShortName<'a> {
    #[inline]
    pub(super) fn new(name: &'a str) -> Result<Self, PoolError> {
        match name.len() {
            ..=OwnerName::MAX_LEN => Ok(Self(name.as_bytes())),
            len => Err(PoolError::OwnerTooLong { len }),
        }
    }
}

/// A name that may be read while it is written. The entry's state says whether a read is good.
pub(super) struct OwnerCell {
    len: Word,
    words: [Word; OwnerName::MAX_LEN / WORD],
}

impl OwnerCell {
    pub(super) fn new() -> Self {
        Self { len: Word::new(0), words: core::array::from_fn(|_| Word::new(0)) }
    }

    #[inline]
    pub(super) fn store(&self, name: ShortName<'_>) {
        // Release, all of them: pairs with `load`, for `StateWord::read`.
        self.len.store(name.0.len(), Release);
        let (whole, rest) = name.0.as_chunks::<WORD>();
        for (word, bytes) in self.words.iter().zip(whole) {
            word.store(usize::from_le_bytes(*bytes), Release);
        }
        if let Some(word) = self.words.get(whole.len()) {
            word.store(
                rest.iter().rfold(0, |value, &byte| value << 8 | usize::from(byte)),
                Release,
            );
        }
    }

    /// A read that raced with a write may give any name, or none, but never invalid UTF-8.
    pub(super) fn load(&self) -> Option<OwnerName> {
        // Acquire, all of them: pairs with `store`.
        let len = self.len.load(Acquire);
        let mut bytes = [[0; WORD]; OwnerName::MAX_LEN / WORD];
        for (bytes, word) in bytes.iter_mut().zip(&self.words).take(len.div_ceil(WORD)) {
            *bytes = word.load(Acquire).to_le_bytes();
        }
        str::from_utf8(bytes.as_flattened().get(..len)?).ok()?.try_into().ok()
    }
}
