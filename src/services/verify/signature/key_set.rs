//! The Ed25519 keys of a JSON Web Key Set (RFC 7517, RFC 8037).

use std::{collections::BTreeMap, io, path::Path};

use aws_lc_rs::digest::{SHA256, digest};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    services::download::DownloadError,
    support::{fs::read_file, text::decode_text},
};

pub(super) type PublicKey = [u8; 32];

#[derive(Debug, thiserror::Error)]
pub enum KeySetError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Download(#[from] DownloadError),
    #[error("expected a JSON Web Key Set, such as {{\"keys\": [...]}}: {0}")]
    InvalidJson(#[from] serde_json::Error),
    #[error("no item of `keys` has `kty` OKP, `crv` Ed25519 and a 32-byte base64url `x`")]
    NoSupportedKey,
}

/// Keys by thumbprint (RFC 7638). A key's own `kid` is ignored.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeySet(BTreeMap<String, SigningKey>);

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
struct SigningKey {
    public_key: PublicKey,
    /// The bounds of the validity period, in Unix seconds.
    not_before: Option<i64>,
    expires: Option<i64>,
}

#[derive(Deserialize)]
struct KeySetDocument {
    keys: Vec<Value>,
}

impl KeySet {
    /// Reads a local file. An empty `keys` is valid, and revokes every key.
    pub fn from_file(path: &Path) -> Result<Self, KeySetError> {
        let items = parse_items(&read_file(path)?)?;
        let key_set = Self::from_items(&items);
        match key_set.0.is_empty() && !items.is_empty() {
            true => Err(KeySetError::NoSupportedKey),
            false => Ok(key_set),
        }
    }

    /// Skips malformed keys and other key types.
    pub(super) fn from_json(bytes: &[u8]) -> Result<Self, KeySetError> {
        Ok(Self::from_items(&parse_items(bytes)?))
    }

    fn from_items(items: &[Value]) -> Self {
        let keys = items.iter().filter_map(parse_key);
        Self(keys.map(|key| (compute_thumbprint(&key.public_key), key)).collect())
    }

    /// Returns the key with the thumbprint `key_id`, if it is valid at `now_seconds`.
    pub(super) fn find_key(&self, key_id: &str, now_seconds: i64) -> Option<PublicKey> {
        let key = self.0.get(key_id)?;
        let is_current = key.not_before.is_none_or(|time| time <= now_seconds)
            && key.expires.is_none_or(|time| now_seconds < time);
        is_current.then_some(key.public_key)
    }
}

fn parse_items(bytes: &[u8]) -> Result<Vec<Value>, serde_json::Error> {
    serde_json::from_str(&decode_text(bytes)).map(|document: KeySetDocument| document.keys)
}

fn parse_key(item: &Value) -> Option<SigningKey> {
    if item["kty"] != "OKP" || item["crv"] != "Ed25519" || item["use"] == "enc" {
        return None;
    }
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(item["x"].as_str()?.trim_end_matches('=')).ok()?;
    Some(SigningKey {
        public_key: bytes.try_into().ok()?,
        not_before: parse_key_time(&item["nbf"]),
        expires: parse_key_time(&item["exp"]),
    })
}

/// Returns Unix seconds. A value that would be after the year 5000 is in milliseconds.
fn parse_key_time(value: &Value) -> Option<i64> {
    const MAX_SECONDS: i64 = 100_000_000_000;
    let time = value.as_f64()? as i64;
    Some(if time > MAX_SECONDS { time / 1000 } else { time })
}

fn compute_thumbprint(public_key: &PublicKey) -> String {
    let encoded_key = BASE64_URL_SAFE_NO_PAD.encode(public_key);
    let canonical_json = format!(r#"{{"crv":"Ed25519","kty":"OKP","x":"{encoded_key}"}}"#);
    BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, canonical_json.as_bytes()))
}
