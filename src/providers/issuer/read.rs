//! Which of a resource's keys are live, as far as its issuer can say.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Key;
use super::client::{Client, Service};
use super::list::Listing;
use super::template::Template;
use crate::kinds::issuer::{KEY, KEY_NAME, KeyKind, Step};
use crate::model::{Claim, Error, Memo, Object, Observation, Probe, Values};

/// A list's keys, or the 404 that it gave.
type Listed = Arc<Result<Listing, Error>>;

pub async fn read(
    client: &Client,
    memo: &Memo,
    probe: &Probe<KeyKind>,
) -> Result<Observation<KeyKind>, Error> {
    // A key whose record names no keeper is taken to be with the present one.
    let keeper = probe
        .record
        .as_ref()
        .and_then(|record| record.fields.get(KEY.kept_by))
        .or(probe.fields.get(KEY.kept_by));
    let fields = Values::new().with(KEY.kept_by, keeper);
    let recorded =
        || probe.recorded_id().map(|id| Object::new(id.clone(), Claim::Unmarkable, fields.clone()));
    if !Template::new(&probe.fields, Step::List).is_declared() {
        return Ok(Observation::of(recorded()));
    }
    let service = client.service(&probe.address, probe.fields.clone())?;
    let error = match (Reader { service: &service, memo, probe }).find().await {
        Ok(Ok((live, others))) => {
            return Ok(Observation::of(recorded().filter(|_| live).into_iter().chain(others)));
        }
        Ok(Err(not_found)) => not_found,
        // The plan may be the very one that repairs the issuer, or that moves away from it.
        Err(error) if service.is_hosted() || !probe.declared => error,
        Err(error) => return Err(error),
    };
    let warning =
        recorded().map(|_| format!("the key is taken to be live, since it cannot be listed: {error}"));
    Ok(Observation { warnings: warning.into_iter().collect(), ..Observation::of(recorded()) })
}

struct Reader<'a> {
    service: &'a Service,
    memo: &'a Memo,
    probe: &'a Probe<KeyKind>,
}

impl Reader<'_> {
    /// Whether the recorded key is live, and the other keys that bear this resource's mark.
    async fn find(&self) -> Result<Result<(bool, Vec<Object<KeyKind>>), Error>, Error> {
        let Probe { mark, record, .. } = self.probe;
        let held = record.as_ref().and_then(|record| Key::held(&record.outputs, &record.notes));
        let (mut live, mut others) = (false, BTreeMap::new());
        for name in self.names(held.as_ref()) {
            let listed = self.list(&name).await?;
            let listing = match listed.as_ref() {
                Ok(listing) => listing,
                Err(not_found) => return Ok(Err(not_found.clone())),
            };
            if listing.is_null && held.is_some() {
                return Ok(Err(Error::new(format!("{} answered `list` with `null`", self.service.label))));
            }
            // A stray `[]` must not make state forget a live key, and revoking one that is gone is harmless.
            let doubtful = listing.is_empty() && !self.probe.declared;
            live |= held.as_ref().is_some_and(|held| doubtful || listing.shows(held));
            let marked = listing.named(&mark.key_prefix()).into_iter();
            let marked = marked.filter(|key| !held.as_ref().is_some_and(|held| held.is(key)));
            others.extend(marked.map(|key| (key.remote_id(), key)));
        }
        let object = |(id, key): (_, Key)| Object {
            outputs: key.outputs(),
            notes: key.notes(),
            ..Object::new(id, mark.claim_key(&key.name), self.probe.fields.clone())
        };
        Ok(Ok((live, others.into_iter().map(object).collect())))
    }

    /// What to filter by. Where state knows no name, a filter that searches still finds the mark.
    fn names(&self, held: Option<&Key>) -> Vec<String> {
        let Probe { mark, record, fields, .. } = self.probe;
        let Some(record) = record.as_ref().filter(|_| Template::new(fields, Step::List).carries(KEY_NAME))
        else {
            return vec![mark.key_prefix()];
        };
        let unanswered = record.token.iter().filter(|_| held.is_none()).chain(&record.abandoned);
        held.map(|held| held.name.clone())
            .into_iter()
            .chain(unanswered.map(|token| mark.key_name(token)))
            .collect()
    }

    async fn list(&self, name: &str) -> Result<Listed, Error> {
        let request = self.service.list_request(name)?;
        let fetch = async {
            Ok(self.service.list(&request).await?.map_err(|reply| self.service.refusal(&request, &reply)))
        };
        self.memo.once(format!("issuer list {}", self.service.list_identity(&request)), fetch).await
    }
}
