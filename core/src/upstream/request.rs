//! What a request's key and cost are, unless the app says.

use serde_json::Value;

use crate::base::text::{letters, looks_like_token};
use crate::policy::cost::Cost;

const CREDENTIALS: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];
/// Their like in a query, however they are spelled.
const QUERY_CREDENTIALS: [&str; 3] = ["key", "api_key", "access_token"];
/// Where a language model's APIs have their input, and the most that may be generated.
const INPUTS: [&str; 4] = ["messages", "contents", "prompt", "input"];
const OUTPUT_LIMITS: [&str; 3] = ["/max_completion_tokens", "/max_output_tokens", "/max_tokens"];
const BYTES_IN_TOKEN: u64 = 4;
/// Text this long with no space in it is a picture or a file, which costs about this much whatever its length.
const BYTES_OF_DATA: usize = 4000;

/// The values of the headers that say who calls, in one order. With none of those, a credential in the query.
pub(super) fn credentials(
    headers: impl IntoIterator<Item = (impl AsRef<[u8]>, impl AsRef<[u8]>)>,
    query: &str,
) -> Vec<u8> {
    let mut found: [Vec<u8>; CREDENTIALS.len()] = Default::default();
    for (name, value) in headers {
        if let Some(index) = CREDENTIALS.iter().position(|known| name.as_ref().eq_ignore_ascii_case(known.as_bytes())) {
            found[index] = value.as_ref().trim_ascii().to_vec();
        }
    }
    let found = found.concat();
    if found.is_empty() { credential_in(query).unwrap_or_default().into() } else { found }
}

/// `?key=` may also name a thing that is asked for.
fn credential_in(query: &str) -> Option<&str> {
    let is_credential = |name| QUERY_CREDENTIALS.iter().any(|known| letters(known).eq(letters(name)));
    let mut fields = query.split('&').filter_map(|field| field.split_once('='));
    fields.find(|(name, value)| is_credential(name) && looks_like_token(value)).map(|(_, value)| value)
}

/// What a JSON body says.
#[derive(Default)]
pub(super) struct Body {
    pub model: Option<String>,
    pub cost: Cost,
}

impl Body {
    pub(super) fn read(bytes: &[u8]) -> Self {
        let is_object = bytes.trim_ascii_start().starts_with(b"{");
        let Some(json) = is_object.then(|| serde_json::from_slice::<Value>(bytes).ok()).flatten() else {
            return Self::default();
        };
        let model = json["model"].as_str().map(str::to_owned);
        if model.is_none() && INPUTS.iter().all(|name| json.get(name).is_none()) {
            return Self::default();
        }
        let most = OUTPUT_LIMITS.iter().find_map(|path| json.pointer(path)?.as_u64()).unwrap_or(0);
        let output = most.saturating_mul(json["n"].as_u64().unwrap_or(1)).min(u32::MAX.into());
        let input = text_bytes(&json).div_ceil(BYTES_IN_TOKEN);
        Self { model, cost: [("input_tokens", input), ("output_tokens", output)].into() }
    }
}

/// A number is a token, as an embedding's input may be a list of them.
fn text_bytes(json: &Value) -> u64 {
    match json {
        Value::String(text) if text.len() > BYTES_OF_DATA && text.is_ascii() && !text.contains(' ') => {
            BYTES_OF_DATA as u64
        }
        Value::String(text) => text.len() as u64,
        Value::Array(items) => items.iter().map(text_bytes).sum(),
        Value::Object(fields) => fields.values().map(text_bytes).sum(),
        Value::Number(_) => BYTES_IN_TOKEN,
        Value::Null | Value::Bool(_) => 0,
    }
}
