//! A checkpoint of a busy session shows its files at one moment, and misses no write.

use agentd_tests::{Signal, SleepCommand, World, eventually};
use nix::sys::signal::kill;

use super::shell::{self, id_of, round_trip, run};

/// Moves money between accounts for ever, so the total is always 0.
const BANK: &str = "
import random, sqlite3
db = sqlite3.connect('bank.db')
db.executescript('''
    pragma journal_mode = wal; pragma synchronous = off; pragma wal_autocheckpoint = 50;
    create table account(id integer primary key, balance, padding);
    create index by_padding on account(padding)''')
db.executemany('insert into account values (?, 0, randomblob(500))', zip(range(1000)))
db.commit()
print('open', flush=True)
while True:
    for amount in 1, -1:
        db.execute('update account set balance = balance + ?, padding = randomblob(500) '
                   'where id = ?', (amount, random.randrange(1000)))
    db.commit()
";

const AUDIT: &str = "
import sqlite3
db = sqlite3.connect('bank.db')
print(*db.execute('pragma integrity_check').fetchone(),
      *db.execute('select count(*), sum(balance) from account').fetchone())
";

/// Writes each line of its input through one memory map, and closes the map after the line `last`.
const MAPPER: &str = "
import mmap, sys
with open('mapped', 'r+b') as file:
    memory = mmap.mmap(file.fileno(), 0)
for line in sys.stdin.buffer:
    memory[:4] = line[:4]
    if line == b'last\\n':
        memory.close()
    print('wrote', line.decode(), end='', flush=True)
";

#[test]
fn a_database_that_is_being_written_restores_intact() {
    let world = World::new();
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc -- python3 -c").arg(BANK).detach();
    session.attach().until_stdout("open\n");
    let ids = [(); 4].map(|()| id_of(&session.call("checkpoint")));
    session.call("hibernate");
    for id in ids {
        let copy = world.directory(&id);
        session.command("fork --checkpoint").arg(&id).arg("-C").arg(&copy).output().succeeds();
        world.program("python3").arg("-c").arg(AUDIT).dir(copy).output().prints("ok 1000 0\n");
    }
}

#[test]
fn an_edit_that_keeps_the_size_and_the_time_is_in_the_next_checkpoint() {
    let world = World::new();
    let daemon = world.daemon();
    let session = shell::start(&daemon, "");
    let write = |word| run(&session, &format!("printf {word} 1<> file; touch -d 2020-01-01 file"));
    write("one");
    session.call("checkpoint");
    // The second edit is to a file that a restore wrote.
    for word in ["two", "six"] {
        write(word);
        round_trip(&world, &session);
        assert_eq!(world.read("file"), word);
    }
}

/// Only the first write through a map changes the file's times.
fn assert_mapped_write_is_saved(word: &str) {
    let world = World::new();
    world.write("mapped", "....");
    let daemon = world.daemon();
    let session = daemon.agentd("run --mode rpc -- python3 -c").arg(MAPPER).detach();
    let output = session.attach();
    session.send("once");
    output.until_stdout("wrote once\n");
    // A file that changed just before a scan is read again anyway, which would hide a miss.
    eventually("the write is old", || world.shell("find mapped -newerct '3 sec ago'").is_empty());
    session.call("checkpoint");

    session.send(word);
    output.until_stdout(format!("wrote {word}\n"));
    round_trip(&world, &session);
    assert_eq!(world.read("mapped"), word);
}

#[test]
fn a_write_through_a_memory_map_is_in_the_next_checkpoint() {
    assert_mapped_write_is_saved("more");
}

#[test]
fn a_write_through_a_memory_map_that_has_since_been_closed_is_in_the_next_checkpoint() {
    assert_mapped_write_is_saved("last");
}

#[test]
fn a_checkpoint_reports_its_freeze_and_thaws_only_what_it_froze() {
    let world = World::new();
    // There are enough files that the time for which the session is frozen does not round to zero.
    world.shell("mkdir many; cd many; seq 2000 | xargs touch");
    let daemon = world.daemon();
    let session = shell::start(&daemon, "");
    let running = SleepCommand::unique();
    let stopped = SleepCommand::unique();
    session.send(&format!("{running} & {stopped} &"));
    running.until_running();
    stopped.until_running();
    // This waits for the message's own checkpoint, which would resume the stopped process when it
    // ends.
    session.call("checkpoint");
    kill(stopped.pid().unwrap(), Signal::SIGSTOP).unwrap();
    eventually("the process stops", || stopped.is_stopped());

    let checkpoint = session.call("checkpoint");
    let [frozen, all] = ["frozenMs", "durationMs"].map(|name| checkpoint[name].as_f64().unwrap());
    assert!(0.0 < frozen && frozen <= all, "{checkpoint}");
    assert!(running.is_running() && !running.is_stopped());
    assert!(stopped.is_stopped());
}
