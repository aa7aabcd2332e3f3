//! Which keys may share a call.

/// From the widest to the narrowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grouping {
    /// Any: they are all on one server.
    Together,
    /// Those with the same hash tag: a cluster, or a proxy that honours tags.
    ByTag,
    /// None: a proxy may have put each on another shard.
    ByKey,
}

impl Grouping {
    pub(super) const ALL: [Self; 3] = [Self::Together, Self::ByTag, Self::ByKey];

    /// Equal for keys that may share a call.
    pub fn group_of(self, key: &str) -> &str {
        match self {
            Self::Together => "",
            Self::ByTag => hash_tag(key),
            Self::ByKey => key,
        }
    }

    pub fn allows<'a>(self, keys: impl Iterator<Item = &'a str>) -> bool {
        let mut groups = keys.map(|key| self.group_of(key));
        self == Self::Together || groups.next().is_none_or(|first| groups.all(|group| group == first))
    }
}

/// What a cluster hashes: the text in the first pair of braces or, if that is empty, the whole key.
pub(super) fn hash_tag(key: &str) -> &str {
    let tag = key.split_once('{').and_then(|(_, rest)| rest.split_once('}')).map(|(tag, _)| tag);
    tag.filter(|tag| !tag.is_empty()).unwrap_or(key)
}
