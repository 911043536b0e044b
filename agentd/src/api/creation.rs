//! Checks a request for a new session, and works out what it is to run. It reads files.

use std::{ffi::OsString, os::unix::ffi::OsStringExt};

use agentd_proto::v1::{self, create_session_request::Definition as Named};
use agentd_types::{ApiError, Approve, Mode, Result, Spec};
use bytes::Bytes;

use super::inbound::{self, MAX_SETTINGS_BYTES, name};
use crate::{
    catalog::{AgentDefinition, AgentRequest, AgentSelector, ResolvedAgent},
    session::{Creation, Host, Repository, check_labels},
};

/// Tells a retry from another request. The values of variables stay out of the store, even hashed.
pub fn digest(request: &v1::CreateSessionRequest) -> String {
    let mut lasting = request.clone();
    lasting.variables.values_mut().for_each(String::clear);
    lasting.ambient_variables.clear();
    blake3::hash(&prost::Message::encode_to_vec(&lasting)).to_hex()[..32].to_owned()
}

pub fn creation(
    request: v1::CreateSessionRequest,
    digest: String,
    host: &Host,
) -> Result<Creation> {
    check_labels(&request.labels)?;
    check_size(&request)?;
    check_combination(&request)?;
    let mode = match request.mode() {
        v1::Mode::Print => Some(Mode::Print),
        v1::Mode::Json => Some(Mode::Json),
        v1::Mode::Rpc => Some(Mode::Rpc),
        v1::Mode::Unspecified => request.terminal.map(|_| Mode::Rpc),
    };
    let approve = match request.approve() {
        v1::ApprovalRule::Ask => Approve::Ask,
        v1::ApprovalRule::Never => Approve::Never,
        v1::ApprovalRule::Auto | v1::ApprovalRule::Unspecified => Approve::Auto,
    };
    let (environment, user) =
        (name("the Environment", request.environment)?, name("the user", request.user)?);
    let for_command = (!request.command.is_empty()).then(|| "plain".to_owned());
    let wishes = AgentRequest {
        selector: request.definition.map(selector).transpose()?,
        mode,
        profile: name("the profile", request.profile)?.or(for_command),
        options: request.options,
        environment: environment.as_deref(),
        has_user: user.is_some(),
    };
    let ResolvedAgent { name: agent, mode, profile, mut options } =
        host.catalog.resolve(wishes, &host.profiles)?;
    if mode == Mode::Rpc {
        inbound::check_message("the task", request.task.as_ref().map_or(0, String::len))?;
    } else if approve == Approve::Ask {
        let message = format!("nobody can be asked for an approval in {mode} mode");
        return Err(ApiError::invalid(message, "Use --mode rpc, or --approve auto or never."));
    }
    if approve != Approve::Auto {
        options.insert("approve".into(), String::new());
    }

    let variables = inbound::variables(request.variables, request.ambient_variables)?;
    let idle_timeout = request.idle_timeout.map(|time| inbound::duration("the idle timeout", time));
    let spec = Spec {
        mode,
        profile,
        command: request.command.into_iter().map(|word| OsString::from_vec(word.into())).collect(),
        options,
        cwd: inbound::path("the working directory", &request.cwd)?,
        policy: inbound::policy(request.policy.unwrap_or_default())?,
        variables: variables.named.keys().cloned().collect(),
        idle_timeout: idle_timeout.transpose()?,
        exclude: request.exclude,
        agent,
        environment,
        approve,
        user,
        no_session: request.no_session,
        terminal: request.terminal.map(inbound::terminal_size).transpose()?,
    };
    let branch = name("the branch", request.branch)?;
    let repository = Some(request.repository).filter(|repository| !repository.is_empty());
    Ok(Creation {
        spec,
        workspace: inbound::absolute_path("the workspace", &request.workspace)?,
        repository: repository
            .map(|it| Repository::new(&it, branch, &host.catalog.git_host))
            .transpose()?,
        task: request.task,
        open_input: request.open_input,
        variables,
        labels: request.labels,
        request: digest,
    })
}

fn selector(named: Named) -> Result<AgentSelector> {
    Ok(match named {
        Named::Prompt(prompt) => AgentSelector::Inline(AgentDefinition::from_prompt(prompt)),
        Named::AgentName(name) => AgentSelector::Named(name),
        Named::ManagedAgent(slug) => AgentSelector::Versioned(slug),
        Named::LocalAgent(v1::LocalAgent { name, text, by_name }) => {
            let mut definition = AgentDefinition::parse(&name, &text)?;
            definition.name = by_name.then_some(name).or(definition.name);
            AgentSelector::Inline(definition)
        }
    })
}

fn check_size(request: &v1::CreateSessionRequest) -> Result<()> {
    let texts = request
        .options
        .iter()
        .flat_map(<[_; 2]>::from)
        .chain(&request.exclude)
        .chain([&request.repository]);
    let words = texts.map(String::len).chain(request.command.iter().map(Bytes::len));
    let size = words.map(|length| length + 1).sum::<usize>()
        + request.policy.as_ref().map_or(0, prost::Message::encoded_len)
        + request.definition.as_ref().map_or(0, Named::encoded_len);
    ApiError::check_limit(
        "the size of the command, options, definition and policy",
        size,
        MAX_SETTINGS_BYTES,
    )
}

fn check_combination(request: &v1::CreateSessionRequest) -> Result<()> {
    let (has_repository, has_cwd) = (!request.repository.is_empty(), !request.cwd.is_empty());
    let is_adjusted = !request.options.is_empty() || !request.profile.is_empty();
    let is_managed = matches!(request.definition, Some(Named::ManagedAgent(_)));
    let clash = if has_repository && (has_cwd || !request.workspace.is_empty()) {
        "--repository makes its own workspace, so it takes no -C or --cwd"
    } else if !has_repository && !request.branch.is_empty() {
        "--branch needs --repository"
    } else if is_managed && (is_adjusted || has_cwd || has_repository) {
        "a managed agent takes no agent options, --profile, --cwd or --repository"
    } else if request.definition.is_some() && !request.command.is_empty() {
        "a named agent takes no command"
    } else if request.terminal.is_some() && request.command.is_empty() {
        let fix = "Name the program after `--`, as in `agentd run --tty -- pi`.";
        return Err(ApiError::invalid("--tty needs a command", fix));
    } else {
        return Ok(());
    };
    Err(ApiError::invalid(clash, "Leave one of them out."))
}
