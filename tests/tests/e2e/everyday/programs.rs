//! What is on the `PATH` runs, and the files that programs rely on stay readable.

use agentd_tests::World;

use super::{assert_hidden, assert_same_everywhere};

fn search_path(world: &World, directories: &[&str]) -> String {
    let directories =
        directories.iter().map(|name| format!("{}:", world.home.join(name).display()));
    format!("{}/usr/bin:/bin", String::from_iter(directories))
}

#[test]
fn programs_in_the_home_run_with_their_installations_and_expose_nothing_beside_them() {
    let world = World::new();
    world.shell(
        r#"cd; mkdir -p .local/bin .local/share/tool/bin .local/share/tool/lib scripts brew/bin brew/Cellar/x/1/bin
        script() { printf '#!/bin/sh\n%s\n' "$2" >"$1"; chmod +x "$1"; }
        script .local/bin/own 'echo own'
        script scripts/loose 'echo loose'
        script .local/share/tool/bin/linked "cat $HOME/.local/share/tool/lib/data"
        echo linked >.local/share/tool/lib/data; ln -s ../share/tool/bin/linked .local/bin
        script brew/Cellar/x/1/bin/brewed 'echo brewed'; ln -s ../Cellar/x/1/bin/brewed brew/bin
        mkdir brew/etc; echo SECRET | tee scripts/.env .local/share/keys brew/etc/npmrc >/dev/null"#,
    );
    let path = search_path(&world, &[".local/bin", "scripts", "brew/bin"]);
    let home = world.home.display();
    let script = format!(
        "own; loose; linked; brewed; cat {home}/scripts/.env {home}/.local/share/keys {home}/brew/etc/npmrc"
    );
    let run =
        |shell: agentd_tests::Invocation| shell.env("PATH", &path).arg("-c").arg(&script).output();
    let ran = "own\nloose\nlinked\nbrewed\n";
    run(world.program("/bin/sh")).prints(format!("{ran}SECRET\nSECRET\nSECRET\n"));
    let daemon = world.daemon_with(|serve| serve.env("PATH", &path));
    for launcher in super::launchers(&world, &daemon) {
        run(launcher.words("-- sh")).has_stdout(ran);
    }
}

#[test]
fn a_link_in_the_workspace_cannot_put_the_users_files_on_the_path() {
    let world = World::new();
    world
        .shell("chmod +x ~/.ssh/secret; ln -s \"$PWD/tool\" ../bin/tool; ln -s ~/.ssh/secret tool");
    assert_hidden(&world, &format!("cat {}", world.secret.display()), "the user's secret");
}

#[test]
fn a_package_that_pip_installed_for_the_user_is_found() {
    let world = World::new();
    world.shell(
        r#"packages=$(/usr/bin/python3 -m site --user-site || true); mkdir -p "$packages"
        echo 'print("imported")' >"$packages/own.py""#,
    );
    assert_same_everywhere(&world, "/usr/bin/python3 -c 'import own'", "imported\n");
}

#[test]
fn names_still_resolve_after_the_host_replaces_its_resolver_file() {
    let world = World::new();
    // The test's own `/run` and `/etc` exist only in its mount namespace.
    let script = r#"mount -t tmpfs none /run; mkdir -p /run/systemd/resolve /run/other
        mount -t tmpfs none /etc; ln -s /run/systemd/resolve/stub /etc/resolv.conf
        echo old >/etc/resolv.conf; echo SECRET >/run/other/file; mkfifo ready replaced
        "$@" -- sh -c 'echo >ready; read _ <replaced; cat /etc/resolv.conf /run/other/file' &
        read _ <ready; echo new >/run/systemd/resolve/next; mv /run/systemd/resolve/next /run/systemd/resolve/stub
        echo >replaced; wait; rm ready replaced"#;
    let host = world
        .program("unshare")
        .words("--user --map-root-user --mount sh -ec")
        .arg(script)
        .arg("sh");
    for (policy, expected) in [
        ("--namespaces off", "new\n"),
        ("--namespaces auto", "new\n"),
        ("--no-sandbox", "new\nSECRET\n"),
    ] {
        world.sandbox_exec(policy).under(&host).output().has_stdout(expected);
    }
}

#[test]
fn java_has_temporary_files_and_maven_its_home_and_its_mirror() {
    let world = World::new();
    let program = r#"class T { public static void main(String[] a) throws Exception {
        java.nio.file.Files.delete(java.nio.file.Files.createTempFile("t", "t")); System.out.println("made"); } }"#;
    world.write("T.java", program);
    assert_same_everywhere(&world, "java T.java", "made\n");

    let settings = "<settings><!-- <mirrors></mirrors> --><servers><server><id>own</id><password>SECRET</password></server></servers>
        <mirrors><mirror><id>own</id><mirrorOf>*</mirrorOf><url>file:///own-mirror</url></mirror></mirrors></settings>";
    world.write(world.home.join(".m2/settings.xml"), settings);
    let script =
        "mvn -B a.b:c:1:d | grep -c 'Downloading from own: file:///own-mirror.*pom'; ls ~/.m2";
    for tier in ["--namespaces off", "--namespaces auto"] {
        world.sandbox_exec(tier).sh(script).output().has_stdout("1\nrepository\nsettings.xml\n");
    }
    assert_hidden(&world, "cat ~/.m2/settings.xml", "SECRET");
}

#[test]
fn ssh_reads_the_systems_settings_as_an_ordinary_user() {
    let world = World::new();
    // The settings exist only in the test's mount namespace.
    let script = r#"mount -t tmpfs -o mode=755 none /etc/ssh; mkdir /etc/ssh/ssh_config.d
        echo 'Include /etc/ssh/ssh_config.d/*.conf' >/etc/ssh/ssh_config
        echo 'Port 2222' >/etc/ssh/ssh_config.d/own.conf
        chown -R daemon ..; cp "$1" ../bin; shift
        exec setpriv --reuid daemon --regid daemon --clear-groups sandbox-exec "$@""#;
    let host = world.program("unshare").words("--mount sh -ec").arg(script).arg("sh");
    for policy in ["--no-sandbox", "--namespaces on"] {
        let ssh = world.sandbox_exec(policy).sh("ssh -G example | grep '^port '");
        ssh.under(&host).output().prints("port 2222\n");
    }
}
