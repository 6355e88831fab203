//! What the vendors' expansions share: references, names, hosts, their clashes, and the finished graph.

mod context;
mod edges;
mod hosts;
mod output;
mod references;
mod site;

pub use self::context::{Cx, Expanded, Expansion, Inputs, Resolver, Vocabulary};
pub use self::output::{Consumer, Reach};
pub use self::references::{compose, reported};
pub use self::site::{Backend, Site, Target, is_within, server_label};
