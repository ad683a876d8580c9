//! The prompt cache.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime};

use crate::digest::Digest;
use crate::request::{Marker, Ttl};
use crate::seal::Prefix;
use crate::{Content, Request, Role, Usage};

/// A request as the cache sees it: every place where a cached prefix can end.
pub(crate) struct Prompt {
    pub cuts: Vec<Cut>,
    pub min_tokens: u64,
    /// How many positions a breakpoint searches, its own included.
    pub lookback: usize,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Cut {
    pub key: Prefix,
    /// From the start of the prompt.
    pub tokens: u64,
    /// For the lookback, in which a run of tool calls or of results counts once.
    pub position: usize,
    pub marker: Option<Ttl>,
}

#[derive(Default)]
pub(crate) struct Cache {
    entries: HashMap<Digest, Entry>,
}

struct Entry {
    lifetime: Duration,
    visible_from: SystemTime,
    expires: SystemTime,
}

/// When a request began, and when its reply does.
#[derive(Clone, Copy)]
pub(crate) struct Timing {
    pub request: SystemTime,
    pub response: SystemTime,
}

impl Prompt {
    /// `dropped` are the places of thinking blocks that do not reach the model.
    pub fn of(request: &Request, dropped: &HashSet<(usize, usize)>) -> Self {
        let params = &request.params;
        let mut cuts = Vec::new();
        let mut end = Cut::default();
        let mut push =
            |end: &mut Cut, role, (digest, tokens), marker: Option<Marker>, joins: bool| {
                end.key.push(role, digest);
                end.tokens += tokens;
                end.position += usize::from(!joins);
                cuts.push(Cut { marker: marker.map(Marker::ttl), ..*end });
            };

        end.key.digest = request.login.account.then(Digest::of(request.spec.id));
        for tool in request.upfront_tools().filter(|tool| !tool.searches_web) {
            push(&mut end, Role::System, (tool.digest, tool.tokens), tool.marker, false);
        }

        let searches = request.tools.iter().any(|tool| tool.searches_web);
        let cites = request.blocks().any(|block| block.cites);
        end.key.push(Role::System, Digest::of(format!("{:?}", (&params.speed, searches, cites))));
        for block in request.system_prompt() {
            push(&mut end, Role::System, (block.digest, block.tokens), block.marker, false);
        }

        let has_images = request.blocks().any(|block| block.images > 0);
        let thinking = params.thinking.as_ref().map(|t| (t.mode, t.budget_tokens, &t.display));
        let settings = (&params.tool_choice, has_images, thinking, params.output.effort);
        end.key.push(Role::System, Digest::of(format!("{settings:?}")));
        let mut before = None;
        for (i, message) in request.messages.iter().enumerate() {
            for (j, block) in message.blocks.iter().enumerate() {
                if block.is_thinking() && dropped.contains(&(i, j)) {
                    continue;
                }
                let joins = matches!(
                    (before.replace(&block.content), &block.content),
                    (Some(Content::ToolUse { .. }), Content::ToolUse { .. })
                        | (Some(Content::ToolResult { .. }), Content::ToolResult { .. })
                );
                push(&mut end, message.role, request.expanded(block), block.marker, joins);
            }
            if let Some(effort) = message.effort {
                end.key.push(Role::System, Digest(effort as u64));
            }
        }
        if let (Some(marker), Some(last)) = (params.marker, cuts.last_mut()) {
            last.marker.get_or_insert(marker.ttl());
        }
        Self { cuts, min_tokens: request.spec.min_cached_tokens, lookback: 20 }
    }

    pub fn tokens(&self) -> u64 {
        self.cuts.last().map_or(0, |cut| cut.tokens)
    }

    fn breakpoints(&self) -> impl Iterator<Item = (usize, &Cut, Ttl)> {
        let long_enough = self.cuts.iter().enumerate().filter(|(_, c)| c.tokens >= self.min_tokens);
        long_enough.filter_map(|(i, cut)| Some((i, cut, cut.marker?)))
    }
}

impl Cache {
    /// Reads the longest prefix that can be found, and writes the breakpoints after it.
    pub fn serve(&mut self, prompt: &Prompt, timing: Timing, lifetime: Option<Duration>) -> Usage {
        let now = timing.request;
        self.entries.retain(|_, entry| entry.expires > now);
        let mut usage = Usage::default();
        for (i, breakpoint, _) in prompt.breakpoints() {
            let reach = prompt.cuts[..=i].iter().rev();
            for cut in reach.take_while(|cut| breakpoint.position - cut.position < prompt.lookback)
            {
                if let Some(entry) = self.entries.get_mut(&cut.key.digest)
                    && entry.visible_from <= now
                {
                    entry.expires = entry.expires.max(now + entry.lifetime);
                    usage.cache_read = usage.cache_read.max(cut.tokens);
                    break;
                }
            }
        }
        let mut cached = usage.cache_read;
        for (_, breakpoint, ttl) in prompt.breakpoints() {
            let (seconds, written) = match ttl {
                Ttl::FiveMinutes => (300, &mut usage.cache_write_5m),
                Ttl::OneHour => (3600, &mut usage.cache_write_1h),
            };
            *written += breakpoint.tokens.saturating_sub(cached);
            cached = cached.max(breakpoint.tokens);
            let lifetime = lifetime.unwrap_or(Duration::from_secs(seconds));
            self.entries.entry(breakpoint.key.digest).or_insert(Entry {
                lifetime,
                visible_from: timing.response,
                expires: now + lifetime,
            });
        }
        usage.input = prompt.tokens() - cached;
        usage
    }
}
