//! Caches identification results, because most requests repeat a recent User-Agent.

use std::hash::{BuildHasher, RandomState};

use foldhash::{HashMap, HashMapExt};

use super::{
    agent::{Agent, Classification, NameSpan, NameSpans, ProductNames, Subtype},
    catalogue::Catalogue,
    entry::CatalogueEntry,
    kind::{Kind, Purpose},
};
use crate::support::prefix_filter::PrefixFilter;

/// The cache is cleared at this size, which fits a hash table of 4,096 buckets.
const MAX_ENTRIES: usize = 3500;

/// A cache for [`Catalogue::identify_agent`]. It allocates only on construction.
pub struct UserAgentCache {
    /// SipHash with a random key, so that a client cannot craft a collision with another
    /// User-Agent.
    hasher: RandomState,
    agents: HashMap<u64, CachedAgent>,
}

/// An [`Agent`] with indices in place of references.
#[derive(Clone, Copy)]
struct CachedAgent {
    kind: Kind,
    purpose: Purpose,
    classification: CachedClassification,
    phrase_filter: PrefixFilter,
}

#[derive(Clone, Copy)]
enum CachedClassification {
    Browser,
    Catalogued {
        entry_index: u16,
        is_verifiable: bool,
        extended_token: Option<NameSpan>,
    },
    Uncatalogued {
        name: Option<NameSpan>,
        library: Option<u16>,
        products: NameSpans,
        subtype: Subtype,
    },
}

impl Default for UserAgentCache {
    fn default() -> Self {
        Self { hasher: RandomState::new(), agents: HashMap::with_capacity(MAX_ENTRIES) }
    }
}

impl UserAgentCache {
    /// Identifies the client that sent `user_agent`, using the cached result if there is one.
    pub fn identify_agent<'a>(
        &mut self,
        catalogue: &'a Catalogue,
        user_agent: &'a [u8],
    ) -> Agent<'a> {
        let key = self.hasher.hash_one((catalogue.id, user_agent));
        if let Some(agent) =
            self.agents.get(&key).and_then(|cached| cached.to_agent(catalogue, user_agent))
        {
            return agent;
        }
        let agent = catalogue.identify_agent(user_agent);
        if let Some(cached) = CachedAgent::from_agent(agent, catalogue) {
            if self.agents.len() == MAX_ENTRIES {
                self.agents.clear();
            }
            self.agents.insert(key, cached);
        }
        agent
    }
}

impl CachedAgent {
    /// Returns `None` if an index, offset or product count of `agent` exceeds the compact
    /// representation.
    fn from_agent(agent: Agent, catalogue: &Catalogue) -> Option<Self> {
        let find_index =
            |entry: &CatalogueEntry| u16::try_from(catalogue.entries().find_index(entry)?).ok();
        let classification = match agent.classification {
            Classification::Browser => CachedClassification::Browser,
            Classification::Catalogued {
                user_agent, entry, is_verifiable, extended_token, ..
            } => CachedClassification::Catalogued {
                entry_index: find_index(entry)?,
                is_verifiable,
                extended_token: convert_optional(extended_token, |token| {
                    NameSpan::from_substring(token, user_agent)
                })?,
            },
            Classification::Uncatalogued { user_agent, name, library, subtype, .. } => {
                let locate_name = |name| NameSpan::from_substring(name, user_agent);
                let mut products = NameSpans::default();
                for (index, product) in
                    ProductNames::from_user_agent(catalogue, user_agent).enumerate()
                {
                    *products.get_mut(index)? = Some(locate_name(product)?);
                }
                CachedClassification::Uncatalogued {
                    name: convert_optional(name, locate_name)?,
                    library: convert_optional(library, find_index)?,
                    products,
                    subtype,
                }
            }
        };
        let phrase_filter = agent.iter_phrase_starts().collect();
        Some(Self { kind: agent.kind, purpose: agent.purpose, classification, phrase_filter })
    }

    fn to_agent<'a>(self, catalogue: &'a Catalogue, user_agent: &'a [u8]) -> Option<Agent<'a>> {
        let get_entry = |index: u16| catalogue.entries().get(usize::from(index));
        let classification = match self.classification {
            CachedClassification::Browser => Classification::Browser,
            CachedClassification::Catalogued { entry_index, is_verifiable, extended_token } => {
                Classification::Catalogued {
                    catalogue,
                    user_agent,
                    entry: get_entry(entry_index)?,
                    is_verifiable,
                    extended_token: convert_optional(extended_token, |token| {
                        token.resolve_text(user_agent)
                    })?,
                }
            }
            CachedClassification::Uncatalogued { name, library, products, subtype } => {
                Classification::Uncatalogued {
                    catalogue,
                    user_agent,
                    name: convert_optional(name, |name| name.resolve_text(user_agent))?,
                    library: convert_optional(library, get_entry)?,
                    products: Some(products),
                    subtype,
                }
            }
        };
        let Self { kind, purpose, phrase_filter, .. } = self;
        Some(Agent { kind, purpose, classification, phrase_filter })
    }
}

/// Applies `convert` to `value` if it is present. Returns `None` only if the conversion fails.
fn convert_optional<T, U>(
    value: Option<T>,
    convert: impl FnOnce(T) -> Option<U>,
) -> Option<Option<U>> {
    value.map_or(Some(None), |value| convert(value).map(Some))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::domain::crawler::{CrawlerDeclaration, fuzz::describe_agent};

    #[test]
    fn caches_each_catalogue_separately() {
        let kiosk: CrawlerDeclaration =
            serde_yaml::from_str("{ name: KioskBot, kind: browser }").unwrap();
        let (builtin, extended) =
            (Catalogue::builtin(), Catalogue::with_declarations(&[kiosk]).unwrap());
        let mut cache = UserAgentCache::default();
        for _ in 0..2 {
            assert_eq!(cache.identify_agent(builtin, b"KioskBot/1").kind(), Kind::Crawler);
            assert_eq!(cache.identify_agent(&extended, b"KioskBot/1").kind(), Kind::Browser);
        }
    }

    #[test]
    fn capacity_stays_constant_with_unique_user_agents() {
        let mut cache = UserAgentCache::default();
        let initial_capacity = cache.agents.capacity();
        for name in (0..3 * MAX_ENTRIES).map(|index| format!("Acme{index}Bot")) {
            assert_eq!(
                cache.identify_agent(Catalogue::builtin(), name.as_bytes()).name(),
                Some(&*name)
            );
        }
        assert_eq!(cache.agents.capacity(), initial_capacity);
    }

    proptest! {
        #![proptest_config(crate::test_support::create_seeded_config(2000))]

        #[test]
        fn cached_result_equals_uncached_result(
            user_agent in "((Mozilla/5\\.0|Firefox/9|like|\\(compatible;|Googlebot|curl/8|Scrapy/2|\
                Claude-User|GPTBot-X|PhantomJS|[A-Z][a-z]{0,3}(Bot)?(/1)?|\\+http://a\\.com|é|-{200}|\\)) ?){0,9}",
        ) {
            let (catalogue, user_agent) = (Catalogue::builtin(), user_agent.as_bytes());
            let mut cache = UserAgentCache::default();
            let expected = describe_agent(catalogue.identify_agent(user_agent));
            for _ in 0..2 {
                let actual = describe_agent(cache.identify_agent(catalogue, user_agent));
                prop_assert_eq!(&actual, &expected);
            }
        }
    }
}
