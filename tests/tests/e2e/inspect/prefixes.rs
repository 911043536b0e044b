//! The start of a reference names a session on the command line, and never in the API.

use agentd_proto::v1::{GetSessionRequest, ListSessionsRequest, SessionFilter};
use agentd_tests::{World, grpc};

use crate::control_plane::{authorized, cat, create, sessions};

fn assert_prefixes_work(world: &World) {
    let daemon = world.daemon();
    let references = ["hs1_aaa", "hs1_abc", "hs1_abc0", "hs1_abd1", "hs1_abd2", "hs1_b"];
    for reference in references {
        grpc::block_on(create(&daemon, cat(reference))).expect("create a session");
    }
    let inspect = |given: &str| daemon.agentd("session inspect --json").arg(given).output();
    for (given, meant) in [("hs1_aa", "hs1_aaa"), ("aa", "hs1_aaa"), ("hs1_abc", "hs1_abc")] {
        assert_eq!(inspect(given).json()["ref"], meant);
    }
    let ambiguous = inspect("hs1_abd");
    ambiguous.is_refused_with(1, "AMBIGUOUS_REFERENCE").mentions("hs1_abd1").mentions("hs1_abd2");
    for given in ["hs1_", "", "hs1_ac", "../a"] {
        inspect(given).is_refused_with(1, "SESSION_NOT_FOUND");
    }

    let short = daemon.session("hs1_aa");
    short.ask("hello");
    for words in [
        "label a=b",
        "logs",
        "checkpoint",
        "checkpoints",
        "diff",
        "verify",
        "interrupt",
        "signal CONT",
        "hibernate",
        "restore",
        "stop",
    ] {
        short.call(words);
    }
    short.command("export -o -").output().succeeds();
    short.command("attach --no-follow").output().prints("hello\n");

    // A script that destroys its session twice must not destroy another session with the same
    // prefix.
    for _ in 0..2 {
        assert_eq!(daemon.session("hs1_abc").call("destroy")["ref"], "hs1_abc");
    }
    inspect("hs1_abc").is_refused_with(1, "SESSION_NOT_FOUND");
    assert_eq!(inspect("hs1_abc0").json()["ref"], "hs1_abc0");

    grpc::block_on(async {
        let get = authorized(&daemon, GetSessionRequest { r#ref: "hs1_aa".into() });
        let refused = sessions(&daemon).get_session(get).await.expect_err("no such session");
        assert_eq!(refused.code(), tonic::Code::NotFound);
        for (prefix, wanted) in [("hs1_ab", &references[2..5]), ("hs1_abc", &references[2..3])] {
            let filter = Some(SessionFilter { prefix: prefix.into(), ..Default::default() });
            let mut request = ListSessionsRequest { page_size: 1, filter, ..Default::default() };
            let mut found = Vec::new();
            loop {
                let call = authorized(&daemon, request.clone());
                let page =
                    sessions(&daemon).list_sessions(call).await.expect("a page").into_inner();
                found.extend(page.sessions.into_iter().map(|session| session.r#ref));
                request.page_token = page.next_page_token;
                if request.page_token.is_empty() {
                    break;
                }
            }
            assert_eq!(found, wanted);
        }
    });
}

#[test]
fn a_unique_prefix_names_a_session() {
    assert_prefixes_work(&World::new());
}

#[test]
fn a_unique_prefix_names_a_session_on_s3() {
    assert_prefixes_work(&World::on_s3());
}
