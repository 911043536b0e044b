//! Tests that count a store's operations, or make chosen ones fail.

mod backend;
mod commits;
mod fixture;
mod history;
mod layers;
