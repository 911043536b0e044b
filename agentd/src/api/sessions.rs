//! `SessionService`.

use agentd_proto::v1::{self, session_service_server::SessionService};
use agentd_types::{ApiError, ErrorCode, Seq, SessionRef};
use futures_util::stream;
use tonic::{Request, codegen::BoxStream};

use super::{
    Access, Api, Reply,
    creation::{creation, digest},
    inbound, observation,
};
use crate::{
    disk::unblock,
    session::{Command, Follow, Follower, Letter, Page, Typed, Watcher},
};

/// A page ends with the session that takes it past this, which leaves room for the largest one.
const PAGE_BYTES: usize = 4 << 20;

#[tonic::async_trait]
impl SessionService for Api {
    async fn create_session(
        &self,
        request: Request<v1::CreateSessionRequest>,
    ) -> Reply<v1::CreateSessionResponse> {
        let request = request.into_inner();
        let reference = match request.r#ref.as_str() {
            "" => SessionRef::random()?,
            chosen => chosen
                .parse()
                .map_err(|failure: ApiError| ApiError::invalid(failure, "Choose another."))?,
        };
        let (host, digest) = (self.registry.host().clone(), digest(&request));
        let made = async {
            let digest = digest.clone();
            let creation = unblock(move || creation(request, digest, &host)).await?;
            self.registry.create(&reference, creation).await
        };
        let status = match made.await {
            // A retry needs neither the directories nor the agents of the daemon that it first reached.
            Err(failure) if failure.code != ErrorCode::StoreUnavailable => {
                self.registry.made_by(&reference, &digest).await.ok_or(failure)?
            }
            made => made?,
        };
        Ok(v1::CreateSessionResponse { session: Some(status.into()) }.into())
    }

    async fn get_session(
        &self,
        request: Request<v1::GetSessionRequest>,
    ) -> Reply<v1::GetSessionResponse> {
        let status = self.registry.get(&request.get_ref().r#ref.parse()?).await?;
        Ok(v1::GetSessionResponse { session: Some(status.into()) }.into())
    }

    async fn list_sessions(
        &self,
        request: Request<v1::ListSessionsRequest>,
    ) -> Reply<v1::ListSessionsResponse> {
        let may_expire = Access::of(&request) == Access::Full;
        let v1::ListSessionsRequest { page_size, page_token, filter } = request.into_inner();
        let after = inbound::name("the page token", page_token)?;
        let (filter, limit) = (observation::filter(filter)?, inbound::page_size(page_size));
        let Page { sessions, next, prefix_is_whole } =
            self.registry.list(&filter, after.as_deref(), limit, may_expire).await?;
        let mut sessions: Vec<_> = sessions.into_iter().map(Into::into).collect();
        let next_page_token = cut_page(&mut sessions).or(next).unwrap_or_default();
        Ok(v1::ListSessionsResponse { sessions, next_page_token, prefix_is_whole }.into())
    }

    async fn inspect_session(
        &self,
        request: Request<v1::InspectSessionRequest>,
    ) -> Reply<v1::InspectSessionResponse> {
        let inspection = self.registry.inspect(&request.get_ref().r#ref.parse()?).await?;
        Ok(v1::InspectSessionResponse::from(inspection).into())
    }

    async fn watch_sessions(
        &self,
        request: Request<v1::WatchSessionsRequest>,
    ) -> Reply<BoxStream<v1::WatchSessionsResponse>> {
        let filter = observation::filter(request.into_inner().filter)?;
        let watcher = Watcher::open(self.registry.clone(), filter);
        let responses = stream::try_unfold(watcher, |watcher| async {
            let (sighting, watcher) = watcher.next().await?;
            Ok(Some((sighting.into(), watcher)))
        });
        Ok(self.presence.during(responses).into())
    }

    async fn label_session(
        &self,
        request: Request<v1::LabelSessionRequest>,
    ) -> Reply<v1::LabelSessionResponse> {
        let v1::LabelSessionRequest { r#ref, set, remove } = request.into_inner();
        let status = self.registry.label(&r#ref.parse()?, set, remove).await?;
        Ok(v1::LabelSessionResponse { session: Some(status.into()) }.into())
    }

    async fn attach(
        &self,
        request: Request<v1::AttachRequest>,
    ) -> Reply<BoxStream<v1::AttachResponse>> {
        let (access, request) = (Access::of(&request), request.into_inner());
        let follow = match (request.follow, request.owner && access == Access::Full) {
            (false, _) => Follow::No,
            (true, false) => Follow::Observer,
            (true, true) => Follow::Owner,
        };
        let (reference, cursor) = (request.r#ref.parse()?, Seq(request.after));
        let follower = Follower::open(self.registry.clone(), reference, cursor, follow).await?;
        let responses = stream::try_unfold(follower, |mut follower| async {
            let Some(entries) = follower.next().await? else { return Ok(None) };
            let events = entries.into_iter().map(super::outbound::event).collect();
            Ok(Some((v1::AttachResponse { events }, follower)))
        });
        Ok(self.presence.during(responses).into())
    }

    async fn write_input(
        &self,
        request: Request<v1::WriteInputRequest>,
    ) -> Reply<v1::WriteInputResponse> {
        let request = request.into_inner();
        inbound::check_message("the input", request.data.len())?;
        let serial =
            inbound::name("the writer", request.writer)?.map(|writer| (writer, request.serial));
        let typed = Typed { data: request.data, close: request.close, serial };
        let variables = inbound::variables(request.variables, request.ambient_variables)?;
        let command = |reply| Command::Type(typed, variables, reply);
        self.registry.ask(&request.r#ref.parse()?, command).await?;
        Ok(v1::WriteInputResponse {}.into())
    }

    async fn resize_session(
        &self,
        request: Request<v1::ResizeSessionRequest>,
    ) -> Reply<v1::ResizeSessionResponse> {
        let v1::ResizeSessionRequest { r#ref, size } = request.into_inner();
        let (reference, size) = (r#ref.parse()?, inbound::terminal_size(size.unwrap_or_default())?);
        match self.registry.live(&reference) {
            Some(live) => live.resize(size)?,
            None => drop(self.registry.get(&reference).await?),
        }
        Ok(v1::ResizeSessionResponse {}.into())
    }

    async fn send_message(
        &self,
        request: Request<v1::SendMessageRequest>,
    ) -> Reply<v1::SendMessageResponse> {
        let request = request.into_inner();
        inbound::check_message("the message", request.text.len())?;
        let key = inbound::name("the idempotency key", request.idempotency_key)?;
        let letter = Letter { text: request.text, key, wait: request.wait };
        let variables = inbound::variables(request.variables, request.ambient_variables)?;
        let command = |reply| Command::Send(letter, variables, reply);
        let receipt = self.registry.ask(&request.r#ref.parse()?, command).await?;
        Ok(v1::SendMessageResponse::from(receipt).into())
    }

    async fn answer_approval(
        &self,
        request: Request<v1::AnswerApprovalRequest>,
    ) -> Reply<v1::AnswerApprovalResponse> {
        let v1::AnswerApprovalRequest { r#ref, id, allow } = request.into_inner();
        let id = Some(id).filter(|id| !id.is_empty());
        let approval = self
            .registry
            .ask(&r#ref.parse()?, |reply| Command::Answer { id, allow, reply })
            .await?;
        Ok(v1::AnswerApprovalResponse { approval: Some(super::outbound::approval(approval)) }
            .into())
    }

    async fn signal_session(
        &self,
        request: Request<v1::SignalSessionRequest>,
    ) -> Reply<v1::SignalSessionResponse> {
        let v1::SignalSessionRequest { r#ref, signal } = request.into_inner();
        let signal = inbound::signal(signal)?;
        self.registry.ask(&r#ref.parse()?, |reply| Command::Signal(signal, reply)).await?;
        Ok(v1::SignalSessionResponse {}.into())
    }

    async fn interrupt_session(
        &self,
        request: Request<v1::InterruptSessionRequest>,
    ) -> Reply<v1::InterruptSessionResponse> {
        self.registry.ask(&request.get_ref().r#ref.parse()?, Command::Interrupt).await?;
        Ok(v1::InterruptSessionResponse {}.into())
    }

    async fn stop_session(
        &self,
        request: Request<v1::StopSessionRequest>,
    ) -> Reply<v1::StopSessionResponse> {
        let reference = request.get_ref().r#ref.parse()?;
        self.registry.ask(&reference, Command::Stop).await?;
        Ok(v1::StopSessionResponse { session: Some(self.registry.get(&reference).await?.into()) }
            .into())
    }

    async fn hibernate_session(
        &self,
        request: Request<v1::HibernateSessionRequest>,
    ) -> Reply<v1::HibernateSessionResponse> {
        let v1::HibernateSessionRequest { r#ref, force } = request.into_inner();
        let taken =
            self.registry.ask(&r#ref.parse()?, |reply| Command::Hibernate { force, reply }).await?;
        Ok(v1::HibernateSessionResponse { checkpoint: Some(taken.into()) }.into())
    }

    async fn destroy_session(
        &self,
        request: Request<v1::DestroySessionRequest>,
    ) -> Reply<v1::DestroySessionResponse> {
        self.registry.ask(&request.get_ref().r#ref.parse()?, Command::Destroy).await?;
        Ok(v1::DestroySessionResponse {}.into())
    }
}

/// Keeps a page within one message. If that leaves sessions out, returns where they start.
fn cut_page(sessions: &mut Vec<v1::Session>) -> Option<String> {
    let mut size = 0;
    let last = sessions.iter().position(|session| {
        size += prost::Message::encoded_len(session);
        size > PAGE_BYTES
    });
    let last = last.filter(|last| last + 1 < sessions.len())?;
    sessions.truncate(last + 1);
    Some(sessions[last].r#ref.clone())
}
