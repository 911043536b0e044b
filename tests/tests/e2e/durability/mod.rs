//! Checkpoints restore exactly, whatever happens to the daemon or the store.

mod crashes;
mod damage;
mod fidelity;
mod freezing;
mod one_writer;
mod outages;
mod retention;
mod shell;
