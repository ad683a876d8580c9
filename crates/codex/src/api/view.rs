//! The items of a view.

use std::collections::HashSet;

use conversation::view::ViewedRequest;
use wire::Splice;

use super::form::Form;
use super::item::ResponsesHistory;

/// A running script can add output to its call many steps later. The API takes no output without
/// its call, so a call that was summarised is sent again before it.
pub fn splice(view: ViewedRequest<'_>) -> Splice<'_> {
    let (mut splice, history, cut) = (view.splice(), view.history, view.layout.cut);
    let mut calls = HashSet::new();
    for index in (cut..view.count).filter(|_| cut > 0) {
        let detail = history.detail(index);
        if detail.call.is_none_or(|call| !calls.insert(call)) || detail.form != Form::Output {
            continue;
        }
        let is_its_call = |earlier: &usize| {
            let earlier = history.detail(*earlier);
            earlier.form == Form::Call && earlier.call == detail.call
        };
        if let Some(call) = (0..cut).rfind(is_its_call) {
            splice.insert_before(index, history.item(call).fields.without("id").to_string());
        }
    }
    splice
}
