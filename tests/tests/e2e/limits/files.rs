//! The limits of calls on files and of git.

use std::cell::RefCell;
use std::fs;
use std::os::unix::fs::symlink;

use agentd_client::v1::file_service_client::FileServiceClient;
use agentd_client::v1::{EditFileRequest, GitCloneRequest, GitDiffRequest, WriteFileRequest};
use agentd_tests::grpc::{channel, request};
use tokio_stream::wrappers::ReceiverStream;

use super::fixture::Fixture;
use super::limit::{invalid, outcome_of_command, outcome_of_status, refused};
use super::{KIB, MIB, text};

#[test]
fn a_path_or_a_pattern_past_its_limit_is_refused() {
    let fixture = Fixture::new();
    fixture.world.write("link-0", "the end of the chain\n");
    for n in 1..=41 {
        symlink(format!("link-{}", n - 1), fixture.world.workspace.join(format!("link-{n}")))
            .unwrap();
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
    for (limit, words, argument) in rows {
        fixture.check_command(limit, |n| fixture.agentd(&format!("fs {words}")).arg(argument(n)));
        fs::remove_dir_all(fixture.world.workspace.join("d")).ok();
    }
    let repeated = |count| fixture.agentd(&format!("fs grep REF (x{{1000}}){{{count}}} README.md"));
    invalid("a compiled pattern", 16 * MIB)
        .assert_refusal(outcome_of_command(&repeated(1000).output()));
    repeated(10).output().succeeds();

    fixture.check_call(refused("the text of an edit", MIB), async |n| {
        fixture.world.write("edited", text(MIB));
        let r#ref = fixture.reference();
        let path = "edited".into();
        let old_text = text(n).into();
        fixture
            .client
            .edit_file(EditFileRequest { r#ref, path, old_text, ..Default::default() })
            .await
    });

    let archive = |n: usize| {
        let script = format!(
            "import tarfile\nwith tarfile.open('padded.tar', 'w') as tar:\n \
             member = tarfile.TarInfo('member'); member.pax_headers = {{'comment': 'x' * {n}}}\n \
             tar.addfile(member)"
        );
        fixture.world.program("python3").arg("-c").arg(script).output().succeeds();
        outcome_of_command(&fixture.agentd("fs put REF padded.tar . --tar").output())
    };
    invalid("a member's headers", MIB).assert_refusal(archive(MIB));
    archive(MIB - 2 * KIB).unwrap();
    fixture.finish();
}

#[test]
fn a_git_call_past_a_limit_is_refused() {
    let fixture = Fixture::new();
    let diff = || GitDiffRequest { r#ref: fixture.reference(), ..Default::default() };
    fixture.check_call(refused("paths", 64 * KIB), async |n| {
        let paths = text(n).into_bytes();
        let paths = paths.chunks(127).map(|path| path[1..].to_vec().into()).collect();
        fixture.client.git_diff(GitDiffRequest { paths, ..diff() }).await
    });
    fixture.check_call(refused("a revision", 256), async |n| {
        let revision = format!("HEAD~{}", "0".repeat(n - "HEAD~".len()));
        fixture.client.git_diff(GitDiffRequest { revision, ..diff() }).await
    });

    type Fill = fn(&mut GitCloneRequest, usize);
    let rows: [(_, Fill); 3] = [
        (refused("a token", 16 * KIB), |request, n| request.token = text(n)),
        (refused("a branch", 256).at_limit_fails_with("BRANCH_NOT_FOUND"), |request, n| {
            request.branch = text(n)
        }),
        (refused("a URL", 4096).at_limit_fails_with("REPOSITORY_INACCESSIBLE"), |request, n| {
            request.repository =
                format!("{}/{}", request.repository, text(n - request.repository.len() - 1));
        }),
    ];
    for (number, (limit, fill)) in rows.into_iter().enumerate() {
        fixture.check_call(limit, async |size| {
            let mut request = GitCloneRequest {
                r#ref: fixture.reference(),
                repository: format!("file://{}", fixture.world.workspace.display()),
                directory: format!("clone-{number}").into(),
                ..Default::default()
            };
            fill(&mut request, size);
            fixture.client.git_clone(request).await
        });
    }
    fixture.finish();
}

#[test]
fn a_search_stops_at_its_limits() {
    let fixture = Fixture::new();
    // These files are left out of checkpoints, because saving them would only slow the test.
    let session = fixture.daemon.agentd("run --mode rpc --no-session -- cat").detach();
    let found = |words: &str| {
        let words = words.replace("REF", &session.reference);
        fixture.agentd(&format!("fs {words} --json")).output().json()
    };
    for (count, is_truncated) in [(10_000, false), (10_001, true)] {
        fixture.world.write("lines", "x\n".repeat(count));
        let found = found("grep REF x lines");
        assert_eq!(found["lines"].as_array().unwrap().len(), 10_000);
        assert_eq!(found["truncated"], is_truncated);
    }
    for (length, count) in [(15 * MIB, 2), (16 * MIB + 1, 1)] {
        fixture.world.write("lines", format!("needle\n{}\nneedle\n", text(length)));
        assert_eq!(found("grep REF needle lines")["lines"].as_array().unwrap().len(), count);
    }

    // The limit falls after the `*` of the last pattern.
    let start = "*.early\n#";
    let rules = format!("{start}{}\n*.late\n", text(256 * KIB - start.len() - 2));
    fixture.world.write("ruled/.gitignore", rules);
    fixture.world.shell("rm lines; touch ruled/a.early ruled/a.late");
    let entries = &found("glob REF a.* ruled")["entries"];
    assert_eq!((&entries[0]["path"], entries.get(1)), (&"ruled/a.late".into(), None));
    fixture.finish();
}

#[test]
fn one_upload_too_many_is_refused_and_the_others_end_well() {
    let fixture = Fixture::new();
    let client =
        fixture.run(async { FileServiceClient::new(channel(&fixture.daemon.unix_address)) });
    let unfinished = RefCell::new(Vec::new());
    let upload = || {
        let (pieces, stream) = tokio::sync::mpsc::channel(2);
        let path = format!("upload-{}", unfinished.borrow().len()).into();
        pieces
            .try_send(WriteFileRequest { r#ref: fixture.reference(), path, ..Default::default() })
            .unwrap();
        unfinished.borrow_mut().push(pieces);
        let upload = request(ReceiverStream::new(stream), Some(&fixture.daemon.token));
        let mut client = client.clone();
        async move { outcome_of_status(client.write_file(upload).await) }
    };
    fixture.check_queue(refused("calls on files", 256), upload, || {
        for pieces in unfinished.take() {
            pieces.try_send(WriteFileRequest { last: true, ..Default::default() }).ok();
        }
    });
    fixture.finish();
}
