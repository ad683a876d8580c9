//! The items of a view.

use std::collections::HashSet;

use conversation::view::ViewedRequest;
use wire::Splice;

use super::carry::images_of;
use super::form::Form;
use super::item::ResponsesHistory;

/// A running script can add output to its call many steps later. The API takes no output without
/// its call, so a call that was summarised is sent again before it.
pub fn splice(view: ViewedRequest<'_>) -> Splice<'_> {
    let (mut splice, history, cut) = (view.splice(), view.history, view.layout.cut);
    let prompts = view.inserted.images_from.iter().filter(|index| **index < cut);
    let images = prompts.filter_map(|index| images_of(history, *index));
    for (position, item) in (view.inserted.prefix.len()..).zip(images) {
        splice.insert(position, item);
    }
    let mut calls = HashSet::new();
    for index in (cut..view.count).filter(|_| cut > 0) {
        let detail = history.detail(index);
        if detail.call.is_none_or(|call| !calls.insert(call)) || detail.form != Form::Output {
            continue;
        }
        if let Some(call) = history.call_of(index, cut) {
            splice.insert_before(index, history.item(call).fields.without("id").to_string());
        }
    }
    splice
}
