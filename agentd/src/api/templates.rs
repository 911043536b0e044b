//! `TemplateService`, which makes, lists and deletes templates.

use std::path::Path;

use agentd_journal::{TemplateName, TemplateRecord};
use agentd_proto::v1::{
    self, create_template_request::Source, template_service_server::TemplateService,
};
use agentd_sandbox::FIXED_WORKSPACE;
use agentd_types::{ApiError, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use tonic::Request;

use super::{Api, create_request, from_proto, service::RpcResult};
use crate::{
    detached::detached,
    disk::unblock,
    session::{DaemonContext, Registry, operations},
};

/// How many templates' journals are read at once.
const CONCURRENT_READS: usize = 16;

#[tonic::async_trait]
impl TemplateService for Api {
    async fn create_template(
        &self,
        request: Request<v1::CreateTemplateRequest>,
    ) -> RpcResult<v1::CreateTemplateResponse> {
        let v1::CreateTemplateRequest { name, source } = request.into_inner();
        let name: TemplateName = name.parse()?;
        let record = detached(create(self.registry().clone(), name.clone(), source)).await?;
        self.context().ready_templates().request_refill();
        let made_at = &record.origin.workspace;
        let warnings = Vec::from_iter((made_at != Path::new(FIXED_WORKSPACE)).then(|| {
            format!(
                "the files were written at {}, so any that record their own path, such as a virtual environment, will not work in a session",
                made_at.display()
            )
        }));
        Ok(v1::CreateTemplateResponse {
            template: Some(describe(self.context(), &name, record)),
            warnings,
        }
        .into())
    }

    async fn list_templates(
        &self,
        _: Request<v1::ListTemplatesRequest>,
    ) -> RpcResult<v1::ListTemplatesResponse> {
        let context = self.context();
        let read = |name: TemplateName| async move {
            let record = context.store().templates().find(&name).await?;
            Result::<_>::Ok(record.map(|record| describe(context, &name, record)))
        };
        let mut names = context.store().templates().names().await?;
        names.sort();
        let found: Vec<Option<_>> =
            stream::iter(names).map(read).buffered(CONCURRENT_READS).try_collect().await?;
        Ok(v1::ListTemplatesResponse { templates: found.into_iter().flatten().collect() }.into())
    }

    async fn delete_template(
        &self,
        request: Request<v1::DeleteTemplateRequest>,
    ) -> RpcResult<v1::DeleteTemplateResponse> {
        self.context().store().templates().delete(&request.get_ref().name.parse()?).await?;
        self.context().ready_templates().request_refill();
        Ok(v1::DeleteTemplateResponse {}.into())
    }
}

async fn create(
    registry: Registry,
    name: TemplateName,
    source: Option<Source>,
) -> Result<TemplateRecord> {
    match source {
        Some(Source::Session(v1::TemplateFromSession { r#ref, checkpoint })) => {
            operations::template_from_session(
                &registry,
                &name,
                &r#ref.parse()?,
                from_proto::checkpoint(&checkpoint)?,
            )
            .await
        }
        Some(Source::Repository(repository)) => {
            let context = registry.context().clone();
            let request = unblock(move || {
                create_request::convert(as_session(repository), String::new(), None, &context)
            })
            .await?;
            operations::template_from_repository(registry.context(), &name, &request).await
        }
        None => {
            Err(ApiError::invalid("the template has no source", "Give --from or --repository."))
        }
    }
}

/// The request for a session that would clone and set up the same.
fn as_session(source: v1::TemplateFromRepository) -> v1::CreateSessionRequest {
    let v1::TemplateFromRepository {
        repository,
        branch,
        depth,
        submodules,
        lfs,
        setup,
        policy,
        variables,
        ambient_variables,
        secrets,
        environment,
    } = source;
    v1::CreateSessionRequest {
        mode: v1::Mode::Print.into(),
        command: vec!["true".into()],
        repository,
        branch,
        depth,
        submodules,
        lfs,
        setup,
        policy,
        variables,
        ambient_variables,
        secrets,
        environment,
        ..Default::default()
    }
}

fn describe(context: &DaemonContext, name: &TemplateName, record: TemplateRecord) -> v1::Template {
    v1::Template {
        name: name.to_string(),
        created_at: Some(record.created_at.into()),
        files: record.files,
        bytes: record.bytes,
        repository: record.origin.repository.unwrap_or_default(),
        session: record.origin.session.unwrap_or_default(),
        ready: context.ready_templates().has(name, &record.manifest),
    }
}
