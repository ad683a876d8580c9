//! Keeping the images that the user has attached, as Codex's own compaction does.

use conversation::{BYTES_PER_TOKEN, History, Role};

use crate::api::form::Form;
use crate::api::item::{Block, MEDIA_TOKENS, ResponsesHistory};

/// Chooses the newest prompts before `cut` whose images fit. Returns their indexes, oldest first,
/// and the weight of their images.
pub fn choose(history: &History, cut: usize, window: u64) -> (Vec<usize>, u64) {
    let (mut chosen, mut tokens, mut bytes) = (Vec::new(), 0, 0);
    for index in (0..cut).rev() {
        let count = u64::from(history.media_count(index..index + 1));
        if count == 0 || history.detail(index).form != Form::Message(Role::User) {
            continue;
        }
        // The newest prompt with images is likely the task, so it may take more than older ones.
        let max_tokens = if chosen.is_empty() { window / 6 } else { MAX_TOKENS.min(window / 25) };
        bytes += history.bytes(index..index + 1);
        if tokens + count * MEDIA_TOKENS > max_tokens || bytes > MAX_BYTES {
            break;
        }
        tokens += count * MEDIA_TOKENS;
        chosen.insert(0, index);
    }
    (chosen, tokens * BYTES_PER_TOKEN)
}

/// The prompt at `index` with only its images. Its words stand in the dialogue, in their order.
pub fn images_of(history: &History, index: usize) -> Option<String> {
    let item = history.item(index);
    let keep: Vec<_> = item.blocks.iter().map(Block::is_image).collect();
    keep.contains(&true).then(|| item.with_only(&keep))
}

const MAX_TOKENS: u64 = 4_000;
/// A swap must still make a request fit that has too many bytes.
const MAX_BYTES: u64 = 20_000_000;
