//! What may be said once for all the policies of a limit.

use crate::base::error::Result;
use crate::policy::definition::Policy;

/// A name and HTTP methods for the policies that have none of their own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Naming {
    /// As [`Policy::named`].
    pub name: Option<String>,
    /// As [`Policy::methods`].
    pub methods: Option<Vec<String>>,
}

impl Naming {
    /// Fills in what `policies` leave open.
    ///
    /// # Errors
    /// [`Config`](crate::ErrorKind::Config), if the name or a method is not valid.
    pub fn apply(&self, policies: Vec<Policy>) -> Result<Vec<Policy>> {
        let fill = |mut policy: Policy| {
            if let Some(name) = self.name.as_ref().filter(|_| policy.name.is_none()) {
                policy = policy.named(name)?;
            }
            match self.methods.as_ref().filter(|_| policy.methods.is_all()) {
                Some(methods) => policy.methods(methods),
                None => Ok(policy),
            }
        };
        policies.into_iter().map(fill).collect()
    }
}
