//! `mcp`: the protocol side of the server. The operator fixes the checks, the profile and the right to commit here,
//! and no tool call can change them.

mod catalogue;
mod tools;

use std::sync::Arc;
use std::time::Duration;

use regex::bytes::{Captures, Regex};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::sync::watch;
use tools::Tools;

use super::Status;
use crate::cli::invocation::Invocation;
use crate::project::Options;
use crate::project::policy::{Policy, PolicyFlags};
use crate::support::control::Observer;
use crate::support::error::{Context as _, Error, ErrorCode, Result};

const HEARTBEAT: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(super) struct McpArgs {
    /// Let the agent land a green
    #[arg(long, visible_alias = "commit")]
    allow_commit: bool,
    #[command(flatten)]
    policy: PolicyFlags,
    #[command(flatten)]
    options: Options,
}

struct Server(Tools);

/// Tells what is running now.
struct Activity(watch::Sender<String>);

impl Observer for Activity {
    fn started(&self, what: &str) {
        self.0.send_replace(format!("running {what}"));
    }
}

pub(super) fn run(
    context: &Invocation,
    McpArgs { allow_commit, policy, options }: McpArgs,
) -> Result<Status> {
    let mut project = context.project()?;
    project.cwd = Default::default();
    let (runner, mut terms) = context.judging(project, None, policy, options)?;
    // The config is read once, and an agent may not rewrite it for the server's next start either.
    terms.protect.push(crate::project::config::FILE.into());
    terms.fixed = true;
    if Policy::new(&runner.project, &terms)?.checks.is_empty() && allow_commit {
        let hint = "or configure one with `sandbox init`";
        return Err(Error::new(ErrorCode::NoCheck, "--allow-commit needs a check: give --check CMD", hint));
    }
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().build().context("start the server")?;
    let served = runtime.block_on(async {
        let service = Server(Tools { runner, terms, allow_commit })
            .serve((well_formed_input(), tokio::io::stdout()))
            .await
            .map_err(|error| error.to_string())?;
        service.waiting().await.map_err(|error| error.to_string())
    });
    // The client is gone, so whatever still runs is stopped.
    context.control.cancel.raise();
    runtime.shutdown_timeout(Duration::from_secs(10));
    served
        .map(|_| Status::Green)
        .map_err(|why| Error::new(ErrorCode::Mcp, why, "start this from an MCP client"))
}

/// A client that cuts text may send half of a surrogate pair, and a request that does not parse would get no answer. It
/// becomes the replacement character, as in a browser.
fn well_formed_input() -> DuplexStream {
    let (input, mut pipe) = tokio::io::duplex(64 << 10);
    tokio::spawn(async move {
        let escapes = Regex::new(r"(?i-u)\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)").ok()?;
        let mut lines = BufReader::new(tokio::io::stdin()).split(b'\n');
        loop {
            let line = lines.next_segment().await.ok()??;
            let line = escapes.replace_all(&line, |found: &Captures<'_>| {
                found.get(1).map_or(&found[0], |_| br"\ufffd").to_vec()
            });
            if pipe.write_all(&[&line, &b"\n"[..]].concat()).await.is_err() {
                return Some(());
            }
        }
    });
    input
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let instructions = "Tries changes in an isolated view of the project. Send a proposal to `apply`; on a red, read the gap and send a \
            corrected one; on a green, `commit` it with its scratch and digest. After a conflict, `rebase` it.";
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("sandbox", env!("CARGO_PKG_VERSION")))
            .with_instructions(instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(catalogue::describe()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let internal = |error: &dyn std::fmt::Display| ErrorData::internal_error(error.to_string(), None);
        let (activity, mut current) = watch::channel(String::new());
        let mut tools =
            Tools { runner: self.0.runner.branch().map_err(|error| internal(&error))?, ..self.0.clone() };
        tools.runner.control.observer = Arc::new(Activity(activity.clone()));
        let cancel = tools.runner.control.cancel.clone();
        let mut work = tokio::task::spawn_blocking(move || {
            tools.call(&request.name, request.arguments.unwrap_or_default())
        });
        let mut beats = 0.0;
        let outcome = loop {
            tokio::select! {
                biased;
                _ = current.changed() => {}
                outcome = &mut work => break outcome.map_err(|error| internal(&error))?,
                () = context.ct.cancelled(), if !cancel.raised() => cancel.raise(),
                () = tokio::time::sleep(HEARTBEAT) => {}
            }
            if let Some(token) = context.meta.get_progress_token().filter(|_| !cancel.raised()) {
                beats += 1.0;
                let message = current.borrow().clone();
                let _ = context
                    .peer
                    .notify_progress(ProgressNotificationParam::new(token, beats).with_message(message))
                    .await;
            }
        };
        let (value, failed) = outcome.ok_or_else(|| ErrorData::invalid_params("no such tool", None))?;
        let mut result = CallToolResult::structured(value);
        result.is_error = Some(failed);
        Ok(result.into())
    }
}
