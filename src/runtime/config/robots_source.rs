//! The value of a site's `robots` key.

use std::{fmt, path::PathBuf, str::FromStr};

use url::Url;

use super::robots_url::RobotsUrl;
use crate::support::{
    error::ConfigError,
    fs::read_file,
    value::{ParseValueError, impl_string_value},
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RobotsSource {
    File(PathBuf),
    /// The URL at which an application generates the robots.txt.
    Url(RobotsUrl),
}

impl_string_value!(RobotsSource, "the path of a robots.txt, or an http(s) URL");

impl RobotsSource {
    /// Hashes the complete path or URL, to identify it in `state` without storing its secrets.
    pub fn compute_id(&self) -> u64 {
        let bytes = match self {
            Self::File(path) => path.as_os_str().as_encoded_bytes(),
            Self::Url(robots_url) => robots_url.url.as_str().as_bytes(),
        };
        let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes);
        digest.as_ref().first_chunk().copied().map_or(0, u64::from_be_bytes)
    }

    /// Reads the file or fetches the URL. Blocks until it completes.
    pub fn read_bytes(&self) -> Result<Vec<u8>, ConfigError> {
        match self {
            Self::File(path) => {
                read_file(path).map_err(|error| ConfigError::from_read_error(path, &error))
            }
            Self::Url(url) => url.fetch_body().map_err(|error| {
                ConfigError::new(self, format!("cannot fetch the URL: {error}")).with_help(
                    "start the application, or correct the URL; with `state` set, robotgate can \
                     start from the last fetched copy",
                )
            }),
        }
    }
}

impl FromStr for RobotsSource {
    type Err = ParseValueError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.starts_with("http://") || text.starts_with("https://") {
            let url = Url::parse(text)
                .map_err(|error| ParseValueError::new(format!("invalid URL: {error}")))?;
            Ok(Self::Url(RobotsUrl { url, public_origin: None }))
        } else if text.is_empty() {
            Err(ParseValueError::new("the value is empty; set the path or URL of a robots.txt"))
        } else {
            Ok(Self::File(text.into()))
        }
    }
}

impl fmt::Display for RobotsSource {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Url(url) => url.fmt(f),
        }
    }
}
