//! The calls of `SessionService` that have one reply.

use crate::{Client, Error, id, retry::Repeat, v1};

impl Client {
    /// Creates a session and starts its agent. A request without a reference is given one, so
    /// that a retry cannot make a second session.
    pub async fn create_session(
        &self,
        mut request: v1::CreateSessionRequest,
    ) -> Result<v1::Session, Error> {
        if request.r#ref.is_empty() {
            request.r#ref = id::new_reference()?;
        }
        let send = |request| async { self.sessions().create_session(request).await };
        self.required(self.call(Repeat::Safely, request, send).await?.session)
    }

    /// Describes one session, awake or not.
    pub async fn get_session(&self, reference: &str) -> Result<v1::Session, Error> {
        let request = v1::GetSessionRequest { r#ref: reference.into() };
        let send = |request| async { self.sessions().get_session(request).await };
        self.required(self.call(Repeat::Safely, request, send).await?.session)
    }

    /// Says what a session is doing and why it is not asleep. It costs more than
    /// [`Self::get_session`].
    pub async fn inspect_session(
        &self,
        reference: &str,
    ) -> Result<v1::InspectSessionResponse, Error> {
        let request = v1::InspectSessionRequest { r#ref: reference.into() };
        let send = |request| async { self.sessions().inspect_session(request).await };
        self.call(Repeat::Safely, request, send).await
    }

    /// Lists every session in the daemon's store, reading all the pages.
    pub async fn list_sessions(&self) -> Result<Vec<v1::Session>, Error> {
        self.find_sessions(v1::SessionFilter::default()).await
    }

    /// Lists the sessions that `filter` selects, reading all the pages.
    pub async fn find_sessions(
        &self,
        filter: v1::SessionFilter,
    ) -> Result<Vec<v1::Session>, Error> {
        let mut request = v1::ListSessionsRequest { filter: Some(filter), ..Default::default() };
        let mut sessions = Vec::new();
        loop {
            let page = self.list_sessions_page(request.clone()).await?;
            sessions.extend(page.sessions);
            if page.next_page_token.is_empty() {
                return Ok(sessions);
            }
            request.page_token = page.next_page_token;
        }
    }

    /// Lists one page of sessions.
    pub async fn list_sessions_page(
        &self,
        request: v1::ListSessionsRequest,
    ) -> Result<v1::ListSessionsResponse, Error> {
        let send = |request| async { self.sessions().list_sessions(request).await };
        self.call(Repeat::Safely, request, send).await
    }

    /// Sets and removes a session's labels, without waking it.
    pub async fn label_session(
        &self,
        request: v1::LabelSessionRequest,
    ) -> Result<v1::Session, Error> {
        let send = |request| async { self.sessions().label_session(request).await };
        self.required(self.call(Repeat::Safely, request, send).await?.session)
    }

    /// Adds a message to a session's inbox. A request without an idempotency key is given one, so
    /// that a retry cannot deliver it twice.
    pub async fn send_message(
        &self,
        mut request: v1::SendMessageRequest,
    ) -> Result<v1::SendMessageResponse, Error> {
        if request.idempotency_key.is_empty() {
            request.idempotency_key = id::random()?;
        }
        let send = |request| async { self.sessions().send_message(request).await };
        self.call(Repeat::Safely, request, send).await
    }

    /// Changes the size of the terminal of a session's agent.
    pub async fn resize_session(
        &self,
        reference: &str,
        size: v1::TerminalSize,
    ) -> Result<(), Error> {
        let request = v1::ResizeSessionRequest { r#ref: reference.into(), size: Some(size) };
        let send = |request| async { self.sessions().resize_session(request).await };
        self.call(Repeat::Safely, request, send).await.map(drop)
    }

    /// Allows or denies an approval, at most once. An empty `id` means the oldest that is open.
    pub async fn answer_approval(
        &self,
        reference: &str,
        id: &str,
        allow: bool,
    ) -> Result<v1::Approval, Error> {
        let request = v1::AnswerApprovalRequest { r#ref: reference.into(), id: id.into(), allow };
        let send = |request| async { self.sessions().answer_approval(request).await };
        self.required(self.call(Repeat::IfUndone, request, send).await?.approval)
    }

    /// Sends a Linux signal to the agent's process group, at most once.
    pub async fn signal_session(&self, reference: &str, signal: i32) -> Result<(), Error> {
        let request = v1::SignalSessionRequest { r#ref: reference.into(), signal };
        let send = |request| async { self.sessions().signal_session(request).await };
        self.call(Repeat::IfUndone, request, send).await.map(drop)
    }

    /// Cancels the current turn, at most once, and keeps the agent.
    pub async fn interrupt_session(&self, reference: &str) -> Result<(), Error> {
        let request = v1::InterruptSessionRequest { r#ref: reference.into() };
        let send = |request| async { self.sessions().interrupt_session(request).await };
        self.call(Repeat::IfUndone, request, send).await.map(drop)
    }

    /// Ends the agent and all that it started. Returns when no process is left.
    pub async fn stop_session(&self, reference: &str) -> Result<v1::Session, Error> {
        let request = v1::StopSessionRequest { r#ref: reference.into() };
        let send = |request| async { self.sessions().stop_session(request).await };
        self.required(self.call(Repeat::Safely, request, send).await?.session)
    }

    /// Puts a session to sleep, and returns the checkpoint that it will wake from.
    pub async fn hibernate_session(
        &self,
        request: v1::HibernateSessionRequest,
    ) -> Result<v1::Checkpoint, Error> {
        let send = |request| async { self.sessions().hibernate_session(request).await };
        self.required(self.call(Repeat::Safely, request, send).await?.checkpoint)
    }

    /// Ends a session and deletes what is stored of it. A borrowed workspace stays.
    pub async fn destroy_session(&self, reference: &str) -> Result<(), Error> {
        let request = v1::DestroySessionRequest { r#ref: reference.into() };
        let send = |request| async { self.sessions().destroy_session(request).await };
        self.call(Repeat::Safely, request, send).await.map(drop)
    }
}
