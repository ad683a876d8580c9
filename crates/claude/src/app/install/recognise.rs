//! Our values in Claude Code's files, known by their form.

use std::path::Path;

use client::install::{Before, Context, Found, REPLACED, Recognised, at};
use config::{Upstream, routes};
use serde_json::Value;

use crate::app::environment::{SWITCHES, is_bundle_file};
use crate::app::setup::limits::{BLOCKING_LIMIT, NO_BLOCKING_LIMIT};
use crate::app::setup::{Originals, replaced_in};
use crate::app::{additions, env};

/// The MCP server in `.claude.json`. One that `claude mcp add` has written has an `env` too.
pub fn state(content: &Value) -> Recognised {
    let program = content["mcpServers"]["pauseless"]["command"].as_str().map(Path::new);
    let is_ours = program.filter(|it| it.is_absolute()).is_some_and(|program| {
        additions::mcp_servers(program)["mcpServers"]["pauseless"]
            == content["mcpServers"]["pauseless"]
    });
    let found = is_ours.then(|| Found::Table { at: at(&["mcpServers", "pauseless"]) });
    Recognised { found: found.into_iter().collect(), ..Recognised::default() }
}

pub fn settings(content: &Value, context: &Context<'_>) -> Recognised {
    let variables = Variables {
        all: &content["env"],
        originals: Originals::of_settings(&content["env"]).unwrap_or_default(),
        replaced: replaced_in(&content["env"]),
        context,
    };
    let mut ours = Recognised::default();
    for (name, value) in variables.all.as_object().into_iter().flatten() {
        let Some(value) = value.as_str().filter(|it| variables.is_ours(name, it)) else { continue };
        ours.found
            .push(Found::Value { at: at(&["env", name]), before: variables.before(name, value) });
        ours.gateway = ours.gateway.or(routes::read_url(value).map(|(address, _)| address));
    }
    for (event, groups) in content["hooks"].as_object().into_iter().flatten() {
        for group in
            groups.as_array().into_iter().flatten().filter(|it| additions::is_our_group(it))
        {
            ours.found.push(Found::Item { at: at(&["hooks", event]), item: group.clone() });
        }
    }
    if variables.replaced.contains_key("permissions") {
        let item = additions::RECALL_TOOL.into();
        ours.found.push(Found::Item { at: at(&["permissions", "allow"]), item });
    }
    if variables.replaced.contains_key("statusLine")
        && additions::is_our_status_line(&content["statusLine"])
    {
        ours.found.push(Found::Table { at: at(&["statusLine"]) });
    }
    // Version 0.1 turned the client's idle compaction off, and noted whether the user had left it
    // on.
    let was_on = variables.all[env::USER_IDLE_COMPACTION_OFF] == "0";
    if was_on && content["idleCompaction"] == false {
        ours.found.push(Found::Value { at: at(&["idleCompaction"]), before: Before::Nothing });
    }
    ours
}

/// Whether only pauseless sets the variable of this name.
pub fn is_own_variable(name: &str) -> bool {
    [
        Originals::VARIABLE,
        REPLACED,
        env::USER_IDLE_COMPACTION_OFF,
        env::USER_AUTO_COMPACT_OFF,
        env::USER_COMPACTION_HOOK,
    ]
    .contains(&name)
}

/// The `env` of a settings file, and what it says of itself.
struct Variables<'a> {
    all: &'a Value,
    originals: Originals,
    replaced: serde_json::Map<String, Value>,
    context: &'a Context<'a>,
}

impl Variables<'_> {
    fn is_ours(&self, name: &str, value: &str) -> bool {
        if is_own_variable(name) || self.originals.0.get(name).is_some_and(|it| it.ours == value) {
            return true;
        }
        let was_set = self.replaced.contains_key(name);
        match name {
            // Any other address may be that of a proxy of the user's own.
            _ if name == env::BASE_URL || env::HTTPS_PROXY.contains(&name) => {
                routes::read_url(value).is_some_and(|(address, route)| {
                    route.is_some() || (self.context.is_gateway)(address)
                })
            }
            env::EXTRA_CA_CERTS => is_bundle_file(value.as_ref()),
            env::HOME => {
                let originals = self.all[Originals::VARIABLE].as_str().unwrap_or_default();
                (was_set || self.replaced.is_empty()) && Path::new(originals).starts_with(value)
            }
            BLOCKING_LIMIT => was_set && value == NO_BLOCKING_LIMIT.to_string(),
            _ => was_set && SWITCHES.contains(&(name, value)),
        }
    }

    fn before(&self, name: &str, value: &str) -> Before {
        if let Some(before) = self.replaced.get(name) {
            return Some(before.clone()).into();
        }
        if let Some(original) = self.originals.0.get(name).filter(|it| it.ours == value) {
            return original
                .theirs
                .clone()
                .filter(|_| original.in_settings)
                .map(Value::from)
                .into();
        }
        let Some((_, Some(id))) = routes::read_url(value) else { return Before::Nothing };
        let Some(route) = routes::load(self.context.paths, &id) else { return Before::Unknown };
        let usual = self.context.upstream;
        let theirs = match name {
            env::BASE_URL => Some(route.url)
                .filter(|url| *url != usual.url && *url != Upstream::default().url)
                .map(|url| url.as_str().trim_end_matches('/').to_owned()),
            _ => route.proxy.filter(|proxy| Some(proxy) != usual.proxy.as_ref()),
        };
        theirs.map(Value::from).into()
    }
}
