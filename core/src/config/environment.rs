//! `${VAR}` in the `cache` block, which keeps addresses and passwords out of the file.

use std::env::{self, VarError};

use crate::base::error::{Error, Result};

/// `text` with each `${VAR}` and `${VAR:-default}` replaced. `$${` is a plain `${`, and so is any other `$`,
/// since passwords have them. Errors repeat nothing but a variable's name.
pub(super) fn expand(text: &str) -> Result<String> {
    expand_with(text, |name| env::var(name))
}

fn expand_with(mut rest: &str, variable: impl Fn(&str) -> Result<String, VarError>) -> Result<String> {
    let malformed = || Error::config("write a variable as ${NAME} or ${NAME:-default}, and a plain ${ as $${");
    let mut expanded = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        expanded += before;
        if before.ends_with('$') {
            expanded.push('{');
            rest = after;
            continue;
        }
        let (reference, after) = after.split_once('}').ok_or_else(malformed)?;
        let (name, default) = reference.split_once(":-").map_or((reference, None), |(name, text)| (name, Some(text)));
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Err(malformed());
        }
        let problem = |what| Err(Error::config(format!("the environment variable {name} {what}")));
        match (variable(name), default) {
            (Ok(value), _) if !value.trim().is_empty() => expanded += &value,
            (Err(VarError::NotUnicode(_)), _) => return problem("is not UTF-8".to_owned()),
            (_, Some(default)) => expanded += default,
            (Err(_), None) => return problem("is not set".to_owned()),
            // A blank URL would quietly mean no Redis, and Compose passes an unset variable on as a blank one.
            (Ok(_), None) => return problem(format!("is blank; if it may be, write ${{{name}:-}}")),
        }
        rest = after;
    }
    Ok(expanded + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(text: &str) -> String {
        let variable = |name: &str| match name {
            "HOST" => Ok("db".to_owned()),
            "NESTED" => Ok("${HOST}".to_owned()),
            "BLANK" => Ok(String::new()),
            _ => Err(VarError::NotPresent),
        };
        expand_with(text, variable).unwrap_or_else(|error| error.to_string())
    }

    #[test]
    fn variables_are_replaced_once_and_other_dollars_stay() {
        let texts = ["redis://${HOST}:${PORT:-6380}", "${BLANK:-}", "${NESTED}", "pa$$word$HOST", "$${HOST}"];
        assert_eq!(texts.map(expanded), ["redis://db:6380", "", "${HOST}", "pa$$word$HOST", "${HOST}"]);
    }

    #[test]
    fn a_missing_value_is_an_error_that_shows_no_secret() {
        assert_eq!(expanded("redis://:hunter2@${PLACE}"), "the environment variable PLACE is not set");
        assert!(expanded("${BLANK}").contains("BLANK is blank"));
        for malformed in ["${hunter2", "${hunter2!}", "hunter2${}"] {
            assert!(expanded(malformed).starts_with("write a variable as"));
        }
    }
}
