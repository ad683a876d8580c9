//! The options of one request for a summary.

use super::Length;
use super::findings::Earlier;

/// How to ask for a summary.
#[derive(Clone, Copy, Debug, Default)]
pub struct SummaryRequest<'a> {
    /// Asks for the API's own signed compaction, and not for an ordinary reply.
    pub signed: bool,
    /// The subject to which the user wants the summary to give most room.
    pub focus: Option<&'a str>,
    /// The value of the setting `compaction.instructions`.
    pub standing_instructions: &'a str,
    /// The instructions that the user's hooks have printed for this summary.
    pub hook_instructions: &'a str,
    /// The [project's own instructions](crate::Dialect::project_instructions) for summaries.
    pub project_instructions: &'a str,
    /// Leaves out media, and the middle of every text with more bytes than this.
    pub clip_bytes: Option<usize>,
    /// Leaves out the request's [optional fields](crate::Api::has_optional_fields).
    pub drop_optional_fields: bool,
    /// The tools that the model called when it was last asked for the summary. The request refuses
    /// each call, and asks again.
    pub refused_calls: &'a [String],
    /// Puts a reply before the instructions, for a chat template whose roles must alternate.
    pub alternate_roles: bool,
    /// The last reply was not in the form that was asked for, so the instructions repeat that form.
    pub stresses_form: bool,
    pub earlier: Option<&'a Earlier>,
    pub length: Length,
}
