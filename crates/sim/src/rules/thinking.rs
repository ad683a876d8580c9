//! Thinking is bound to the prompt that it was written under.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::catalog::Binding;
use crate::digest::Digest;
use crate::error::Checked;
use crate::request::{OnMismatch, Seal};
use crate::seal::{self, CompactionSeal, Prefix, ThinkingSeal};
use crate::{ApiError, Block, Config, Request, Role};

/// The state of a walk over a request's messages, which the reply then continues.
pub(crate) struct Bound<'a> {
    request: &'a Request,
    head: Digest,
    model: Digest,
    /// The messages as they were sent.
    own: Prefix,
    /// The messages as they stood before each compaction, for the thinking of the tail.
    inherited: Vec<Prefix>,
    /// The last thinking block that reached the model.
    previous: Option<Digest>,
    pub kept: usize,
    /// The places, as message and block, of the thinking that did not reach the model.
    pub dropped: HashSet<(usize, usize)>,
    /// The reply's `input_transformations`.
    pub transformations: Vec<Value>,
}

impl<'a> Bound<'a> {
    /// `swap_due` is the number of the last request that had begun when the summary arrived. An
    /// error comes with the index of its message.
    pub fn check(
        request: &'a Request,
        config: &Config,
        swap_due: Option<u64>,
    ) -> Result<Self, (usize, ApiError)> {
        let mut bound = Self {
            request,
            head: request.head(),
            model: Digest::of(request.spec.id),
            own: Prefix::default(),
            inherited: Vec::new(),
            previous: None,
            kept: 0,
            dropped: HashSet::new(),
            transformations: Vec::new(),
        };
        let swap_due = swap_due.filter(|_| !config.unknowns.late_swap).unwrap_or(u64::MAX);
        let on_mismatch = request.params.on_mismatch().unwrap_or(match request.spec.binding() {
            Binding::RefusedOnNewAccounts if !config.new_account => OnMismatch::Allow,
            _ => OnMismatch::Error,
        });
        for (i, message) in request.messages.iter().enumerate() {
            for (j, block) in message.blocks.iter().enumerate() {
                if block.is_thinking() {
                    bound.check_block((i, j), on_mismatch, swap_due).map_err(|error| (i, error))?;
                    continue;
                }
                bound.push(message.role, block);
                if let Some(Seal::Compaction(seal, ..)) = &block.seal {
                    bound.inherit(seal);
                }
            }
            if let Some(effort) = message.effort {
                bound.extend(Role::System, Digest(effort as u64));
            }
        }
        Ok(bound)
    }

    /// Adds a block other than thinking.
    pub fn push(&mut self, role: Role, block: &Block) {
        self.extend(role, self.request.expanded(block).0);
    }

    /// Signs new thinking at this place.
    pub fn sign(&mut self, text: &str, neighbours: (bool, bool)) -> String {
        let id = Digest(fastrand::u64(..));
        seal::sign(&ThinkingSeal {
            id,
            request: self.request.number,
            text: Digest::of(text),
            model: self.model,
            account: self.request.login.account,
            head: self.head,
            prefix: self.own.digest,
            previous: self.previous.replace(id),
            neighbours,
        })
    }

    /// What a summary made here hands on to its tail. Only a binding model hands on anything.
    pub fn prefixes_for_tail(&self) -> Vec<Prefix> {
        let binds = self.request.spec.binding() != Binding::Unchecked;
        let views = [self.own].into_iter().chain(self.inherited.iter().copied());
        views.take(if binds { MAX_VIEWS } else { 0 }).collect()
    }

    fn extend(&mut self, role: Role, item: Digest) {
        self.own.push(role, item);
        for prefix in &mut self.inherited {
            prefix.push(role, item);
        }
    }

    fn inherit(&mut self, seal: &CompactionSeal) {
        let messages = &self.request.messages;
        let tail = messages.get(usize::from(messages[0].blocks.len() == 1));
        let follows = tail.is_some_and(|m| m.role != Role::System && m.role != seal.last_role);
        if follows && seal.head == self.head {
            self.inherited.clone_from(&seal.prefixes);
        }
    }

    fn check_block(
        &mut self,
        at: (usize, usize),
        on_mismatch: OnMismatch,
        swap_due: u64,
    ) -> Checked {
        let (i, j) = at;
        let (spec, blocks) = (self.request.spec, &self.request.messages[i].blocks);
        let refuse = |detail: &str| {
            Err(ApiError::invalid(format!(
                "messages.{i}.content.{j}: Invalid `signature` in `thinking` block{detail}"
            )))
        };
        let Some(Seal::Thinking(seal)) = &blocks[j].seal else { return refuse("") };
        let neighbours = (
            blocks[..j].last().is_some_and(Block::is_thinking),
            blocks.get(j + 1).is_some_and(Block::is_thinking),
        );
        let in_tail = || self.inherited.iter().any(|prefix| prefix.digest == seal.prefix);
        let in_place = seal.head == self.head
            && (seal.prefix == self.own.digest || (seal.request <= swap_due && in_tail()))
            && (self.previous.is_none() || self.previous == seal.previous)
            && seal.neighbours == neighbours;
        let (action, reason) = if seal.model != self.model {
            (OnMismatch::DropBlock, Some("model_binding_mismatch"))
        } else if spec.binds_account() && seal.account != self.request.login.account {
            (OnMismatch::DropBlock, Some("organization_binding_mismatch"))
        } else if in_place || spec.binding() == Binding::Unchecked {
            (OnMismatch::Allow, None)
        } else {
            (on_mismatch, Some("prefix_binding_mismatch"))
        };
        let kind = match action {
            OnMismatch::Error => return refuse(BOUND_ELSEWHERE),
            OnMismatch::DropBlock => {
                self.dropped.insert(at);
                "thinking_dropped"
            }
            OnMismatch::Allow => {
                self.previous = Some(seal.id);
                self.kept += 1;
                "thinking_mismatch_allowed"
            }
        };
        if let Some(reason) = reason {
            let path = format!("messages.{i}.content.{j}");
            self.transformations.push(json!({"type": kind, "path": path, "reason": reason}));
        }
        Ok(())
    }
}

const BOUND_ELSEWHERE: &str = ". The block is bound to a different conversation. Remove the block, \
    or set `thinking.block_binding.prefix_mismatch_behavior` to \"drop_block\".";

/// How many compactions one thinking block can outlast. It keeps signatures from growing.
const MAX_VIEWS: usize = 8;
