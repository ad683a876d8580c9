//! Reading the fields of a request's JSON as strictly as the API does.

use serde_json::Value;

use crate::ApiError;
use crate::error::Checked;

pub(crate) fn string(value: &Value, field: &str) -> Checked<String> {
    let text = value[field].as_str().map(str::to_owned);
    text.ok_or_else(|| ApiError::invalid(format!("{field}: Field required")))
}

/// Refuses any field but `type` and those given.
pub(super) fn only(value: &Value, allowed: &[&str]) -> Checked {
    let mut fields = value.as_object().into_iter().flat_map(|fields| fields.keys());
    let extra = fields.find(|field| *field != "type" && !allowed.contains(&field.as_str()));
    extra.map_or(Ok(()), |field| Err(ApiError::extra_input(field)))
}

pub(crate) fn tokens(text: &str) -> u64 {
    text.len().div_ceil(4) as u64
}
