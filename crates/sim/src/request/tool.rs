//! Tool definitions.

use serde_json::Value;

use super::Marker;
use super::fields::{only, string};
use super::tokens;
use crate::digest::Digest;
use crate::error::{Checked, require};

#[derive(Debug)]
pub(crate) struct Tool {
    pub name: String,
    pub deferred: bool,
    pub searches_web: bool,
    pub digest: Digest,
    pub tokens: u64,
    pub marker: Option<Marker>,
}

impl Tool {
    pub fn parse(mut value: Value) -> Checked<Self> {
        let marker = Marker::take(&mut value)?;
        let kind = value["type"].as_str().unwrap_or("custom");
        if kind == "custom" {
            only(&value, CUSTOM_FIELDS)?;
            require!(value["input_schema"].is_object(), "input_schema: Field required");
        }
        let deferred = value["defer_loading"] == true;
        require!(
            !(deferred && marker.is_some()),
            "cache_control: cannot be set on a tool with defer_loading"
        );
        Ok(Self {
            name: string(&value, "name")?,
            deferred,
            searches_web: kind.starts_with("web_search"),
            tokens: tokens(&value.to_string()),
            digest: Digest::of_json(value),
            marker,
        })
    }
}

const CUSTOM_FIELDS: &[&str] = &[
    "name",
    "description",
    "input_schema",
    "defer_loading",
    "strict",
    "eager_input_streaming",
    "input_examples",
    "allowed_callers",
];
