//! The life of one session: made, then woken, given messages and put to sleep over and over.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use agentd_proto::v1::session_service_client::SessionServiceClient;
use agentd_proto::v1::{CreateSessionRequest, Mode, Namespaces, Policy};
use agentd_tests::{SeededRng, grpc};
use serde_json::json;

use crate::audit::restore_new;
use crate::caller::{CALL_LIMIT, Caller, Message};
use crate::rig::{Rig, SECRET_NAME, Session, millis, within};
use crate::sandbox::TOKEN;

/// A session's longest rest is this for each session, so that the load is the same for any number.
const REST_MILLIS: u32 = 400;

struct Life<'a> {
    caller: Caller<'a>,
    rng: SeededRng,
    sent: Vec<Message>,
    restored: BTreeSet<String>,
}

/// Goes on until `is_calm`, and leaves the session asleep. `None` if it had to give up.
pub fn live(rig: &Rig, session: &Session, is_calm: &AtomicBool) -> Option<()> {
    let (caller, rng) = (Caller::new(rig, session, 0), rig.rng("life", session.number));
    let mut life = Life { caller, rng, sent: Vec::new(), restored: BTreeSet::new() };
    thread::sleep(millis(session.number * REST_MILLIS / 4));
    life.create()?;
    while !is_calm.load(Ordering::Relaxed) {
        life.converse()?;
        life.fall_asleep()?;
        restore_new(&mut life.caller, &mut life.restored)?;
        // A start of `pi` costs as much as many of the other kind.
        let longest = rig.options.sessions * REST_MILLIS * if session.is_pi() { 3 } else { 1 };
        within(millis(life.rng.below(longest)), || is_calm.load(Ordering::Relaxed));
    }
    life.finish()
}

/// Destroys the session through both daemons, since one that lost it keeps its files until then.
pub fn destroy(rig: &Rig, session: &Session) {
    for side in [0, 1] {
        let caller = Caller::new(rig, session, side);
        rig.insist("destroy", || caller.call("destroy").ok());
    }
}

impl Life<'_> {
    /// Through the API, because the command line always lends a directory of its own.
    fn create(&mut self) -> Option<()> {
        let Caller { rig, session, .. } = self.caller;
        let secret = session.has_secret().then(|| (SECRET_NAME.to_owned(), rig.secret.clone()));
        let namespaces = [Namespaces::Off, Namespaces::Auto][session.number as usize % 2];
        let request = CreateSessionRequest {
            r#ref: session.reference.clone(),
            mode: Mode::Rpc.into(),
            profile: if session.is_pi() { "pi" } else { "soak" }.into(),
            variables: secret.clone().into_iter().collect(),
            policy: Some(Policy {
                read: vec![rig.world.bin.as_os_str().as_bytes().to_vec().into()],
                namespaces: namespaces.into(),
                ..Policy::default()
            }),
            ..CreateSessionRequest::default()
        };
        self.caller.side = self.rng.below(2) as usize;
        self.caller.insist("create", |caller| {
            grpc::block_on(async {
                let mut client =
                    SessionServiceClient::new(grpc::channel(&caller.sandbox().address()));
                let create = client.create_session(grpc::request(request.clone(), Some(TOKEN)));
                tokio::time::timeout(CALL_LIMIT, create).await.ok()?.ok()
            })
        })?;
        let secret_bytes = secret.map_or(0, |(_, value)| value.len());
        let created = json!({"session": request.r#ref, "agent": request.profile, "secretBytes": secret_bytes});
        rig.history.record("created", created);
        session.exists.store(true, Ordering::Relaxed);
        Some(())
    }

    /// Sends a few messages, each in one of the ways that a client might, and waits for their turns.
    fn converse(&mut self) -> Option<()> {
        self.caller.side = self.rng.below(2) as usize;
        for _ in 0..=self.rng.below(2) {
            // The first is sure to be killed, however short the run.
            let way = if self.sent.is_empty() { 0 } else { self.rng.below(10) };
            let is_quiet = way == 1 || self.sent.is_empty() || self.rng.below(8) == 0;
            let message = Message::new(self.caller.session, is_quiet, &mut self.rng);
            match way {
                0 => drop(self.caller.send(&message, true, millis(self.rng.below(400)))),
                1 => {
                    self.caller.deliver(&message, false)?;
                    drop(self.caller.call("hibernate"));
                    drop(self.caller.call("checkpoint"));
                }
                2 | 3 => self.send_to_both(&message),
                _ => {}
            }
            self.caller.deliver(&message, self.rng.below(2) == 0)?;
            self.sent.push(message);
        }
        self.caller.deliver(self.sent.last()?, true)?;
        let old = &self.sent[self.rng.below(self.sent.len() as u32) as usize];
        if self.rng.below(4) == 0 {
            self.caller.deliver(old, true)?;
        }
        Some(())
    }

    fn send_to_both(&self, message: &Message) {
        let Caller { rig, session, .. } = self.caller;
        thread::scope(|scope| {
            for side in [0, 1] {
                scope.spawn(move || {
                    Caller::new(rig, session, side).send(message, false, CALL_LIMIT)
                });
            }
        });
    }

    /// Asks for it, or waits for the idle timeout. A session that has crashed stays as it is.
    fn fall_asleep(&mut self) -> Option<()> {
        let asks = self.rng.below(3) > 0;
        if !asks {
            thread::sleep(millis(1500));
        }
        self.caller.insist("sleep", |caller| {
            if asks && caller.call("hibernate").is_ok() {
                return Some(());
            }
            let state = caller.call("inspect").ok()?["state"].take();
            (state == "hibernated" || state == "failed").then_some(())
        })
    }

    fn finish(&mut self) -> Option<()> {
        let last = Message::new(self.caller.session, false, &mut self.rng);
        self.caller.deliver(&last, true)?;
        self.caller.insist("the last sleep", |caller| caller.call("hibernate").ok())?;
        restore_new(&mut self.caller, &mut self.restored)
    }
}
