//! Selects a route by the longest path prefix.

use std::collections::BTreeSet;

use foldhash::HashMap;
use percent_encoding::percent_decode;

use super::path::is_under_path;
use crate::domain::robots::Target;

/// Servers disagree on which resource the path names, so it has no safe route.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the path of a routed request contains a dot segment")]
pub struct AmbiguousPathError;

/// Identifies a route in the [`RouteTable`] that returned it.
#[derive(Clone, Copy, Debug)]
pub struct RouteIndex(usize);

/// Normalized path prefixes with their values.
pub struct RouteTable<T> {
    values: Vec<T>,
    indexes: HashMap<Vec<u8>, RouteIndex>,
    /// The distinct lengths of the prefixes. A lookup hashes at most one prefix of each length.
    prefix_lengths: BTreeSet<usize>,
}

impl<T> FromIterator<(Vec<u8>, T)> for RouteTable<T> {
    fn from_iter<I: IntoIterator<Item = (Vec<u8>, T)>>(routes: I) -> Self {
        let (mut values, mut indexes, mut prefix_lengths) =
            (Vec::new(), HashMap::default(), BTreeSet::new());
        for (prefix, value) in routes {
            prefix_lengths.insert(prefix.len());
            indexes.entry(prefix).or_insert(RouteIndex(values.len()));
            values.push(value);
        }
        Self { values, indexes, prefix_lengths }
    }
}

impl<T> RouteTable<T> {
    /// Routes by the forms of `target` that robots.txt is matched against. The upstream receives
    /// the raw path, so a dot segment could otherwise take a request outside its route's prefix.
    pub fn find_route(&self, target: &Target) -> Result<Option<RouteIndex>, AmbiguousPathError> {
        if self.values.is_empty() {
            return Ok(None);
        }
        let route = self.find_longest_prefix(target.resolved_path());
        if (route.is_some() || self.find_longest_prefix(target.path()).is_some())
            && has_dot_segment(target.as_raw())
        {
            return Err(AmbiguousPathError);
        }
        Ok(route)
    }

    fn find_longest_prefix(&self, path: &[u8]) -> Option<RouteIndex> {
        let prefixes =
            self.prefix_lengths.range(..=path.len()).rev().map(|&length| &path[..length]);
        prefixes
            .filter(|prefix| is_under_path(path, prefix))
            .find_map(|prefix| self.indexes.get(prefix).copied())
    }

    pub fn get_value(&self, index: RouteIndex) -> &T {
        &self.values[index.0]
    }

    pub fn iter_values(&self) -> impl Iterator<Item = &T> {
        self.values.iter()
    }
}

/// Whether any common server finds `.` or `..` in the path of `target`. Servers variously decode
/// twice, split at `\`, drop `;parameters`, and read past a `#`.
fn has_dot_segment(target: &[u8]) -> bool {
    let path = target.split(|&byte| byte == b'?').next().unwrap_or_default();
    let decoded_once: Vec<_> = percent_decode(path).collect();
    let decoded: Vec<_> =
        percent_decode(&decoded_once).filter(|byte| !byte.is_ascii_control()).collect();
    decoded
        .split(|byte| b"/\\".contains(byte))
        .filter_map(|segment| segment.split(|byte| b";#?".contains(byte)).next())
        .any(|name| matches!(name, b"." | b".."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selects_the_longest_prefix_and_rejects_dot_segments_near_a_route() {
        let table: RouteTable<_> =
            ["/api/", "/api/v2", "/ws"].into_iter().map(|prefix| (prefix.into(), prefix)).collect();
        let find_route = |target: &str| {
            let result = table.find_route(&Target::new(target.as_bytes()));
            result.map(|route| route.map(|index| *table.get_value(index)))
        };
        for (target, expected) in [
            ("/api/a", Some("/api/")),
            ("/api/v2/a?b=/../", Some("/api/v2")),
            ("/api/v22", Some("/api/")),
            ("/api/group%2Fproject/..a/.well-known", Some("/api/")),
            ("/%61pi/a", Some("/api/")),
            ("//api//v2", Some("/api/v2")),
            ("/ws?a", Some("/ws")),
            ("/api", None),
            ("/wsx", None),
            ("/a/../b", None),
        ] {
            assert_eq!(find_route(target), Ok(expected), "{target}");
        }
        for target in [
            "/api/../private",
            "/private/../api/a",
            "/api/%2e%2e/private",
            "/api/..%2fprivate",
            "/api/%252e%252e/private",
            "/api/..;a/private",
            "/api/..%5cprivate",
            "/api/.%09./private",
            "/api/a#/../../private",
            "/api/./v2",
        ] {
            assert_eq!(find_route(target), Err(AmbiguousPathError), "{target}");
        }
    }
}
