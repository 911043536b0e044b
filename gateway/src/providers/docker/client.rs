//! The calls that this provider makes to the engine's API. Outcomes are told apart by HTTP status.

use agentd_client::Error;
use bollard::{
    Docker,
    container::AttachContainerResults,
    errors::Error as ApiError,
    models::ContainerCreateBody,
    query_parameters::{
        AttachContainerOptions, ContainerArchiveInfoOptions, CreateContainerOptions,
        InspectImageOptions, RemoveContainerOptions,
    },
};
use futures_util::StreamExt;
use hyper::StatusCode;

use super::{
    connection::{self, EngineConnection},
    engine::Engine,
    podman_service::PodmanService,
};
use crate::{error::Result, providers::startup::LOG_TAIL_BYTES};

/// The PATH that the engines use for an image that sets none.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub struct EngineClient {
    engine: Engine,
    api: Docker,
    _service: Option<PodmanService>,
}

/// Why a container was not created.
pub enum CreateError {
    /// Another container has the name.
    NameInUse(Error),
    /// Another container may have the name. Podman before 2026 reports that with status 500, which
    /// it also uses for most other failures.
    NamePossiblyInUse(Error),
    Other(Error),
}

impl From<CreateError> for Error {
    fn from(error: CreateError) -> Self {
        match error {
            CreateError::NameInUse(error)
            | CreateError::NamePossiblyInUse(error)
            | CreateError::Other(error) => error,
        }
    }
}

/// The stderr of a container. It is None if the engine would not attach to it.
pub struct StderrStream(Option<AttachContainerResults>);

impl EngineClient {
    pub async fn connect(engine: Engine) -> Result<Self> {
        let EngineConnection { api, service } = connection::connect(engine).await?;
        Ok(Self { engine, api, _service: service })
    }

    /// Creates a container and returns its id. The image is never pulled.
    pub async fn create(
        &self,
        name: &str,
        body: ContainerCreateBody,
    ) -> Result<String, CreateError> {
        let image = body.image.clone().unwrap_or_default();
        let options = CreateContainerOptions { name: Some(name.into()), ..Default::default() };
        let cause = match self.api.create_container(Some(options), body).await {
            Ok(created) => return Ok(created.id),
            Err(cause) => cause,
        };
        Err(match status(&cause) {
            Some(StatusCode::NOT_FOUND) => CreateError::Other(self.engine.image_not_found(&image)),
            Some(StatusCode::CONFLICT) => CreateError::NameInUse(self.failed(cause)),
            Some(StatusCode::INTERNAL_SERVER_ERROR) if self.engine == Engine::Podman => {
                CreateError::NamePossiblyInUse(self.failed(cause))
            }
            _ => CreateError::Other(self.failed(cause)),
        })
    }

    /// Starts a container. Its stderr is attached first, because the engine removes a container
    /// with its log as soon as it exits. That output only explains failures, so it is optional.
    pub async fn start(&self, id: &str) -> Result<StderrStream> {
        let options = AttachContainerOptions { stream: true, stderr: true, ..Default::default() };
        let stderr = StderrStream(self.api.attach_container(id, Some(options)).await.ok());
        self.api.start_container(id, None).await.map_err(|cause| self.failed(cause))?;
        Ok(stderr)
    }

    /// Waits until a container exits, and returns the end of what it wrote on stderr.
    pub async fn wait_for_exit(&self, id: &str, stderr: StderrStream) -> String {
        let mut tail = Vec::new();
        if let Some(mut attached) = stderr.0 {
            while let Some(Ok(chunk)) = attached.output.next().await {
                tail.extend_from_slice(&chunk.into_bytes());
                tail.drain(..tail.len().saturating_sub(LOG_TAIL_BYTES as usize));
            }
        }
        // Any answer means that it has exited, including an error that it no longer exists.
        self.api.wait_container(id, None).next().await;
        String::from_utf8_lossy(&tail).into_owned()
    }

    /// Kills a container and removes it with its volumes. It is not an error if the container does
    /// not exist or is already being removed.
    pub async fn remove(&self, name: &str) -> Result<()> {
        if self.engine == Engine::Podman {
            // Its forced removal would send SIGTERM and wait for the container's stop timeout.
            self.api.kill_container(name, None).await.ok();
        }
        let options = RemoveContainerOptions { force: true, v: true, ..Default::default() };
        let Err(cause) = self.api.remove_container(name, Some(options)).await else {
            return Ok(());
        };
        match status(&cause) {
            Some(StatusCode::NOT_FOUND | StatusCode::CONFLICT) => Ok(()),
            _ => Err(self.failed(cause)),
        }
    }

    /// Whether it is certain that `image` has no `program` on its PATH. The status of a failed start
    /// does not say so. This looks at the files of a container called `name`, which is created but
    /// not started, and which the caller must remove.
    pub async fn image_lacks_program(&self, image: &str, program: &str, name: &str) -> bool {
        let Ok(details) = self.api.inspect_image(image, None::<InspectImageOptions>).await else {
            return false;
        };
        let variables = details.config.and_then(|config| config.env).unwrap_or_default();
        let search_path = variables.iter().find_map(|variable| variable.strip_prefix("PATH="));
        let body = ContainerCreateBody {
            image: Some(image.into()),
            entrypoint: Some(vec![program.into()]),
            ..Default::default()
        };
        let Ok(id) = self.create(name, body).await else { return false };
        for directory in search_path.unwrap_or(DEFAULT_PATH).split(':') {
            let options = ContainerArchiveInfoOptions { path: format!("{directory}/{program}") };
            let found = self.api.get_container_archive_info(&id, Some(options)).await;
            if !found.is_err_and(|cause| status(&cause) == Some(StatusCode::NOT_FOUND)) {
                return false;
            }
        }
        true
    }

    fn failed(&self, cause: ApiError) -> Error {
        match cause {
            ApiError::DockerResponseServerError { message, .. } => self.engine.failed(message),
            cause => self.engine.failed(cause),
        }
    }
}

fn status(error: &ApiError) -> Option<StatusCode> {
    match error {
        ApiError::DockerResponseServerError { status_code, .. } => {
            StatusCode::from_u16(*status_code).ok()
        }
        _ => None,
    }
}
