//! The limits of calls on files and of git.

use std::cell::RefCell;
use std::fs;
use std::os::unix::fs::symlink;

use agentd_client::v1::file_service_client::FileServiceClient;
use agentd_client::v1::{EditFileRequest, GitCloneRequest, GitDiffRequest, WriteFileRequest};
use agentd_tests::grpc::{channel, request};
use tokio_stream::wrappers::ReceiverStream;

use super::rig::Rig;
use super::row::{invalid, of_command, of_status, refused};
use super::{KIB, MIB, text};

#[test]
fn a_path_or_a_pattern_past_its_limit_is_refused() {
    let rig = Rig::new();
    rig.world.write("link-0", "the end of the chain\n");
    for n in 1..=41 {
        symlink(format!("link-{}", n - 1), rig.world.workspace.join(format!("link-{n}"))).unwrap();
    }
    type Argument = fn(usize) -> String;
    let rows: [(_, _, Argument); 8] = [
        (refused("a path", 4096), "stat REF", |n| format!(".{}", "/".repeat(n - 1))),
        (refused("its depth", 128), "mkdir REF -p", |n| "d/".repeat(n + 1)),
        (refused("a walk's depth", 128), "ls REF --depth", |n| n.to_string()),
        (refused("links", 40).with_code("FILE_FAILED"), "cat REF", |n| format!("link-{n}")),
        (refused("a glob", 16 * KIB), "glob REF", text),
        (refused("a pattern", 16 * KIB), "grep REF", text),
        (refused("a search's globs", 16 * KIB), "grep REF x README.md -g", |n| text(n - 1)),
        (refused("context lines", 100), "grep REF x README.md -C", |n| n.to_string()),
    ];
    for (row, words, argument) in rows {
        rig.check_command(row, |n| rig.agentd(&format!("fs {words}")).arg(argument(n)));
        fs::remove_dir_all(rig.world.workspace.join("d")).ok();
    }
    let repeated = |count| rig.agentd(&format!("fs grep REF (x{{1000}}){{{count}}} README.md"));
    invalid("a compiled pattern", 16 * MIB).assert_refusal(of_command(&repeated(1000).output()));
    repeated(10).output().succeeds();

    rig.check_call(refused("the text of an edit", MIB), async |n| {
        rig.world.write("edited", text(MIB));
        let (r#ref, path, old_text) = (rig.reference(), "edited".into(), text(n).into());
        rig.client.edit_file(EditFileRequest { r#ref, path, old_text, ..Default::default() }).await
    });

    let archive = |n: usize| {
        let script = format!(
            "import tarfile\nwith tarfile.open('padded.tar', 'w') as tar:\n \
             member = tarfile.TarInfo('member'); member.pax_headers = {{'comment': 'x' * {n}}}\n \
             tar.addfile(member)"
        );
        rig.world.program("python3").arg("-c").arg(script).output().succeeds();
        of_command(&rig.agentd("fs put REF padded.tar . --tar").output())
    };
    invalid("a member's headers", MIB).assert_refusal(archive(MIB));
    archive(MIB - 2 * KIB).unwrap();
    rig.finish();
}

#[test]
fn a_git_call_past_a_limit_is_refused() {
    let rig = Rig::new();
    let diff = || GitDiffRequest { r#ref: rig.reference(), ..Default::default() };
    rig.check_call(refused("paths", 64 * KIB), async |n| {
        let paths = text(n).into_bytes();
        let paths = paths.chunks(127).map(|path| path[1..].to_vec().into()).collect();
        rig.client.git_diff(GitDiffRequest { paths, ..diff() }).await
    });
    rig.check_call(refused("a revision", 256), async |n| {
        let revision = format!("HEAD~{}", "0".repeat(n - "HEAD~".len()));
        rig.client.git_diff(GitDiffRequest { revision, ..diff() }).await
    });

    type Fill = fn(&mut GitCloneRequest, usize);
    let rows: [(_, Fill); 3] = [
        (refused("a token", 16 * KIB), |it, n| it.token = text(n)),
        (refused("a branch", 256).else_fails("BRANCH_NOT_FOUND"), |it, n| it.branch = text(n)),
        (refused("a URL", 4096).else_fails("REPOSITORY_INACCESSIBLE"), |it, n| {
            it.repository = format!("{}/{}", it.repository, text(n - it.repository.len() - 1));
        }),
    ];
    for (number, (row, fill)) in rows.into_iter().enumerate() {
        rig.check_call(row, async |size| {
            let mut request = GitCloneRequest {
                r#ref: rig.reference(),
                repository: format!("file://{}", rig.world.workspace.display()),
                directory: format!("clone-{number}").into(),
                ..Default::default()
            };
            fill(&mut request, size);
            rig.client.git_clone(request).await
        });
    }
    rig.finish();
}

#[test]
fn a_search_stops_at_its_limits() {
    let rig = Rig::new();
    // Outside every checkpoint, which would only slow the test.
    let session = rig.daemon.agentd("run --mode rpc --no-session -- cat").detach();
    let found = |words: &str| {
        let words = words.replace("REF", &session.reference);
        rig.agentd(&format!("fs {words} --json")).output().json()
    };
    for (count, is_truncated) in [(10_000, false), (10_001, true)] {
        rig.world.write("lines", "x\n".repeat(count));
        let found = found("grep REF x lines");
        assert_eq!(found["lines"].as_array().unwrap().len(), 10_000);
        assert_eq!(found["truncated"], is_truncated);
    }
    for (length, count) in [(15 * MIB, 2), (16 * MIB + 1, 1)] {
        rig.world.write("lines", format!("needle\n{}\nneedle\n", text(length)));
        assert_eq!(found("grep REF needle lines")["lines"].as_array().unwrap().len(), count);
    }

    // The limit falls after the `*` of the last pattern.
    let start = "*.early\n#";
    let rules = format!("{start}{}\n*.late\n", text(256 * KIB - start.len() - 2));
    rig.world.write("ruled/.gitignore", rules);
    rig.world.shell("rm lines; touch ruled/a.early ruled/a.late");
    let entries = &found("glob REF a.* ruled")["entries"];
    assert_eq!((&entries[0]["path"], entries.get(1)), (&"ruled/a.late".into(), None));
    rig.finish();
}

#[test]
fn one_upload_too_many_is_refused_and_the_others_end_well() {
    let rig = Rig::new();
    let client = rig.run(async { FileServiceClient::new(channel(&rig.daemon.unix_address)) });
    let unfinished = RefCell::new(Vec::new());
    let upload = || {
        let (pieces, stream) = tokio::sync::mpsc::channel(2);
        let path = format!("upload-{}", unfinished.borrow().len()).into();
        pieces
            .try_send(WriteFileRequest { r#ref: rig.reference(), path, ..Default::default() })
            .unwrap();
        unfinished.borrow_mut().push(pieces);
        let upload = request(ReceiverStream::new(stream), Some(&rig.daemon.token));
        let mut client = client.clone();
        async move { of_status(client.write_file(upload).await) }
    };
    rig.check_queue(refused("calls on files", 256), upload, || {
        for pieces in unfinished.take() {
            pieces.try_send(WriteFileRequest { last: true, ..Default::default() }).ok();
        }
    });
    rig.finish();
}
