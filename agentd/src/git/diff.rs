//! A patch, as `git diff` prints it.

use std::ffi::OsString;

use agentd_types::{ApiError, Result};
use bytes::{Bytes, BytesMut};
use futures_util::{Stream, stream};
use tokio::io::AsyncReadExt;

use super::{
    Location,
    run::{Git, patiently, unreadable},
};
use crate::exec::Site;

const PIECE_BYTES: usize = 64 << 10;
/// For all the paths together, which must fit on a command line.
const MAX_PATHS_BYTES: usize = 64 << 10;
/// The format that `git apply` takes, whatever the repository's settings say.
const ARGUMENTS: [&str; 7] = [
    "diff",
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--no-relative",
    "--src-prefix=a/",
    "--dst-prefix=b/",
];

pub struct Comparison {
    directory: Location,
    arguments: Vec<OsString>,
}

impl Comparison {
    pub fn new(
        directory: Location,
        staged: bool,
        revision: Option<String>,
        paths: &[Location],
    ) -> Result<Self> {
        let size = paths.iter().map(|path| path.path().as_os_str().len() + 1).sum();
        ApiError::check_limit("the size of the paths in bytes", size, MAX_PATHS_BYTES)?;
        if let Some(wrong) = revision.as_ref().filter(|it| it.starts_with('-') || it.contains('\0'))
        {
            let message = format!("{wrong:?} is not a revision");
            return Err(ApiError::invalid(
                message,
                "Give a commit, or a range such as main..HEAD.",
            ));
        }
        let options = ARGUMENTS.into_iter().chain(staged.then_some("--cached"));
        let words = options.chain(revision.as_deref()).chain(["--"]).map(OsString::from);
        let arguments = words.chain(paths.iter().map(|path| path.path().into())).collect();
        Ok(Self { directory, arguments })
    }

    /// Git writes only as fast as the stream is read.
    pub async fn run(self, site: &Site<'_>) -> Result<impl Stream<Item = Result<Bytes>> + use<>> {
        let Self { directory, arguments } = self;
        let git = patiently(async {
            // Outside a repository, `git diff` would compare two paths with each other.
            let check = vec!["rev-parse".into(), "--git-dir".into()];
            Git::look(site, &directory, check).await?.finish(&directory).await?;
            Git::look(site, &directory, arguments).await
        });
        Ok(stream::try_unfold((git.await?, directory), |(mut git, directory)| {
            patiently(async move {
                let mut piece = BytesMut::with_capacity(PIECE_BYTES);
                if git.stdout.read_buf(&mut piece).await.map_err(unreadable)? == 0 {
                    return git.finish(&directory).await.map(|()| None);
                }
                Ok(Some((piece.freeze(), (git, directory))))
            })
        }))
    }
}
