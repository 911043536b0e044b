//! Remembers a session's variables while it sleeps, so that a wake on this daemon need not repeat
//! them.

use std::collections::HashMap;

use agentd_types::SessionRef;
use parking_lot::Mutex;

use crate::session::handle::Variables;

/// How many sessions' variables a daemon remembers. A wake of any other must supply them.
const MAX_SESSIONS: usize = 10_000;

#[derive(Default)]
pub struct SecretCache(Mutex<HashMap<SessionRef, Variables>>);

impl SecretCache {
    /// Adds `supplied` to what is remembered for a session, and returns both together.
    pub fn merge(&self, reference: &SessionRef, supplied: Variables) -> Variables {
        let mut sessions = self.0.lock();
        let mut variables = sessions.remove(reference).unwrap_or_default();
        variables.named.extend(supplied.named);
        variables.ambient.extend(supplied.ambient);
        if sessions.len() < MAX_SESSIONS {
            sessions.insert(reference.clone(), variables.clone());
        }
        variables
    }

    pub fn get(&self, reference: &SessionRef) -> Variables {
        self.0.lock().get(reference).cloned().unwrap_or_default()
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
