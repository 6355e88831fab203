//! Whole lists, across pages, indexed by what holds each row.

use std::collections::{BTreeSet, HashMap};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use super::api::{Api, INSTANCE, Service};
use super::failure::Failure;
use crate::http::Method;
use crate::model::{Error, Fault, Field, Has, Probe};

/// The most that a default installation allows, and its default, for one that allows less.
const LARGE_PAGE: usize = 1000;
const SMALL_PAGE: usize = 100;
const LIMIT_EXCEEDED: &str = "QUERY-4M0fs";
const ATTEMPTS: usize = 4;
/// More than any instance needs, so a list that goes on beyond it never ends.
const MOST_PAGES: usize = 1000;

pub struct List {
    pub service: Service,
    pub method: &'static str,
    pub style: Style,
    /// Pages are taken by offset, which needs an order that holds from one to the next. It is empty
    /// where the method offers no choice.
    pub order: &'static str,
}

/// The organization and the path of a v1 list, which stand in for the service.
type V1<'a> = Option<(Option<&'a str>, &'a str)>;

const SEARCH: List = List { service: INSTANCE, method: "_search", style: Style::Old, order: "" };

impl List {
    pub fn malformed(&self) -> Error {
        Error::new(format!("ZITADEL's reply to {} does not have the expected shape", self.method))
            .hint("check that the URL leads to ZITADEL 4.13 or later")
    }
}

#[derive(Clone, Copy)]
pub enum Style {
    /// `query` and `queries` in; `details` and `result` out.
    Old,
    /// `pagination` and `filters` in; `pagination` and the named list out.
    New(&'static str),
}

/// A row of a list that spans all organizations.
pub trait Row: DeserializeOwned + Send {
    const LIST: List;
    /// The id or name by which the row is looked up.
    fn holder(&self) -> &str;
    /// Filters that keep at least the rows of these holders.
    fn filters(holders: &[&str]) -> Vec<Json>;
}

/// The filter for a list that can be narrowed only to a single holder.
pub fn if_one(holders: &[&str], filter: impl Fn(&str) -> Json) -> Vec<Json> {
    match holders {
        [only] => vec![filter(only)],
        _ => Vec::new(),
    }
}

/// Another object, as a row names it.
#[derive(Deserialize)]
pub struct Named {
    pub id: String,
}

pub struct Index<T, G> {
    field: Field<G, String>,
    rows: HashMap<String, Vec<T>>,
}

impl<T, G> Index<T, G> {
    pub fn of<K: Has<G>>(&self, probe: &Probe<K>) -> impl Iterator<Item = &T> {
        probe.fields.get(self.field).and_then(|holder| self.rows.get(holder)).into_iter().flatten()
    }
}

impl Api {
    /// One list for all the probes, each of which names its holder in `field`.
    pub async fn index<T: Row, G>(
        &self,
        probes: &[Probe<impl Has<G>>],
        field: Field<G, String>,
    ) -> Result<Index<T, G>, Error> {
        let holders: BTreeSet<&str> =
            probes.iter().map(|probe| probe.fields.need(field)).collect::<Result<_, _>>()?;
        let filters = T::filters(&Vec::from_iter(holders));
        let mut rows = HashMap::<String, Vec<T>>::new();
        for row in self.list::<T>(&T::LIST, json!({}), filters).await? {
            rows.entry(row.holder().to_owned()).or_default().push(row);
        }
        Ok(Index { field, rows })
    }

    /// `request` holds whatever the method needs besides paging and filters.
    pub async fn list<T: DeserializeOwned>(
        &self,
        list: &List,
        request: Json,
        filters: Vec<Json>,
    ) -> Result<Vec<T>, Error> {
        self.rows(list, None, request, filters).await
    }

    /// A list of v1, in one organization or else in the instance.
    pub async fn search<T: DeserializeOwned>(
        &self,
        org: Option<&str>,
        path: &str,
        filters: Vec<Json>,
    ) -> Result<Vec<T>, Error> {
        self.rows(&SEARCH, Some((org, &format!("{path}/_search"))), json!({}), filters).await
    }

    async fn rows<T: DeserializeOwned>(
        &self,
        list: &List,
        v1: V1<'_>,
        mut request: Json,
        filters: Vec<Json>,
    ) -> Result<Vec<T>, Error> {
        if !list.order.is_empty() {
            request["sortingColumn"] = list.order.into();
        }
        if !filters.is_empty() {
            request[if matches!(list.style, Style::Old) { "queries" } else { "filters" }] = filters.into();
        }
        let mut limit = LARGE_PAGE;
        for _ in 0..ATTEMPTS {
            match self.pages(list, v1, request.clone(), limit).await {
                Ok(Some(rows)) => return serde_json::from_value(rows.into()).map_err(|_| list.malformed()),
                Ok(None) => {}
                Err(failure) if failure.has_id(LIMIT_EXCEEDED) && limit > SMALL_PAGE => limit = SMALL_PAGE,
                Err(failure) => return Err(failure.into()),
            }
        }
        Err(Error::of(Fault::Unknown, format!("ZITADEL's {} kept changing while it was read", list.method))
            .hint("run the command again"))
    }

    /// None if the list shrank between two pages, since a row may then have been skipped.
    async fn pages(
        &self,
        list: &List,
        v1: V1<'_>,
        mut request: Json,
        limit: usize,
    ) -> Result<Option<Vec<Json>>, Failure> {
        let (window, summary, name) = match list.style {
            Style::Old => ("query", "details", "result"),
            Style::New(name) => ("pagination", "pagination", name),
        };
        let (mut rows, mut expected) = (Vec::new(), 0);
        for _ in 0..MOST_PAGES {
            request[window] = json!({"offset": rows.len().to_string(), "limit": limit, "asc": true});
            let mut reply: serde_json::Map<String, Json> = match v1 {
                Some((org, path)) => self.v1(org, Method::POST, path, Some(&request)).await?,
                None => self.call(list.service, list.method, &request).await?,
            };
            let page = match reply.remove(name) {
                Some(Json::Array(page)) => page,
                None => Vec::new(),
                Some(_) => return Err(list.malformed().into()),
            };
            // An empty list is left out, and so is its total, but never the summary that would hold it.
            let summary = reply.get(summary).filter(|it| it.is_object()).ok_or_else(|| list.malformed())?;
            let total = match &summary["totalResult"] {
                Json::Null if page.is_empty() => 0,
                Json::String(total) => total.parse().map_err(|_| list.malformed())?,
                total => usize::deserialize(total).map_err(|_| list.malformed())?,
            };
            if total < expected || page.is_empty() && rows.len() < total {
                return Ok(None);
            }
            expected = total;
            rows.extend(page);
            if rows.len() >= total {
                return Ok(Some(rows));
            }
        }
        let endless = Error::new(format!("ZITADEL's {} does not end", list.method));
        Err(endless.hint("check that the URL leads to ZITADEL itself").into())
    }
}
