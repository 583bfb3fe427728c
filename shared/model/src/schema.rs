//! JSON Schemas for editors and consumers, derived from the types that are parsed or sent.
//!
//! They catch mistakes of shape. Only the parsers check meaning.

use schemars::{
    JsonSchema, Schema,
    generate::SchemaSettings,
    transform::{RecursiveTransform, Transform},
};
use serde_json::Value;

/// The schema of `T`, in draft 7 and without references, which is what most editors support.
pub fn of<T: JsonSchema>() -> Value {
    let mut settings = SchemaSettings::draft07().for_serialize();
    settings.inline_subschemas = true;
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    RecursiveTransform(tighten).transform(&mut schema);
    schema.to_value()
}

fn tighten(schema: &mut Schema) {
    // Formats such as `uint32` are not standard, and strict validators refuse them.
    if schema.get("format").is_some_and(|format| format != "date-time") {
        schema.remove("format");
    }
    // Only the mappings of users' files take `x-` keys. There, a key with no value has a meaning.
    if schema.get("patternProperties").is_some() {
        return;
    }
    // An optional key is left out when it has no value, so it is never null.
    let required = schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    let Some(Value::Object(keys)) = schema.get_mut("properties") else { return };
    for (key, property) in keys {
        if let Some(Value::Array(types)) = property.get_mut("type")
            && !required.iter().any(|name| name == key)
        {
            types.retain(|name| name != "null");
        }
    }
}
