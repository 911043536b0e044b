//! The container engines, and the errors that name one.

use std::{fmt, io};

use agentd_client::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Docker,
    Podman,
}

impl Engine {
    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Docker, Self::Podman].into_iter().find(|engine| engine.name() == name)
    }

    /// The name of the provider, which is also that of the engine's program.
    pub fn name(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Podman => "podman",
        }
    }

    pub fn not_installed(self, cause: &io::Error) -> Error {
        unavailable(
            format!("cannot run {}: {cause}", self.name()),
            "Install it and put it on the PATH, or choose another --sandbox-provider.",
        )
    }

    pub fn failed(self, cause: impl fmt::Display) -> Error {
        let name = self.name();
        let fix = format!("Check that `{name} info` works, and the preset.");
        unavailable(format!("{name} failed: {cause}"), fix)
    }

    pub fn image_not_found(self, image: &str) -> Error {
        let name = self.name();
        let fix = format!("Pull it, or run `{name} build -t {image} .` in agentd's source.");
        unavailable(format!("{name} has no image {image}"), fix)
    }
}

pub fn image_lacks_agentd(image: &str) -> Error {
    unavailable(
        format!("the image {image} has no agentd on its PATH, or one that is too old"),
        "Add this release's binary to it, or name another image in the preset.",
    )
}

fn unavailable(message: String, fix: impl Into<String>) -> Error {
    Error::new("SANDBOX_UNAVAILABLE", message, fix)
}
