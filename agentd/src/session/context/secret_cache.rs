//! Remembers a session's variables while it sleeps, so that a wake on this daemon need not repeat
//! them.

use std::collections::HashMap;

use agentd_types::{Secret, SessionRef};
use parking_lot::Mutex;

use crate::session::handle::Variables;

/// How many sessions' variables a daemon remembers. A wake of any other must supply them.
const MAX_SESSIONS: usize = 10_000;

/// How many outdated values are remembered for one session.
const MAX_OUTDATED: usize = 64;

#[derive(Default)]
pub struct SecretCache(Mutex<HashMap<SessionRef, Remembered>>);

#[derive(Default)]
struct Remembered {
    variables: Variables,
    /// The names and values that [`SecretCache::renew`] has replaced, oldest first.
    outdated: Vec<(String, Secret)>,
}

impl SecretCache {
    /// Adds `supplied` to what is remembered for a session, and returns both together. An outdated value
    /// is left out, because a shell that still exports it sends it with every command.
    pub fn merge(&self, reference: &SessionRef, supplied: Variables) -> Variables {
        self.update(reference, |Remembered { variables, outdated }| {
            variables
                .named
                .extend(supplied.named.into_iter().filter(|named| !outdated.contains(named)));
            variables.ambient.extend(supplied.ambient);
        })
    }

    /// Replaces values for good.
    pub fn renew(&self, reference: &SessionRef, supplied: Variables) {
        self.update(reference, |Remembered { variables, outdated }| {
            for (name, value) in supplied.named {
                outdated.extend(
                    variables
                        .named
                        .insert(name.clone(), value.clone())
                        .map(|old| (name.clone(), old)),
                );
                outdated.retain(|(other, old)| *other != name || *old != value);
            }
            outdated.drain(..outdated.len().saturating_sub(MAX_OUTDATED));
        });
    }

    fn update(&self, reference: &SessionRef, change: impl FnOnce(&mut Remembered)) -> Variables {
        let mut sessions = self.0.lock();
        let mut remembered = sessions.remove(reference).unwrap_or_default();
        change(&mut remembered);
        let variables = remembered.variables.clone();
        if sessions.len() < MAX_SESSIONS {
            sessions.insert(reference.clone(), remembered);
        }
        variables
    }

    pub fn get(&self, reference: &SessionRef) -> Variables {
        self.0
            .lock()
            .get(reference)
            .map(|remembered| remembered.variables.clone())
            .unwrap_or_default()
    }

    pub fn forget(&self, reference: &SessionRef) {
        self.0.lock().remove(reference);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_cache_passes_new_variables_on_and_keeps_the_old() {
        let cache = SecretCache::default();
        let reference = |index: usize| format!("hs1_{index}").parse::<SessionRef>().unwrap();
        let named = [("A".to_owned(), "1".to_owned().into())].into();
        let variables = Variables { named, ..Variables::default() };
        for index in 0..=MAX_SESSIONS {
            assert_eq!(cache.merge(&reference(index), variables.clone()).named["A"].expose(), "1");
        }
        assert!(cache.get(&reference(MAX_SESSIONS)).named.is_empty());
        cache.merge(&reference(0), Variables::default());
        assert_eq!(cache.get(&reference(0)).named["A"].expose(), "1");
    }
}
