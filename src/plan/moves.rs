//! Records that change address or place before anything is read.

use std::collections::BTreeMap;

use super::Request;
use crate::model::{Address, Desired, ID, Missing, Phase, Record, Records, Ref, Role, Value};

/// Where a replacement that was cut short is undone in the files, the earlier object is the present one again.
pub fn revive(desired: &Desired, request: &Request, records: &mut Records) {
    let replaced = records.iter().filter(|(_, record)| !record.retiring.is_empty());
    let used =
        replaced.filter_map(|(address, _)| desired.resources.get(address)).flat_map(|it| it.edges.all());
    let ids: BTreeMap<&Address, Value> =
        used.filter_map(|used| Some((used, records.get(used)?.output(ID)?))).collect();
    let recorded_id = |reference: &Ref| {
        ids.get(&reference.address).filter(|_| reference.output == ID).cloned().ok_or(Missing::Unknown)
    };
    let unsettled = records.iter_mut().filter(|(_, record)| !record.retiring.is_empty());
    for (address, record) in unsettled.filter(|(address, _)| address.kind.role == Role::Object) {
        let Some(resource) = request.wants(desired, address) else { continue };
        let fits = |each: &Record| {
            let mut fixed = resource.fields.iter().filter(|(field, _)| resource.forces_replacement(field));
            fixed.all(|(field, expr)| {
                let wanted = resource.pinned(field, Some(each)).or_else(|| expr.eval(&recorded_id).ok());
                wanted.is_none_or(|to| each.fields.get(field).map_or(to.expose().is_null(), |at| *at == to))
            })
        };
        let is_intact = |old: &Record| old.id.is_some() && old.edges != Default::default() || old.holds_data;
        let Some(place) = record.retiring.iter().position(|old| fits(old) && is_intact(old)) else {
            continue;
        };
        if record.phase != Phase::Lost && fits(record) {
            continue;
        }
        let mut retiring = std::mem::take(&mut record.retiring);
        let revived = Record { phase: Phase::Live, ..retiring.remove(place) };
        let abandoned = std::mem::replace(record, revived);
        // One whose create was never answered is found by its mark, as a duplicate.
        record.abandoned.extend(abandoned.token.clone());
        if abandoned.id.is_some() {
            retiring.push(Record { phase: Phase::Retiring, ..abandoned });
        }
        record.retiring = retiring;
    }
}

/// Follows `renamed_from`, and takes back a rename that was cut short and is no longer asked for.
pub fn apply_renames(desired: &Desired, request: &Request, records: &mut Records) {
    let is_gone = |address: &Address| !desired.resources.contains_key(address);
    let halfway = records.iter().filter(|(address, _)| is_gone(address));
    let halfway: BTreeMap<Address, Address> =
        halfway.filter_map(|(address, record)| Some((record.moved_from.clone()?, address.clone()))).collect();
    let mut moved = BTreeMap::<&Address, &Address>::new();
    for resource in request.wanted(desired) {
        let address = &resource.address;
        let declared = resource.renamed_from.as_ref().filter(|old| is_gone(old));
        // What an object holds stays with it, if that object's own rename is done and is not taken back.
        let has_its_parent = |old: &&Address| {
            let parent = records.get(old).and_then(|record| record.edges.parent.as_ref());
            parent.map(|parent| moved.get(parent).copied().unwrap_or(parent))
                == resource.edges.parent.as_ref()
        };
        let went =
            [address].into_iter().chain(declared).filter_map(|old| halfway.get(old)).filter(has_its_parent);
        let Some(old) = declared.into_iter().chain(went).find(|old| records.contains_key(old)) else {
            continue;
        };
        if !records.contains_key(address)
            && let Some(mut record) = records.remove(old)
        {
            record.moved_from.take_if(|first| first == address);
            record.moved_from.get_or_insert_with(|| old.clone());
            records.insert(address.clone(), record);
            moved.insert(old, address);
        }
    }
    if moved.is_empty() {
        return;
    }
    let follow = |address: &Address| moved.get(address).copied().unwrap_or(address).clone();
    records.values_mut().for_each(|record| record.edges.follow(follow));
}
