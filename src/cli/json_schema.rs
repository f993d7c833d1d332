//! The JSON Schema of one of our types.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};

/// The schema of what we read.
pub(super) fn input<T: JsonSchema>() -> Schema {
    SchemaSettings::draft2020_12().for_deserialize().into_generator().into_root_schema_for::<T>()
}

/// The schema of what we write.
pub(super) fn output<T: JsonSchema>() -> Schema {
    SchemaSettings::draft2020_12().for_serialize().into_generator().into_root_schema_for::<T>()
}
