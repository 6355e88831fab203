//! Who holds each object, and who uses each resource. Many plans never ask, so each index is built
//! on first use.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Inputs;
use crate::model::{Address, Kind, RemoteId};

pub(super) struct Relations<'a> {
    inputs: &'a Inputs<'a>,
    holders: OnceCell<BTreeMap<(&'a RemoteId, Kind), &'a Address>>,
    users: OnceCell<HashMap<&'a Address, BTreeSet<&'a Address>>>,
}

impl<'a> Relations<'a> {
    pub fn new(inputs: &'a Inputs<'a>) -> Self {
        Self { inputs, holders: OnceCell::new(), users: OnceCell::new() }
    }

    /// The resource whose record holds the object, as its present one or as one that is retiring.
    pub fn holder(&self, kind: Kind, id: &RemoteId) -> Option<&'a Address> {
        let holders = self.holders.get_or_init(|| {
            let ids = self.inputs.records.iter().flat_map(|(address, record)| {
                let generations = std::iter::once(record).chain(&record.retiring);
                generations.filter_map(move |record| Some(((record.id.as_ref()?, address.kind), address)))
            });
            ids.collect()
        });
        holders.get(&(id, kind)).copied()
    }

    /// The resources that take values from this one, or need it, by the files or by state.
    pub fn users(&self, address: &Address) -> impl Iterator<Item = &'a Address> + use<'a, '_> {
        let users = self.users.get_or_init(|| {
            let Inputs { desired, records, request, .. } = *self.inputs;
            let declared = request.wanted(desired).map(|resource| (&resource.address, &resource.edges));
            let recorded = records.iter().flat_map(|(address, record)| {
                std::iter::once(record).chain(&record.retiring).map(move |each| (address, &each.edges))
            });
            let mut users = HashMap::<_, BTreeSet<_>>::new();
            for (user, edges) in declared.chain(recorded) {
                for used in edges.all() {
                    users.entry(used).or_default().insert(user);
                }
            }
            users
        });
        users.get(address).into_iter().flatten().copied()
    }
}
