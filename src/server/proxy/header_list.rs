//! The operations that header rewriting needs, on Pingora's types and on borrowed headers.

use std::borrow::Cow;

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, HeaderName, HeaderValue};
use pingora_core::{ErrorType, OrErr, Result};
use pingora_http::{RequestHeader, ResponseHeader};
use smallvec::SmallVec;

/// The headers of a request or a response. Names are case-insensitive.
pub trait HeaderList {
    fn iter_values(&self, name: &str) -> impl Iterator<Item = &[u8]>;

    /// Removes every header whose name, which may have any case, satisfies `predicate`.
    fn remove_matching(&mut self, predicate: impl Fn(&[u8]) -> bool);

    fn append_value(&mut self, name: Cow<'static, str>, value: HeaderValue) -> Result<()>;

    fn contains(&self, name: &str) -> bool {
        self.iter_values(name).next().is_some()
    }

    /// Yields each non-empty item of the comma-separated header `name`.
    fn iter_list_items(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        let items = self.iter_values(name).flat_map(|value| value.split(|&byte| byte == b','));
        items.map(<[u8]>::trim_ascii).filter(|item| !item.is_empty())
    }

    fn remove(&mut self, name: &str) {
        self.remove_matching(|candidate| candidate.eq_ignore_ascii_case(name.as_bytes()));
    }

    /// Fails if `value` contains a control character.
    fn append(
        &mut self,
        name: impl Into<Cow<'static, str>>,
        value: impl AsRef<[u8]>,
    ) -> Result<()> {
        let value = HeaderValue::from_bytes(value.as_ref());
        self.append_value(name.into(), value.or_err(ErrorType::InvalidHTTPHeader, "invalid value")?)
    }

    /// Replaces every header called `name`.
    fn set(&mut self, name: impl Into<Cow<'static, str>>, value: impl AsRef<[u8]>) -> Result<()> {
        let name = name.into();
        self.remove(&name);
        self.append(name, value)
    }
}

/// Whether `name` equals one of `candidates`, ignoring case.
#[inline]
pub fn is_any_of<const COUNT: usize>(name: &[u8], candidates: [&str; COUNT]) -> bool {
    candidates.iter().any(|candidate| name.eq_ignore_ascii_case(candidate.as_bytes()))
}

macro_rules! implement_header_list {
    ($message:ty) => {
        impl HeaderList for $message {
            fn iter_values(&self, name: &str) -> impl Iterator<Item = &[u8]> {
                self.headers.get_all(name).into_iter().map(HeaderValue::as_bytes)
            }

            fn remove_matching(&mut self, predicate: impl Fn(&[u8]) -> bool) {
                let names = self.headers.keys().filter(|name| predicate(name.as_ref()));
                for name in &names.cloned().collect::<SmallVec<HeaderName, 4>>() {
                    self.remove_header(name);
                }
            }

            fn append_value(&mut self, name: Cow<'static, str>, value: HeaderValue) -> Result<()> {
                match name {
                    Cow::Borrowed(name) => self.append_header(name, value).map(drop),
                    Cow::Owned(name) => self.append_header(name, value).map(drop),
                }
            }
        }
    };
}

implement_header_list!(RequestHeader);
implement_header_list!(ResponseHeader);

/// Headers that refer to the message in which they were received. It keeps their case and order,
/// and unlike a `HeaderMap` it neither hashes nor copies them.
pub struct BorrowedHeaders<'a> {
    received: Vec<(&'a [u8], &'a [u8])>,
    added: Vec<(Cow<'static, str>, HeaderValue)>,
}

impl<'a> BorrowedHeaders<'a> {
    /// The names and values in `headers` must be valid.
    pub fn new(headers: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Self {
        Self { received: headers.collect(), added: Vec::new() }
    }

    /// Converts the headers for HTTP/2. Those that were received must be slices of `source`.
    pub fn into_header_map(self, source: &Bytes) -> Result<HeaderMap, http::Error> {
        // Pingora adds Date.
        let mut map = HeaderMap::try_with_capacity(self.received.len() + self.added.len() + 1)?;
        for (name, value) in self.received {
            let value = HeaderValue::from_maybe_shared(source.slice_ref(value))?;
            map.try_append(HeaderName::from_bytes(name)?, value)?;
        }
        for (name, value) in self.added {
            map.try_append(HeaderName::try_from(&*name)?, value)?;
        }
        Ok(map)
    }

    fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let added = self.added.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes()));
        self.received.iter().copied().chain(added)
    }

    /// Appends the parts of `start_line`, and then each header, as HTTP/1 lines. The head is left
    /// unterminated: its last line has no line break.
    pub fn encode(&self, start_line: &[&[u8]], output: &mut BytesMut) {
        /// Space for the line breaks and the headers that the caller appends.
        const SPARE_BYTES: usize = 128;
        let line_bytes: usize = start_line.iter().map(|part| part.len()).sum();
        let header_bytes: usize =
            self.iter().map(|(name, value)| name.len() + value.len() + 4).sum();
        output.reserve(line_bytes + header_bytes + SPARE_BYTES);
        for part in start_line {
            output.extend_from_slice(part);
        }
        for (name, value) in self.iter() {
            output.extend_from_slice(b"\r\n");
            output.extend_from_slice(name);
            output.extend_from_slice(b": ");
            output.extend_from_slice(value);
        }
    }
}

impl HeaderList for BorrowedHeaders<'_> {
    fn iter_values(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        self.iter()
            .filter(move |(candidate, _)| candidate.eq_ignore_ascii_case(name.as_bytes()))
            .map(|(_, value)| value)
    }

    fn remove_matching(&mut self, predicate: impl Fn(&[u8]) -> bool) {
        self.received.retain(|(name, _)| !predicate(name));
        self.added.retain(|(name, _)| !predicate(name.as_bytes()));
    }

    fn append_value(&mut self, name: Cow<'static, str>, value: HeaderValue) -> Result<()> {
        if self.added.is_empty() {
            self.added.reserve(8);
        }
        self.added.push((name, value));
        Ok(())
    }
}
