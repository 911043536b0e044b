//! `fs edit`, `mkdir`, `mv` and `rm`. They print nothing, unless it is JSON.

use std::{ffi::OsString, os::unix::ffi::OsStringExt, path::PathBuf, process::ExitCode};

use agentd_client::v1;
use serde_json::json;

use super::{Target, done, remote};
use crate::{CliError, Globals, output::file};

#[derive(Debug, clap::Args)]
pub struct Edit {
    #[command(flatten)]
    target: Target,
    /// The file
    path: PathBuf,
    /// The exact text, which must be in the file once
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    old: OsString,
    /// What takes its place
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    new: OsString,
}

#[derive(Debug, clap::Args)]
pub struct MakeDirectory {
    #[command(flatten)]
    target: Target,
    /// The directory
    path: PathBuf,
    /// Also make the directories above it, and accept one that exists
    #[arg(short, long)]
    parents: bool,
}

#[derive(Debug, clap::Args)]
pub struct Move {
    #[command(flatten)]
    target: Target,
    /// What to move
    from: PathBuf,
    /// Its new path
    to: PathBuf,
    /// Replace a file or an empty directory that is there
    #[arg(short = 'f', long)]
    overwrite: bool,
}

#[derive(Debug, clap::Args)]
pub struct Remove {
    #[command(flatten)]
    target: Target,
    /// What to remove
    path: PathBuf,
    /// Also remove a directory that is not empty
    #[arg(short, long)]
    recursive: bool,
    /// Accept a path that does not exist
    #[arg(short, long)]
    force: bool,
}

impl Edit {
    pub async fn run(self, globals: &Globals) -> Result<ExitCode, CliError> {
        let (client, r#ref, variables, ambient_variables) =
            self.target.reach_to_change(globals).await?;
        let (old_text, new_text) = (self.old.into_vec().into(), self.new.into_vec().into());
        let path = remote(&self.path);
        let request =
            v1::EditFileRequest { r#ref, path, old_text, new_text, variables, ambient_variables };
        done(file::json(&client.edit_file(request).await?), globals).await
    }
}

impl MakeDirectory {
    pub async fn run(self, globals: &Globals) -> Result<ExitCode, CliError> {
        let (client, r#ref, variables, ambient_variables) =
            self.target.reach_to_change(globals).await?;
        let (path, parents) = (remote(&self.path), self.parents);
        let request =
            v1::MakeDirectoryRequest { r#ref, path, parents, variables, ambient_variables };
        done(file::json(&client.make_directory(request).await?), globals).await
    }
}

impl Move {
    pub async fn run(self, globals: &Globals) -> Result<ExitCode, CliError> {
        let (client, r#ref, variables, ambient_variables) =
            self.target.reach_to_change(globals).await?;
        let (path, destination, overwrite) = (remote(&self.from), remote(&self.to), self.overwrite);
        let request = v1::MoveFileRequest {
            r#ref,
            path,
            destination,
            overwrite,
            variables,
            ambient_variables,
        };
        done(file::json(&client.move_file(request).await?), globals).await
    }
}

impl Remove {
    pub async fn run(self, globals: &Globals) -> Result<ExitCode, CliError> {
        let (client, r#ref, variables, ambient_variables) =
            self.target.reach_to_change(globals).await?;
        let (path, recursive, missing_ok) = (remote(&self.path), self.recursive, self.force);
        let request = v1::RemoveFileRequest {
            r#ref,
            path,
            recursive,
            missing_ok,
            variables,
            ambient_variables,
        };
        client.remove_file(request).await?;
        done(json!({ "path": self.path.to_string_lossy() }), globals).await
    }
}
