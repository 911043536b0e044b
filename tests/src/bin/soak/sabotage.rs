//! Breaks a promise in the real system, from outside, to show that the checker notices.

use std::{fs, thread};

use crate::caller::Caller;
use crate::census::paths;
use crate::rig::Rig;
use crate::store::Condition;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Sabotage {
    /// The store lets a record be written twice, so that both daemons claim the first session
    TwoWriters,
    /// The store loses a pack of the last session
    LostPack,
    /// An agent's work is done once more, outside any session, and leaves its process behind
    LeakedProcess,
}

impl Sabotage {
    /// Acts while all sessions sleep.
    pub fn commit(self, rig: &Rig) {
        match self {
            Self::TwoWriters => {
                rig.insist("two writers", || wake_on_both(rig));
            }
            Self::LostPack => lose_pack(rig),
            Self::LeakedProcess => {
                let scratch = rig.world.directory("unsupervised");
                let turn = rig.world.program("soak-turn").words("outside 0 1").dir(&scratch);
                turn.env("HOME", &scratch).env("TMPDIR", &scratch).output().succeeds();
                rig.world.write(&rig.world.canary, agentd_tests::World::CANARY);
            }
        }
    }
}

fn wake_on_both(rig: &Rig) -> Option<()> {
    let callers = [0, 1].map(|side| Caller::new(rig, &rig.sessions[0], side));
    let set = |condition| rig.sandboxes.iter().for_each(|sandbox| sandbox.link.set(condition));
    set(Condition::Overwriting);
    let woke = thread::scope(|scope| {
        let wakes = callers.each_ref().map(|caller| scope.spawn(|| caller.call("restore").is_ok()));
        wakes.map(|wake| wake.join().expect("the call returns"))
    });
    set(Condition::Sound);
    callers.iter().for_each(|caller| drop(caller.call("hibernate")));
    (woke == [true, true]).then_some(())
}

fn lose_pack(rig: &Rig) {
    let session = rig.sessions.last().expect("there is a session");
    let data = rig.world.minio().bucket_directory().join("sessions").join(&session.reference);
    let pack = paths(&data).into_iter().find(|path| path.ends_with(".pack"));
    fs::remove_dir_all(data.join(pack.expect("the session has a pack"))).expect("delete a pack");
}
