//! The generated credentials of a staging site's first user.

use std::fmt;

use anyhow::anyhow;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

use super::output::OutputFile;

/// A 120-bit random password needs no slow hash, and a higher cost would delay each login.
const BCRYPT_COST: u32 = 8;
const USERNAME: &str = "staging";

pub struct StagingCredentials {
    password: String,
}

impl StagingCredentials {
    pub fn new_random() -> anyhow::Result<Self> {
        let mut random_bytes = [0; 15];
        getrandom::fill(&mut random_bytes)
            .map_err(|error| anyhow!("cannot generate a password: {error}"))?;
        Ok(Self { password: BASE64_URL_SAFE_NO_PAD.encode(random_bytes) })
    }

    pub fn to_htpasswd_file(&self) -> anyhow::Result<OutputFile> {
        let hash = bcrypt::hash_with_result(&self.password, BCRYPT_COST)?;
        let line = format!("{USERNAME}:{}\n", hash.format_for_version(bcrypt::Version::TwoY));
        Ok(OutputFile { name: "staging.htpasswd", bytes: line.into(), mode: 0o600 })
    }
}

impl fmt::Display for StagingCredentials {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "  user: {USERNAME}\n  password: {}", self.password)
    }
}
