//! Checks that the generated code matches the protos. The code is committed, so that a build needs no
//! protobuf compiler. Set `UPDATE_GENERATED=1` to regenerate it.

use std::{env, fs, path::Path};

use prost::Message;

#[test]
fn generated_code_matches_the_protos() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut protos: Vec<_> =
        fs::read_dir(root.join("agentd/v1")).unwrap().map(|entry| entry.unwrap().path()).collect();
    protos.sort();
    let descriptors = protox::compile(protos, [root]).unwrap();

    let fresh = tempfile::tempdir().unwrap();
    // Reflection serves the comments of our own files, and leaves out those of imported files.
    let mut served = descriptors.clone();
    for file in served.file.iter_mut().filter(|file| file.package() != "agentd.v1") {
        file.source_code_info = None;
    }
    fs::write(fresh.path().join("descriptors.bin"), served.encode_to_vec()).unwrap();
    tonic_prost_build::configure()
        .out_dir(fresh.path())
        .bytes(".agentd.v1")
        .btree_map(".agentd.v1")
        // With default stubs, adding an RPC does not break existing implementations of a service.
        .generate_default_stubs(true)
        .emit_rerun_if_changed(false)
        .compile_fds(descriptors)
        .unwrap();

    for name in ["agentd.v1.rs", "descriptors.bin"] {
        let committed = root.join("src/generated").join(name);
        if env::var_os("UPDATE_GENERATED").is_some() {
            fs::copy(fresh.path().join(name), &committed).unwrap();
        }
        assert!(
            fs::read(fresh.path().join(name)).unwrap() == fs::read(committed).unwrap(),
            "{name} is stale: run UPDATE_GENERATED=1 cargo test -p agentd-proto"
        );
    }
}
