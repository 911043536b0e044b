//! The values of a session's variables, which exist only in memory.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::{Mutex, MutexGuard, PoisonError},
};

use agentd_types::SessionRef;

/// How many sleeping sessions' variables a daemon remembers. Past it, a wake must supply them.
const MAX_REMEMBERED: usize = 10_000;

/// What a caller supplies for the agent's environment.
#[derive(Clone, Default)]
pub struct Variables {
    /// Asked for by name. A wake fails without them.
    pub named: BTreeMap<String, String>,
    /// The caller's `PATH` and provider variables, used where the profile passes them on.
    pub ambient: BTreeMap<String, String>,
}

impl fmt::Debug for Variables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.named.keys().chain(self.ambient.keys())).finish()
    }
}

/// Keeps variables while their session sleeps, so that a wake on this daemon need not repeat them.
#[derive(Default)]
pub struct Vault(Mutex<HashMap<SessionRef, Variables>>);

impl Vault {
    /// Adds to what is held for a session, and returns the whole.
    pub fn merge(&self, reference: &SessionRef, supplied: Variables) -> Variables {
        let mut held = self.lock();
        let mut variables = held.remove(reference).unwrap_or_default();
        variables.named.extend(supplied.named);
        variables.ambient.extend(supplied.ambient);
        if held.len() < MAX_REMEMBERED {
            held.insert(reference.clone(), variables.clone());
        }
        variables
    }

    pub fn held(&self, reference: &SessionRef) -> Variables {
        self.lock().get(reference).cloned().unwrap_or_default()
    }

    pub fn forget(&self, reference: &SessionRef) {
        self.lock().remove(reference);
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<SessionRef, Variables>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_vault_passes_new_variables_on_and_keeps_the_old() {
        let vault = Vault::default();
        let reference = |index: usize| format!("hs1_{index}").parse::<SessionRef>().unwrap();
        let one = Variables { named: [("A".into(), "1".into())].into(), ..Variables::default() };
        for index in 0..=MAX_REMEMBERED {
            assert_eq!(vault.merge(&reference(index), one.clone()).named, one.named);
        }
        assert!(vault.held(&reference(MAX_REMEMBERED)).named.is_empty());
        vault.merge(&reference(0), Variables::default());
        assert_eq!(vault.held(&reference(0)).named, one.named);
    }
}
