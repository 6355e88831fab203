//! What each resource's outputs will be once its step has run, as far as a plan can tell.

use std::collections::BTreeMap;

use super::Planner;
use crate::model::{
    Address, Block, Evaluated, Fields, ID, Missing, Record, Ref, RemoteId, Resource, Value, output_of,
};

pub(super) enum Outlook {
    /// The object is still to be made.
    Fresh,
    Present(Present),
    Blocked(Block),
}

pub(super) struct Present {
    pub id: Option<RemoteId>,
    pub outputs: Fields,
    pub adopted: bool,
    pub withheld: BTreeMap<String, Block>,
    pub stability: Stability,
}

impl Present {
    pub fn of(record: &Record, stability: Stability) -> Self {
        let Record { id, outputs, adopted, .. } = record.clone();
        Self { id, outputs, adopted, withheld: BTreeMap::new(), stability }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stability {
    Fixed,
    /// A step may add outputs.
    Growing,
    /// A step changes the outputs that the kind `renews`.
    Renewing,
    /// A step may change any output but the id.
    Shifting,
}

impl Planner<'_> {
    pub(super) fn eval(&self, resource: &Resource) -> Evaluated {
        resource.eval(self.inputs.records.get(&resource.address), &|reference| self.lookup(reference))
    }

    pub(super) fn lookup(&self, reference: &Ref) -> Result<Value, Missing> {
        let Ref { address, output, .. } = reference;
        let present = match self.outlook.get(address) {
            Some(Outlook::Present(present)) => present,
            Some(Outlook::Fresh) => return Err(Missing::Unknown),
            Some(Outlook::Blocked(block)) => return Err(Missing::Blocked(block.clone())),
            None => {
                let value = self.applied(address).and_then(|record| record.output(output));
                return value.ok_or_else(|| Missing::Blocked(not_applied(address)));
            }
        };
        if let Some(block) = present.withheld.get(output) {
            return Err(Missing::Blocked(block.clone()));
        }
        match (output_of(present.id.as_ref(), &present.outputs, output), present.stability) {
            (Some(_), Stability::Shifting) if output != ID => Err(Missing::Unknown),
            (Some(_), Stability::Renewing) if address.kind.renews.contains(&output.as_str()) => {
                Err(Missing::Unknown)
            }
            (Some(value), _) => Ok(value),
            (None, Stability::Fixed) => Err(Missing::Blocked(reference.unanswered())),
            (None, _) => Err(Missing::Unknown),
        }
    }

    /// The record of a resource that this run does not write, if others can rely on it.
    pub(super) fn applied(&self, address: &Address) -> Option<&Record> {
        self.inputs.records.get(address).filter(|record| record.phase.is_usable())
    }
}

pub(super) fn not_applied(address: &Address) -> Block {
    let scope = &address.scope;
    Block::new(
        format!("it needs {address}, which `{scope}` has not applied, or which was not ready then"),
        format!("run `orgform apply {scope}`"),
    )
}
