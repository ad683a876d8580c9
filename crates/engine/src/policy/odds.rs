//! How likely the user is to come back.

use serde::{Deserialize, Serialize};

use super::Reply;
use super::idle::Spell;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Habits {
    prompts: u32,
}

impl Habits {
    pub fn handle_reply(&mut self, reply: &Reply, _spell: &Spell, _last: Option<&Reply>) {
        self.prompts += u32::from(reply.after_prompt);
    }

    pub fn read_pays(&self, spell: &Spell) -> bool {
        spell.reads < if spell.tool_pending { 12 } else { 2 }
    }
}
