//! The values of a session's variables, which exist only in memory.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::{Mutex, MutexGuard, PoisonError},
};

use super::SessionRef;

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
