//! Reads every page of an issuer's list of keys.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value as Json;
use url::Url;

use super::Key;
use super::client::{Service, Setback};
use super::template::{Request, Template};
use crate::http::{Resend, Response};
use crate::kinds::issuer::{KEY, Step};
use crate::model::{Error, Value, sha256_hex};

/// Bounds a service whose every page links to a new one.
const MOST_PAGES: usize = 10_000;

/// The keys that a list showed, indexed because a whole fleet looks in it.
#[derive(Default)]
pub struct Listing {
    by_id: HashMap<String, Key>,
    by_name: BTreeMap<String, Vec<Key>>,
    /// The whole reply was `null`, which some services send for an empty list, and others for a fault.
    pub is_null: bool,
}

impl Listing {
    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    /// The listed key with the same id, which may be another's.
    pub fn under_id(&self, key: &Key) -> Option<&Key> {
        self.by_id.get(&key.id_text())
    }

    pub fn shows(&self, key: &Key) -> bool {
        self.under_id(key).is_some_and(|listed| key.is(listed))
    }

    /// The keys whose names start with `prefix`.
    pub fn named(&self, prefix: &str) -> Vec<Key> {
        let from = self.by_name.range(prefix.to_owned()..);
        from.take_while(|(name, _)| name.starts_with(prefix)).flat_map(|(_, keys)| keys.clone()).collect()
    }

    fn add(&mut self, key: Key) {
        if self.by_id.insert(key.id_text(), key.clone()).is_none() {
            self.by_name.entry(key.name.clone()).or_default().push(key);
        }
    }
}

impl Service {
    pub fn lists(&self) -> bool {
        Template::new(&self.fields, Step::List).is_declared()
    }

    /// The list request, filtered by `name` if the issuer filters.
    pub fn list_request(&self, name: &str) -> Result<Request, Error> {
        Template::new(&self.fields, Step::List).fill(&Key { name: name.to_owned(), ..Key::default() })
    }

    /// The same for all keys that can share the reply to `request`.
    pub fn list_identity(&self, request: &Request) -> String {
        let headers =
            Vec::from_iter(self.fields.under(KEY.headers).map(|(name, value)| (name, value.expose())));
        let shared = (headers, self.fields.value(KEY.list_reply).map(Value::expose));
        sha256_hex(serde_json::json!([self.url, request.method.as_str(), request.path, shared]).to_string())
    }

    /// The inner error is a 404, which is also what a list under a registration gives while there is none.
    pub async fn list(&self, request: &Request) -> Result<Result<Listing, Response>, Setback> {
        let pointers = self.fields.need(KEY.list_reply)?;
        let mut listing = Listing::default();
        let mut seen = HashSet::new();
        let mut next = Some(self.url_of(request)?);
        while let Some(url) = next {
            if !seen.insert(url.clone()) || seen.len() > MOST_PAGES {
                return Err(self.unusable("has pages that never end", "next").into());
            }
            let reply = self.send(request, &url, Resend::Safe).await?;
            if !reply.is_success() {
                let is_first = reply.status == 404 && seen.len() == 1;
                return if is_first { Ok(Err(reply)) } else { Err(self.setback(request, &reply)) };
            }
            let page: Json = reply
                .json()
                .map_err(|error| Error::from(error).during(format!("listing the keys of {}", self.label)))?;
            listing.is_null |= page.is_null();
            let items = match page.pointer(&pointers.items) {
                Some(Json::Array(items)) => items.as_slice(),
                Some(Json::Null) => &[],
                _ => {
                    return Err(self
                        .unusable(&format!("has no array at `{}`", pointers.items), "items")
                        .into());
                }
            };
            for item in items {
                let id = Key::id_from(item.pointer(&pointers.id)).ok_or_else(|| {
                    self.unusable(&format!("has a key with no id at `{}`", pointers.id), "id")
                })?;
                let name = item.pointer(&pointers.name).and_then(Json::as_str).unwrap_or_default();
                listing.add(Key { id, name: name.to_owned() });
            }
            next = self.next_page(&url, pointers.next.as_deref().and_then(|next| page.pointer(next)))?;
        }
        Ok(Ok(listing))
    }

    pub async fn list_by(&self, name: &str) -> Result<Listing, Setback> {
        let request = self.list_request(name)?;
        self.list(&request).await?.map_err(|reply| self.setback(&request, &reply))
    }

    fn next_page(&self, current: &Url, link: Option<&Json>) -> Result<Option<Url>, Error> {
        let Some(link) = link.filter(|link| !link.is_null() && **link != "" && **link != false) else {
            return Ok(None);
        };
        let link =
            link.as_str().filter(|link| link.contains(['/', '?'])).and_then(|link| current.join(link).ok());
        let link =
            link.ok_or_else(|| self.unusable("names its next page by something other than a URL", "next"))?;
        if link.host() != current.host() || link.port() != current.port() {
            return Err(self.unusable("has its next page on another host, which is never followed", "next"));
        }
        // A service behind a tunnel sees plain HTTP and writes its links so, which must not end the encryption.
        let mut next = current.clone();
        next.set_path(link.path());
        next.set_query(link.query());
        Ok(Some(next))
    }

    fn unusable(&self, problem: &str, pointer: &str) -> Error {
        Error::new(format!("the list of {} {problem}", self.label))
            .hint(format!("check the issuer's `list.{pointer}`"))
    }
}
