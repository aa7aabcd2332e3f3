//! The routes that traffic is told apart by: the config's, or else the first segment of each path.

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use ratewell::{KeyBy, PolicySummary, RouteSummary};

pub(super) type RouteId = u32;

/// Requests that belong to no route.
pub(super) const ELSEWHERE: RouteId = 0;
/// Scanners and link shorteners make up paths without end.
const MOST_SEGMENTS: usize = 4096;
const LONGEST_SEGMENT: usize = 64;

pub(super) enum Routes {
    Configured(Vec<RouteSummary>),
    Segments(IndexSet<Box<str>, RandomState>),
}

impl Routes {
    pub(super) fn new(configured: Vec<RouteSummary>) -> Self {
        if configured.is_empty() { Self::Segments(IndexSet::default()) } else { Self::Configured(configured) }
    }

    /// `matched` is the config's route for the path, if it has one.
    pub(super) fn identify(&mut self, matched: Option<usize>, path: &str) -> RouteId {
        let index = match self {
            Self::Configured(_) => matched,
            Self::Segments(known) => path.split('/').find(|segment| !segment.is_empty()).and_then(|segment| {
                let is_new_route = |known: &IndexSet<_, _>| known.len() < MOST_SEGMENTS && is_plain(segment);
                known.get_index_of(segment).or_else(|| is_new_route(known).then(|| known.insert_full(segment.into()).0))
            }),
        };
        index.map_or(ELSEWHERE, |index| index as RouteId + 1)
    }

    pub(super) fn configured(&self, id: RouteId) -> Option<&RouteSummary> {
        match self {
            Self::Configured(routes) => routes.get(id.checked_sub(1)? as usize),
            Self::Segments(_) => None,
        }
    }

    pub(super) fn name(&self, id: RouteId) -> String {
        match (self, id.checked_sub(1)) {
            (_, None) => "(other paths)".to_owned(),
            (Self::Configured(routes), Some(index)) => routes[index as usize].name.clone(),
            (Self::Segments(known), Some(index)) => format!("/{}", known[index as usize]),
        }
    }
}

/// What tells clients apart under a rule. A policy that counts everybody as one does not.
pub(super) fn client_key_type(policies: &[PolicySummary]) -> KeyBy {
    policies.iter().map(|policy| &policy.key_by).find(|key_by| **key_by != KeyBy::Global).cloned().unwrap_or_default()
}

/// Whether a config would take the segment as it stands: no escape, no template and no dots alone.
fn is_plain(segment: &str) -> bool {
    segment.len() <= LONGEST_SEGMENT
        && segment.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte))
        && !segment.trim_matches('.').is_empty()
}
