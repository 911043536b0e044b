//! A foreground `run` keeps working when its container exits or is replaced.

use agentd_tests::Engine;

use super::user::User;

on_both_engines!(
    a_one_shot_run_gets_its_output_and_status_and_leaves_its_work_in_the_store,
    a_foreground_run_goes_on_across_a_sleep,
);

fn a_one_shot_run_gets_its_output_and_status_and_leaves_its_work_in_the_store(engine: Engine) {
    let user = User::new(engine);
    user.world
        .shell("mkdir src; echo 'echo tool' > src/tool; chmod 700 src/tool; ln -s tool src/link");
    let script = "pwd; ./link; seq 200000; cat > ../result; exit 7";
    let run = user.run("-p --cwd").arg(user.world.workspace.join("src")).sh(script);
    let output = run.output_from(b"from stdin\n");
    let numbers: String = (1..=200_000).map(|number| format!("{number}\n")).collect();
    output.exits(7).has_stdout(format!("/workspace/repo/src\ntool\n{numbers}"));
    let reference = output.reference();
    user.until_no_container(&reference);
    assert!(!user.world.workspace.join("result").exists());
    user.world.agentd("fs get").arg(&reference).words("result result").output().succeeds();
    assert_eq!(user.world.read("result"), "from stdin\n");

    let clone = user.run("-p --repository").arg(&user.world.workspace).sh("pwd; ls");
    clone.output().prints("/workspace/repo\nREADME.md\n");
}

fn a_foreground_run_goes_on_across_a_sleep(engine: Engine) {
    let user = User::new(engine);
    let run = user.run("--mode rpc --idle-timeout 1s --pass-env WORD").env("WORD", "said");
    let mut run = run.sh("while read -r line; do echo $WORD $line; done; exit 3").spawn();
    run.write(b"one\n");
    run.until_stdout("said one\n");
    user.until_no_container(&run.reference());
    run.write(b"two\n");
    run.until_stdout("said two\n");
    run.close_stdin();
    run.finish().exits(3).has_stdout("said one\nsaid two\n");
}
