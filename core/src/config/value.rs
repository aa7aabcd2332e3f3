//! Values as people type them. Each scalar is kept as its text, so `"100"` and `100` are the same
//! limit, and a password of `0123` keeps its zero.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::{Location, Spanned};

use crate::base::error::{Error, Result};
use crate::base::range;
use crate::base::text::{choose, quote};
use crate::policy::duration::parse_duration;

pub(super) trait Located {
    fn line(&self) -> u64;
}

impl<T> Located for Spanned<T> {
    fn line(&self) -> u64 {
        self.defined.line()
    }
}

#[derive(Deserialize)]
#[serde(transparent)]
pub(crate) struct Scalar(Spanned<String>);

impl Located for Scalar {
    fn line(&self) -> u64 {
        self.0.line()
    }
}

impl Scalar {
    /// A value that the config implies, and so has on no line.
    pub(super) fn implied(value: impl ToString) -> Self {
        Self(Spanned::new(value.to_string(), Location::UNKNOWN, Location::UNKNOWN))
    }

    /// Other text on the same line.
    pub(super) fn with_text(&self, text: String) -> Self {
        Self(Spanned::new(text, self.0.referenced, self.0.defined))
    }

    pub(super) fn text(&self) -> &str {
        &self.0.value
    }

    pub(super) fn is_blank(&self) -> bool {
        self.text().trim().is_empty()
    }

    pub(super) fn flag(&self, field: &str) -> Result<bool> {
        let words = [
            ("true", true),
            ("yes", true),
            ("on", true),
            ("y", true),
            ("1", true),
            ("false", false),
            ("no", false),
            ("off", false),
            ("n", false),
            ("0", false),
        ];
        choose(field, self.text(), &words)
            .map_err(|_| Error::config(format!("{field} must be true or false, not {}", quote(self.text()))))
    }

    pub(super) fn number(&self, field: &str) -> Result<f64> {
        number(field, self.text())
    }

    pub(super) fn whole(&self, field: &str, least: u64) -> Result<u64> {
        range::whole(field, least, self.number(field)?)
    }

    pub(super) fn duration(&self, field: &str) -> Result<Duration> {
        parse_duration(field, self.text())
    }
}

pub(super) fn number(field: &str, text: &str) -> Result<f64> {
    let digits = text.trim().replace('_', "");
    // To some that is a thousand, and to others it is one.
    let is_ambiguous = digits.split_once('.').is_some_and(|(whole, rest)| whole.len() <= 3 && rest.len() == 3);
    let number = digits.parse().ok().filter(|number: &f64| number.is_finite() && !is_ambiguous);
    number.ok_or_else(|| Error::config(format!("{field} must be a whole number in plain digits, not {}", quote(text))))
}

/// A list of words, also when it is typed as one word or as `GET, POST`.
pub(crate) struct Words {
    pub items: Vec<String>,
    pub is_list: bool,
}

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct WordsVisitor;

        impl<'de> Visitor<'de> for WordsVisitor {
            type Value = Words;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Words, E> {
                let words = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty());
                Ok(Words { items: words.map(str::to_owned).collect(), is_list: false })
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Words, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Words, A::Error> {
                Ok(Words { items: present_items(items)?, is_list: true })
            }
        }

        deserializer.deserialize_any(WordsVisitor)
    }
}

pub(super) fn block_or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Option<T>, D::Error> {
    input.deserialize_any(Section { is_list: false, content: PhantomData })
}

pub(super) fn list_or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Option<T>, D::Error> {
    input.deserialize_any(Section { is_list: true, content: PhantomData })
}

/// A block or a list, which when it is empty may be written as either.
struct Section<T> {
    is_list: bool,
    content: PhantomData<T>,
}

impl<T> Section<T> {
    fn wanted(&self) -> &'static str {
        if self.is_list {
            "a list, with a dash before each item"
        } else {
            "a block of fields, each written `name: value`"
        }
    }

    /// The error does not repeat what was found, which may be a URL with a password.
    fn empty<E: de::Error>(&self, is_empty: bool) -> Result<Option<T>, E> {
        if is_empty { Ok(None) } else { Err(E::custom(format_args!("expected {}", self.wanted()))) }
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Section<T> {
    type Value = Option<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.wanted())
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        self.empty(text.is_empty())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        match self.is_list {
            true => self.empty(fields.next_key::<IgnoredAny>()?.is_none()),
            false => T::deserialize(MapAccessDeserializer::new(fields)).map(Some),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        match self.is_list {
            true => T::deserialize(SeqAccessDeserializer::new(items)).map(Some),
            false => self.empty(items.next_element::<IgnoredAny>()?.is_none()),
        }
    }
}

/// A list's items, less the bare dashes.
pub(super) fn present_items<'de, A: SeqAccess<'de>, T: Deserialize<'de>>(mut items: A) -> Result<Vec<T>, A::Error> {
    std::iter::from_fn(|| items.next_element::<Option<T>>().transpose()).filter_map(Result::transpose).collect()
}
