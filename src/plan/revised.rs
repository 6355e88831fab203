//! The records that a plan has brought up to date from its reads. They are kept apart from the many that stay
//! as they are stored.

use std::collections::BTreeMap;

use crate::model::{Address, Record, Records};

/// `None` stands for a record that is dropped.
#[derive(Debug, Clone, Default)]
pub struct RevisedRecords(BTreeMap<Address, Option<Record>>);

impl RevisedRecords {
    /// The record that the apply starts from.
    pub fn get<'a>(&'a self, stored: &'a Records, address: &Address) -> Option<&'a Record> {
        self.0.get(address).map_or_else(|| stored.get(address), Option::as_ref)
    }

    /// All the records that the apply starts from.
    pub fn over<'a>(&'a self, stored: &'a Records) -> impl Iterator<Item = (&'a Address, &'a Record)> {
        let unchanged = stored.iter().filter(|(address, _)| !self.0.contains_key(address));
        unchanged.chain(self.0.iter().filter_map(|(address, record)| Some((address, record.as_ref()?))))
    }

    pub(super) fn edit(&mut self, stored: &Records, address: &Address) -> &mut Option<Record> {
        self.0.entry(address.clone()).or_insert_with(|| stored.get(address).cloned())
    }

    pub(super) fn set(&mut self, address: &Address, record: Option<Record>) {
        self.0.insert(address.clone(), record);
    }
}
