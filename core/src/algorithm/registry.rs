//! The list of algorithms.

/// Hands the list to the macro `$then`, after `$given`. Each line has a Rust file and the rules in it, the
/// Lua file, and the algorithms that follow those rules. Their names are part of Redis's keys.
macro_rules! algorithms {
    ($($then:ident)::+ $(, $given:tt)*) => {
        $($then)::+! {
            [$($given)*]
            meter::Metered<bucket::Bucket>, "bucket.lua": TokenBucket "token-bucket", LeakyBucket "leaky-bucket";
            meter::Metered<fixed::FixedWindow>, "fixed.lua": FixedWindow "fixed-window";
            meter::Metered<sliding::SlidingWindow>, "sliding.lua": SlidingWindow "sliding-window";
            meter::Metered<period::Period>, "period.lua": Period "period";
            ledger::Listed<log::SlidingLog>, "log.lua": SlidingLog "sliding-log";
            ledger::Listed<slots::Concurrent>, "slots.lua": Concurrent "concurrent";
            claims::Claims, "claims.lua": Claims "claims";
            learned::Learned<allowance::Allowance>, "allowance.lua": Allowance "allowance";
            learned::Learned<pace::Pace>, "pace.lua": Pace "pace";
        }
    };
}

macro_rules! declare {
    ([] $($_a:ident::$_b:ident $(<$_c:ident::$_d:ident>)?, $_lua:literal: $($variant:ident $name:literal),+;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        pub(crate) enum Algorithm {
            $($($variant,)+)+
        }

        impl Algorithm {
            pub(crate) const ALL: &[Self] = &[$($(Self::$variant,)+)+];

            pub(crate) fn name(self) -> &'static str {
                match self {
                    $($(Self::$variant => $name,)+)+
                }
            }
        }
    };
}

algorithms!(declare);

impl Algorithm {
    /// Whether its numbers come from a provider's answers.
    pub(crate) fn is_learned(self) -> bool {
        matches!(self, Self::Allowance | Self::Pace)
    }
}

/// `by_algorithm!(quota, R => body)` is `body`, with `R` as the rules of the quota's algorithm. It is a
/// `match`, not a trait object, so that a take is compiled whole for each.
macro_rules! by_algorithm {
    ([{ $quota:expr } $alias:ident { $body:expr }]
     $($family:ident::$wrapper:ident $(<$file:ident::$rules:ident>)?, $_lua:literal: $($variant:ident $_name:literal),+;)+) => {
        match $quota.algorithm {
            $($($crate::algorithm::Algorithm::$variant)|+ => {
                type $alias = $crate::algorithm::$family::$wrapper $(<$crate::algorithm::$file::$rules>)?;
                $body
            })+
        }
    };
    ($quota:expr, $alias:ident => $body:expr) => {
        $crate::algorithm::registry::algorithms!(crate::algorithm::registry::by_algorithm, { $quota }, $alias, { $body })
    };
}

pub(crate) use {algorithms, by_algorithm};
