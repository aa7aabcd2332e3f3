//! The forms that a config's values may take, as the JSON Schema shows them.

use std::borrow::Cow;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::words::{ALGORITHMS, COUNTS, PATH_TYPES};
use crate::http::gate::response::HeaderStyle;
use crate::limit::outage::OnStoreError;
use crate::policy::fields::KeyBy;

macro_rules! form {
    ($name:ident $(<$($parameter:ident: $bound:path),*>)?, |$generator:ident| $schema:expr) => {
        pub(crate) struct $name$(<$($parameter),*>)?(PhantomData<($($($parameter,)*)?)>);

        impl$(<$($parameter: $bound),*>)? JsonSchema for $name$(<$($parameter),*>)? {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                $schema
            }
        }
    };
}

form!(Either<A: JsonSchema, B: JsonSchema>, |generator| json_schema!({ "anyOf": [generator.subschema_for::<A>(), generator.subschema_for::<B>()] }));
form!(
    Whole,
    |_generator| json_schema!({ "type": ["integer", "string"], "pattern": "^\\s*-?[0-9_]+\\s*$", "maximum": crate::base::range::MAX_UNITS })
);
form!(Rate, |_generator| json_schema!({ "type": "string", "pattern": "/|[Pp][Ee][Rr]", "examples": ["100/minute"] }));
form!(
    Statuses,
    |_generator| json_schema!({ "type": ["integer", "string"], "pattern": "^[0-9xX, -]+$", "examples": [204, "2xx", "200-399"] })
);
form!(Variable, |_generator| json_schema!({ "type": "string", "pattern": "\\$\\{" }));
form!(Seconds, |_generator| json_schema!({ "type": ["number", "string"], "examples": [60, "1m"] }));
form!(
    Flag,
    |_generator| json_schema!({ "anyOf": [{ "type": "boolean" }, { "enum": ["true", "false", "yes", "no", "on", "off"] }] })
);
form!(AlgorithmWord, |_generator| one_of(&ALGORITHMS));
form!(CountWord, |_generator| one_of(&COUNTS));
form!(PathTypeWord, |_generator| one_of(&PATH_TYPES));
form!(KeyTypeWord, |_generator| one_of(&KeyBy::WORDS));
form!(HeaderStyleWord, |_generator| one_of(&HeaderStyle::WORDS));
form!(OnStoreErrorWord, |_generator| one_of(OnStoreError::GATE_WORDS));

/// For the fields that take one of a few words.
fn one_of<T>(words: &[(&str, T)]) -> Schema {
    json_schema!({ "type": "string", "enum": Vec::from_iter(words.iter().map(|(word, _)| word)) })
}
