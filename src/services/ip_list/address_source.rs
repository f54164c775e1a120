//! The config syntax for a source of IP addresses.

use std::{path::PathBuf, str::FromStr};

use ipnet::IpNet;
use url::Url;

use crate::support::value::{Network, ParseValueError};

/// A literal network, an HTTP or HTTPS URL, or `file:PATH`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AddressSource {
    Network(IpNet),
    Url(Url),
    File(PathBuf),
}

impl FromStr for AddressSource {
    type Err = ParseValueError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Some(path) = text.strip_prefix("file:") {
            return Ok(Self::File(path.into()));
        }
        if !text.contains("://") {
            return text.parse().map(|Network(network)| Self::Network(network));
        }
        let message = match Url::parse(text) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => return Ok(Self::Url(url)),
            Ok(_) => format!("`{text}` must start with https:// or http://"),
            Err(error) => format!("`{text}` is not a URL: {error}"),
        };
        Err(ParseValueError::new(message))
    }
}

impl AddressSource {
    /// Returns the path of a file source.
    pub fn as_path(&self) -> Option<&PathBuf> {
        match self {
            Self::File(path) => Some(path),
            Self::Network(_) | Self::Url(_) => None,
        }
    }
}
