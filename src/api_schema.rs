//! Records the shape of each answer that the dashboard's page reads. The page's TypeScript types are
//! generated from that record, so the type checker sees a change that would break the page.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::json;

use crate::commands::estimate::report::Report;

#[test]
fn the_recorded_schema_is_that_of_the_answers() {
    // Comments are left out, so that rewording one needs no new record.
    let without_comments = RecursiveTransform(|schema: &mut schemars::Schema| {
        schema.remove("description");
    });
    let settings = SchemaSettings::draft07().for_serialize().with_transform(without_comments);
    let mut generator = settings.into_generator();
    gateway::describe_answers(&mut generator);
    generator.subschema_for::<Report>();
    let types = generator.take_definitions(true);
    let mut lines = Vec::from_iter(types.iter().map(|(name, it)| format!("{}: {it}", json!(name))));
    lines.sort();
    let schema =
        format!("{{\"title\": \"Api\", \"definitions\": {{\n{}\n}}}}\n", lines.join(",\n"));

    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/crates/dashboard/api.schema.json");
    if std::env::var_os("RECORD").is_some() {
        std::fs::write(path, &schema).unwrap();
    }
    let is_same = std::fs::read_to_string(path).unwrap() == schema;
    assert!(is_same, "an answer has changed. If that is meant: RECORD=1 cargo test api_schema");
}
