//! What a reference can name, and who asks for it.

use crate::declaration::Entry;
use crate::model::Expr;

/// The output that lists all the URLs of an app or a container.
pub const URLS: &str = "urls";

/// Something that a reference can name.
#[derive(Debug, Clone)]
pub struct Output {
    pub expr: Expr,
    pub reach: Reach,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Reach {
    Anywhere,
    /// An address inside one server's network; `None` is the only server.
    Server(Option<String>),
}

/// Something, such as an app or a stack, that is given values and keys of its own.
#[derive(Debug, Clone)]
pub struct Consumer {
    /// Such as `apps` or `workers`.
    pub section: &'static str,
    pub key: String,
    pub renamed_from: Option<String>,
    pub url: Option<String>,
    /// The server that it runs on, where it runs on a named one.
    pub server: Option<String>,
}

impl Consumer {
    /// One with no public URL, and on no named server.
    pub fn new<T>(section: &'static str, key: &str, entry: &Entry<T>) -> Self {
        Self { section, key: key.to_owned(), renamed_from: entry.former(), url: None, server: None }
    }
}
