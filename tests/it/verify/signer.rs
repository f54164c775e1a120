//! Signs requests as a Web Bot Auth agent. The verifier's unit tests also compile this file.

#![allow(dead_code, reason = "each of the two test binaries uses only part of this file")]

use aws_lc_rs::{
    digest::{SHA256, digest},
    signature::{Ed25519KeyPair, KeyPair},
};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};

/// The parameters, except `keyid`, of a signature that is valid from 2001 to 2096.
pub const VALID_PARAMETERS: &str = r#"created=1000000000;expires=4000000000;tag="web-bot-auth""#;

pub struct TestSigner(Ed25519KeyPair);

impl TestSigner {
    pub fn from_seed(seed: u8) -> Self {
        Self(Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).expect("any seed is valid"))
    }

    /// Returns the public key in the canonical form of RFC 7638.
    pub fn to_jwk(&self) -> String {
        let encoded_key = BASE64_URL_SAFE_NO_PAD.encode(self.0.public_key());
        format!(r#"{{"crv":"Ed25519","kty":"OKP","x":"{encoded_key}"}}"#)
    }

    pub fn to_key_set(&self) -> String {
        format!(r#"{{"keys": [{}]}}"#, self.to_jwk())
    }

    pub fn compute_key_id(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, self.to_jwk().as_bytes()))
    }

    /// Returns `Signature-Input` and `Signature` for `components`, which are `(identifier, value)`.
    pub fn sign_components(
        &self,
        label: &str,
        components: &[(&str, &str)],
        parameters: &str,
    ) -> Vec<(&'static str, String)> {
        let identifiers: Vec<_> = components.iter().map(|(identifier, _)| *identifier).collect();
        let key_id = self.compute_key_id();
        let input = format!("({});keyid=\"{key_id}\";{parameters}", identifiers.join(" "));
        let mut base = String::new();
        for (identifier, value) in components {
            base += &format!("{identifier}: {value}\n");
        }
        base += &format!("\"@signature-params\": {input}");
        let signature = BASE64_STANDARD.encode(self.0.sign(base.as_bytes()));
        vec![
            ("Signature-Input", format!("{label}={input}")),
            ("Signature", format!("{label}=:{signature}:")),
        ]
    }

    /// Returns all three headers for `authority`, with `agent_url` as a bare string.
    pub fn sign_authority(
        &self,
        agent_url: &str,
        authority: &str,
        parameters: &str,
    ) -> Vec<(&'static str, String)> {
        let agent = format!("\"{agent_url}\"");
        let components = [("\"@authority\"", authority), ("\"signature-agent\"", &agent)];
        let mut headers = self.sign_components("sig1", &components, parameters);
        headers.push(("Signature-Agent", agent));
        headers
    }
}
