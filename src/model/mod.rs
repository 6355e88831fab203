//! The types that every other part shares.

mod address;
pub mod assembly;
mod check;
mod diagnostic;
mod driver;
mod encoding;
mod error;
mod expr;
mod kind;
pub mod kinds;
mod mark;
mod observation;
mod ports;
mod record;
mod release;
mod repair;
mod resource;
mod scope;
mod secrecy;
pub mod stores;
pub mod template;
mod value;

pub use self::{address::*, check::*, driver::*, error::*, expr::*, kind::*, mark::*};
pub use self::{observation::*, record::*, release::*, repair::*, resource::*, value::*};
pub use diagnostic::{Diagnostic, SourceFile, Span, did_you_mean, is_obeyed, printable};
pub use encoding::normalised_text;
pub use ports::Published;
pub use scope::{Names, ScopeName, is_dns_label};
