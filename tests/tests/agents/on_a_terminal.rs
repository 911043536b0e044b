//! What a person sees on a terminal.

use agentd_tests::{Tmux, World};

use crate::fixture::run;
use crate::support_table::checks;

for_each_agent!(the_agents_own_screen_has_the_users_settings);

fn the_agents_own_screen_has_the_users_settings(world: &World) {
    checks(world, &["Its own screen"]);
    let daemon = world.daemon();
    let terminal = Tmux::start(run(world, &daemon, "--tty"), 100, 40);
    std::thread::sleep(std::time::Duration::from_secs(14));
    terminal.type_text("hello");
    std::thread::sleep(std::time::Duration::from_secs(1));
    panic!("{}", terminal.screen());
}
