//! The causes that a finding can have. An id, once released, keeps its meaning.

mod table;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::table::Cause;

/// The command that shows the driver's messages in the kernel log.
pub const KERNEL_LOG: &str = "sudo dmesg | grep -E 'NVRM|Xid'";
/// The command that reloads the driver's unified-memory module.
pub const RELOAD_UVM: &str = "sudo rmmod nvidia_uvm && sudo modprobe nvidia_uvm";

/// All that is said about a cause in general. A rule that knows the details says more.
#[derive(Debug)]
pub struct Entry {
    /// The id in reports, such as `no-kernel-image`.
    pub id: &'static str,
    /// Whose problem it usually is.
    pub scope: Scope,
    /// For the manual: what the cause means.
    pub meaning: &'static str,
    /// For the manual: how it shows.
    pub symptoms: &'static str,
    /// For the manual: what to do about it.
    pub remedy: &'static str,
    /// A finding's first line, where nothing more exact is known.
    pub summary: &'static str,
    /// How to tell this cause from others with the same symptom, by the output of `test_command`.
    pub test: &'static str,
    /// The command for that test.
    pub test_command: &'static str,
    /// A finding's fix, where nothing more exact is known.
    pub fix: &'static str,
    /// The command for that fix, if one suits every machine.
    pub fix_command: Option<&'static str>,
}

/// Makes [`Cause`] from its entries, so that no cause can lack one, and no entry a field.
macro_rules! causes {
    ($($name:ident {
        id: $id:literal,
        scope: $scope:ident,
        meaning: $meaning:literal,
        $($field:ident: $value:expr,)*
    })*) => {
        /// Why something does not run. Later releases add to this list.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
        #[non_exhaustive]
        pub enum Cause {
            $(#[doc = $meaning] #[serde(rename = $id)] $name,)*
        }

        impl Cause {
            /// Every cause, in the manual's order.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// Its entry in the catalogue.
            #[doc(hidden)]
            pub fn entry(self) -> &'static Entry {
                match self {
                    $(Self::$name => &Entry {
                        id: $id,
                        scope: Scope::$scope,
                        meaning: $meaning,
                        $($field: $value,)*
                    },)*
                }
            }
        }
    };
}
use causes;

impl Cause {
    /// The id in reports, such as `no-kernel-image`.
    pub fn id(self) -> &'static str {
        self.entry().id
    }

    /// The cause with this id.
    pub fn from_id(id: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|cause| cause.id() == id)
    }

    /// Whose problem it usually is.
    pub fn scope(self) -> Scope {
        self.entry().scope
    }

    /// What it means.
    pub fn explanation(self) -> &'static str {
        self.entry().meaning
    }

    /// Its page in the manual, in Markdown.
    pub fn page(self) -> String {
        let Entry { id, scope, meaning, symptoms, remedy, .. } = self.entry();
        format!(
            "# {id}\n\n{meaning}\n\nUsual scope: `{}`.\n\n## How it shows\n\n{symptoms}\n\n## What to do\n\n{remedy}\n",
            scope.word(),
        )
    }
}

/// Whose problem a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// An administrator's.
    Node,
    /// This user's settings.
    Environment,
    /// The program's.
    Program,
}

impl Scope {
    /// The word in reports.
    pub fn word(self) -> &'static str {
        match self {
            Self::Node => "node",
            Self::Environment => "environment",
            Self::Program => "program",
        }
    }
}
