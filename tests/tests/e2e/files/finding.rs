//! List, stat, read, glob and grep give the same answers live and from a checkpoint.

use serde_json::json;

use super::Fixture;

#[test]
fn a_workspace_reads_the_same_awake_and_asleep() {
    let fixture = Fixture::new();
    fixture.world.shell(
        r"mkdir -p src/deep target; printf 'target/\n*.log\n' > .gitignore
        printf 'one\nfn Needle()\nthree\n' > src/a.rs; chmod 750 src/a.rs
        echo needle > src/deep/b.rs; echo '!kept.log' > src/.gitignore
        for f in target/c.rs src/kept.log src/lost.log; do echo needle > $f; done
        printf 'needle\0' > binary; ln -s $PWD/src link; mkfifo pipe
        printf '\033[2Jneedle\n' > $(printf 'odd\033\377')
        printf start > sparse; truncate -s 1M sparse; printf end >> sparse
        seq 200000 > long; { head -c 9000 /dev/zero | tr '\0' x; echo haystack; } > wide",
    );
    let long = fixture.world.read("long");
    let check = |checkpoint: serde_json::Value| {
        fixture
            .fs("ls src")
            .prints("src/.gitignore\nsrc/a.rs\nsrc/deep/\nsrc/kept.log\nsrc/lost.log\n");
        fixture
            .fs("ls link --depth 2 --skip-ignored")
            .prints("src/.gitignore\nsrc/a.rs\nsrc/deep/\nsrc/deep/b.rs\nsrc/kept.log\n");
        let page = fixture.fs("ls src --limit 2 --json").json();
        assert_eq!((&page["truncated"], &page["checkpoint"]), (&json!(true), &checkpoint));
        assert_eq!(page["entries"].as_array().unwrap().len(), 2);

        let file = fixture.command("stat --json").arg(fixture.world.workspace.join("link/a.rs"));
        let file = file.output().json();
        let described = json!([file["path"], file["kind"], file["size"], file["mode"]]);
        assert_eq!(described, json!(["src/a.rs", "file", 22, "0750"]));
        assert_eq!(fixture.fs("stat link --json").json()["kind"], "symlink");
        assert_eq!(fixture.fs("stat link -L --json").json()["kind"], "directory");

        fixture.fs("cat long").prints(&long);
        fixture.fs("cat long --offset 300001 --length 600000").prints(&long[300_001..900_001]);
        fixture.fs("cat long --offset 18446744073709551615").prints("");
        fixture.fs("cat sparse --offset 1048574").prints("\0\0end");
        fixture.refuses("cat absent", "FILE_NOT_FOUND");
        for words in ["cat pipe", "cat src", "grep x pipe", "cat long/below"] {
            fixture.refuses(words, "FILE_FAILED");
        }

        fixture.fs("glob **/*.rs").prints("src/a.rs\nsrc/deep/b.rs\n");
        fixture.fs("glob */*.rs --include-ignored").prints("src/a.rs\ntarget/c.rs\n");
        assert_eq!(fixture.fs("glob odd* --json").json()["entries"][0]["pathBase64"], "b2RkG/8=");
        fixture.fs("grep ne+dle").prints(
            "odd\\u{1b}\\xff:1:\\u{1b}[2Jneedle\nsrc/deep/b.rs:1:needle\nsrc/kept.log:1:needle\n",
        );
        fixture
            .fs("grep -iF needle( -C 1 -g *.rs")
            .prints("src/a.rs-1-one\nsrc/a.rs:2:fn Needle()\nsrc/a.rs-3-three\n");
        fixture.fs("grep ^7 long --limit 2").prints("long:7:7\nlong:70:70\n").mentions("--limit");
        let wide = &fixture.fs("grep haystack --json").json()["lines"][0];
        assert!(wide["partial"] == true && wide["text"].as_str().unwrap().ends_with("xhaystack"));
        for words in ["grep (", "glob [", "glob ../*"] {
            fixture.refuses(words, "INVALID_ARGUMENT");
        }
        fixture.fs("ls -l --depth 3").succeeds().text()
    };
    let awake = check(json!(null));

    let checkpoint = fixture.session.call("hibernate --force")["id"].clone();
    fixture.world.delete_workspace();
    assert_eq!(check(checkpoint), awake);
    assert_eq!(fixture.session.state(), "hibernated");
}
