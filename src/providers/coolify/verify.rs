//! Fetching an application's public URL, as a visitor would.

use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use url::Url;

use crate::http::{Http, Method, Network, Resend};
use crate::kinds::coolify::{VERIFY, VerifyKind};
use crate::model::{Claim, Error, Memo, Object, Observation, Op, Probe, Single, Write, Written};

const DEFAULT_SECONDS: u64 = 120;
/// One fetch may hang for longer than all the time that is allowed.
const LONGEST_FETCH: Duration = Duration::from_secs(15);

pub struct Verifications(Http);

impl Verifications {
    pub fn new(network: &Network) -> Self {
        Self(Http::new(network, "the host", &[]))
    }

    /// What is wrong with the answer, if anything.
    pub async fn complaint(&self, url: &Url, wanted: &str) -> Option<String> {
        let fetch = self.0.send(Method::GET, url, Resend::ByCaller, |request| request.timeout(LONGEST_FETCH));
        match fetch.await {
            Err(error) => Some(error.message),
            Ok(reply) if (300..400).contains(&reply.status) => {
                Some(format!("it redirects (HTTP {}) to another host or without end", reply.status))
            }
            Ok(reply) if !reply.is_success() => Some(format!("it answers HTTP {}", reply.status)),
            Ok(reply) if String::from_utf8_lossy(&reply.body).contains(wanted) => None,
            Ok(reply) => Some(format!("it answers HTTP {} without `{wanted}`", reply.status)),
        }
    }
}

#[async_trait]
impl Single for Verifications {
    type Kind = VerifyKind;

    async fn read(&self, _: &Memo, probe: &Probe<VerifyKind>) -> Result<Observation<VerifyKind>, Error> {
        let recorded = probe.recorded_id().zip(probe.record.as_ref());
        Ok(Observation::of(
            recorded.map(|(id, record)| Object::new(id.clone(), Claim::Unmarkable, record.fields.clone())),
        ))
    }

    async fn write(&self, write: &Write<VerifyKind>) -> Result<Written<VerifyKind>, Error> {
        if matches!(write.op, Op::Delete(_)) {
            return Ok(Written::default());
        }
        let url = write.fields.need(VERIFY.url)?;
        let url = Url::parse(url)
            .map_err(|_| Error::new(format!("{url} is not a URL")).hint("check `verify.path`"))?;
        let wanted = write.fields.get(VERIFY.contains).unwrap_or_default();
        let seconds = write.fields.get(VERIFY.timeout).unwrap_or(DEFAULT_SECONDS);
        let last = Mutex::new(None);
        let answers = || async {
            let complaint = self.complaint(&url, wanted).await;
            let passed = complaint.is_none().then_some(());
            *last.lock() = complaint;
            Ok(passed)
        };
        if write.wait_up_to(url.as_str(), Duration::from_secs(seconds), answers).await?.is_some() {
            return Ok(Written::id(write.fields.need(VERIFY.app)?));
        }
        let last = last.into_inner().unwrap_or_default();
        Err(Error::new(format!("{url} did not pass `verify` within {seconds} s: {last}"))
            .hint("the app is deployed; check its `port`, its logs and the host's DNS, then apply again"))
    }
}
