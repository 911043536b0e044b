//! Unpacks what the two writers produce.

use std::{io, path::Path};

use crate::{
    FileShrank, MemberKind, MemberMetadata, Packer, UnpackError, UnpackTotals,
    pax::{FileLayout, ModifiedTime, PaxHeader, PaxKind},
    unpack,
};

const METADATA: MemberMetadata = MemberMetadata { mode: 0o4555, modified: 7 };

fn packer(archive: &mut Vec<u8>) -> Packer<impl FnMut(bytes::Bytes) -> io::Result<()>> {
    Packer::new(move |chunk| {
        archive.extend(chunk);
        Ok(())
    })
}

/// Unpacks an archive that consists of one pax header.
fn unpack_header(path: &[u8], kind: PaxKind) -> Result<Vec<MemberKind>, UnpackError> {
    let modified = ModifiedTime { seconds: 0, nanoseconds: 0 };
    let archive = PaxHeader { path, kind, mode: 0o644, modified, xattrs: Vec::new() }.encode();
    let mut kinds = Vec::new();
    unpack(&archive[..], std::convert::identity, |member| {
        kinds.push(member.kind);
        Ok(0)
    })?;
    Ok(kinds)
}

#[test]
fn members_round_trip_with_literal_link_targets_and_without_set_id_bits() {
    let mut archive = Vec::new();
    let mut packer = packer(&mut archive);
    packer.add_directory(Path::new("d"), METADATA).unwrap();
    packer.add_symlink(Path::new("d/link"), METADATA, Path::new("./a//b")).unwrap();
    packer.add_file(Path::new("d/file"), METADATA, 2, &b"grown"[..]).unwrap();
    packer.finish().unwrap();
    drop(packer);

    let mut seen = Vec::new();
    let totals = unpack(&archive[..], std::convert::identity, |member| {
        let text = io::read_to_string(member.contents).unwrap();
        seen.push(format!("{} {:o} {:?} {text}", member.name.display(), member.mode, member.kind));
        Ok(text.len() as u64)
    });
    assert_eq!(totals.unwrap(), UnpackTotals { files: 2, bytes: 2 });
    let expected = [
        "d 755 Directory ",
        "d/link 555 Symlink(\"./a//b\") ",
        "d/file 555 File { size: 2, is_sparse: false } gr",
    ];
    assert_eq!(seen, expected);
}

#[test]
fn a_file_that_shrank_fails_and_is_not_filled_with_zeros() {
    let mut archive = Vec::new();
    let error = packer(&mut archive).add_file(Path::new("f"), METADATA, 9, &b"ab"[..]).unwrap_err();
    assert!(error.downcast::<FileShrank>().is_ok());
    assert!(archive.ends_with(b"ab"));
}

#[test]
fn an_absolute_name_or_one_with_a_parent_is_rejected() {
    assert_eq!(unpack_header(b"./a", PaxKind::Directory).unwrap(), [MemberKind::Directory]);
    for name in ["/a", "../a", "a/../../b"] {
        let outcome = unpack_header(name.as_bytes(), PaxKind::Directory);
        assert!(matches!(outcome, Err(UnpackError::UnsafeName(_))), "{name}");
    }
}

#[test]
fn oversized_headers_are_rejected() {
    assert!(unpack_header(&vec![b'a'; 1 << 19], PaxKind::Directory).is_ok());
    let outcome = unpack_header(&vec![b'a'; 1 << 20], PaxKind::Directory);
    assert!(matches!(outcome, Err(UnpackError::Unreadable(_))));
}

#[test]
fn a_pax_sparse_file_is_not_mistaken_for_a_plain_one() {
    let only_a_hole = PaxKind::File(FileLayout::new(4096, []));
    assert_eq!(unpack_header(b"f", only_a_hole).unwrap(), [MemberKind::Unsupported]);
}
