//! A tool that takes too much memory is killed, and its agent is told why.

use agentd_tests::World;

use crate::fixture::{assert_contains, model_has_seen, start, streamed};
use crate::support_table::supports;

for_each_agent!(the_largest_tool_is_killed_at_max_memory);

fn the_largest_tool_is_killed_at_max_memory(world: &World) {
    let daemon = world.daemon();
    let session = start(world, &daemon, "--max-memory 1500m");
    // `tail` keeps a line in memory until it ends.
    session.ask("run: head -c 100M /dev/zero | tail | wc -c > small; head -c 3G /dev/zero | tail | wc -c > large");
    assert_eq!([world.read("small"), world.read("large")], ["104857600\n", "0\n"]);
    assert_contains(&streamed(&session, "notice"), "the process `tail` was killed");
    if !supports(world, "Steer a running turn") {
        session.ask("hello");
    }
    assert!(model_has_seen(world, "over its --max-memory of 1500 MiB"));
    assert_eq!(session.history_of("exited").len(), 0);
}
