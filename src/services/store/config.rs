//! The `store` config key.

use std::{
    borrow::Cow,
    path::{Path, PathBuf},
};

use redis::{Client, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, io::tcp::TcpSettings};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de::Error as _};

use super::{client::StoreClient, error::StoreError, keys::KeyBuilder};
use crate::{
    services::tls::{CaBundle, install_crypto_provider},
    support::value::{Secret, StringOrMap},
};

/// The store's address and credentials, from a URL or a map with `url`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoreConfig(StoreOptions);

/// A Redis or Valkey server, through which replicas share rate limits, strikes and bans.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct StoreOptions {
    /// `redis://[user:password@]host[:port][/database]`, `rediss://` for TLS, or `unix:///path`.
    url: Secret,
    /// The user name. Overrides the one in `url`.
    user: Option<String>,
    /// The password. Overrides the one in `url`, and needs no percent-encoding.
    password: Option<Secret>,
    /// A PEM file of the CAs or server certificates to trust for `rediss://`, instead of the
    /// system's CAs.
    ca: Option<PathBuf>,
    /// The prefix of every key. Default: `robotgate`. Replicas with different prefixes share no
    /// state.
    prefix: Option<String>,
}

impl StoreConfig {
    fn new(options: StoreOptions) -> Result<Self, StoreError> {
        let config = Self(options);
        let is_tls =
            matches!(config.build_connection_info()?.addr(), ConnectionAddr::TcpTls { .. });
        if config.0.ca.is_some() && !is_tls {
            return Err(StoreError::CaWithoutTls);
        }
        Ok(config)
    }

    fn build_connection_info(&self) -> Result<ConnectionInfo, StoreError> {
        let StoreOptions { url, user, password, .. } = &self.0;
        // With a `?` or `#` in the password, the preceding text would be parsed as the host, which
        // is logged.
        let url = Some(url.expose()).filter(|url| !url.contains(['?', '#']));
        let connection_info =
            url.and_then(|url| url.into_connection_info().ok()).ok_or(StoreError::InvalidUrl)?;
        let mut redis_settings = connection_info.redis_settings().clone().set_skip_set_lib_name();
        if let Some(user) = user {
            redis_settings = redis_settings.set_username(user);
        }
        if let Some(password) = password {
            redis_settings = redis_settings.set_password(password.expose());
        }
        let tcp = TcpSettings::default().set_nodelay(true);
        Ok(connection_info.set_redis_settings(redis_settings).set_tcp_settings(tcp))
    }

    pub(super) fn create_client(&self, base_directory: &Path) -> Result<StoreClient, StoreError> {
        // The redis crate uses the process-wide provider, which an embedder may have installed.
        install_crypto_provider();
        let ca_path = self.0.ca.as_ref().map(|path| base_directory.join(path));
        let ca = ca_path.as_deref().map(CaBundle::from_file).transpose()?;
        StoreClient::new(Client::open(self.build_connection_info()?)?, ca.as_ref())
    }

    pub(super) fn create_key_builder(&self) -> KeyBuilder {
        KeyBuilder::new(self.0.prefix.as_deref().unwrap_or("robotgate"))
    }
}

impl<'de> Deserialize<'de> for StoreConfig {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let options = match StringOrMap::<String, StoreOptions>::deserialize(input)? {
            StringOrMap::String(url) => {
                let url = url.parse().map_err(|_| D::Error::custom(StoreError::EmptyUrl))?;
                StoreOptions { url, user: None, password: None, ca: None, prefix: None }
            }
            StringOrMap::Map(options) => options,
        };
        Self::new(options).map_err(D::Error::custom)
    }
}

impl JsonSchema for StoreConfig {
    fn schema_name() -> Cow<'static, str> {
        "Store".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [{ "type": "string" }, generator.subschema_for::<StoreOptions>()] })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_config(yaml: &str) -> serde_yaml::Result<StoreConfig> {
        serde_yaml::from_str(yaml)
    }

    #[test]
    fn reads_password_from_url_or_key_and_redacts_it() {
        for yaml in [
            "redis://:hunter2@db",
            "valkeys://gate:hunter%32@db:6380/3",
            "{ url: 'redis://:old@db', password: hunter2 }",
            "{ url: 'unix:///run/redis.sock', user: gate, password: hunter2 }",
        ] {
            let config = parse_config(yaml).unwrap();
            assert_eq!(
                config.build_connection_info().unwrap().redis_settings().password(),
                Some("hunter2")
            );
            assert!(!format!("{config:?}").contains("hunter"), "{yaml}");
        }
    }

    #[test]
    fn rejects_invalid_config_without_leaking_password() {
        for (yaml, expected) in [
            ("http://:hunter2@db", "use redis://"),
            ("redis://:hunter2@db/first", "use redis://"),
            ("redis://:hunter2/x@db", "use redis://"),
            ("redis://hunter:2#x@db", "use redis://"),
            ("['redis://:hunter2@db']", "a string or a map"),
            ("{ url: 'redis://:hunter2@db', ca: ca.pem }", "rediss://"),
            ("{ url: 'redis://db', pasword: hunter2 }", "unknown field `pasword`"),
        ] {
            let error = parse_config(yaml).unwrap_err().to_string();
            assert!(error.contains(expected) && !error.contains("hunter"), "{yaml}: {error}");
        }
    }

    #[test]
    fn names_missing_or_empty_ca_file_in_error() {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("empty.pem"), "").unwrap();
        for name in ["missing.pem", "empty.pem"] {
            let config = parse_config(&format!("{{ url: 'rediss://db', ca: {name} }}")).unwrap();
            assert!(config.create_client(directory.path()).unwrap_err().to_string().contains(name));
        }
    }
}
