//! A record whose content is an output that turns out empty, such as a challenge that was not
//! asked for. It is kept in state and stands for nothing at Cloudflare.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;

use super::dns_record::Records;
use crate::kinds::cloudflare::{DNS_RECORD, DnsRecordKind};
use crate::model::{
    Batched, Claim, Delete, Error, Memo, Object, Observation, Op, Probe, Record, RemoteId, Values, Write,
    Written,
};

const VACANT: &str = "vacant:";

pub struct UnlessEmpty(pub Records);

fn is_empty(fields: &Values<DnsRecordKind>) -> bool {
    fields.get(DNS_RECORD.content) == Some("")
}

fn is_vacant(id: Option<&RemoteId>) -> bool {
    id.is_some_and(|id| id.as_str().starts_with(VACANT))
}

/// Whether the write starts from no record, or ends with none.
fn is_special(write: &Write<DnsRecordKind>) -> bool {
    is_empty(&write.fields) || is_vacant(write.record.id.as_ref()) && !matches!(write.op, Op::Create)
}

impl UnlessEmpty {
    async fn write_special(&self, write: &Write<DnsRecordKind>) -> Result<Written<DnsRecordKind>, Error> {
        let op = match (&write.op, is_vacant(write.record.id.as_ref()), is_empty(&write.fields)) {
            (Op::Update(_), true, false) => Some(Op::Create),
            (Op::Update(_), false, true) => {
                Some(Op::Delete(Delete { current: Values::new(), superseded: true }))
            }
            _ => None,
        };
        let mut written = Written::default();
        if let Some(op) = op {
            let real = Write { op, ..write.clone() };
            written = self.0.write(&[real]).await.pop().transpose()?.unwrap_or_default();
        }
        Ok(if is_empty(&write.fields) { Written::id(format!("{VACANT}{}", write.address)) } else { written })
    }
}

#[async_trait]
impl Batched for UnlessEmpty {
    type Kind = DnsRecordKind;

    fn read_ahead(&self, memo: Arc<Memo>, record: Record<DnsRecordKind>) -> Option<BoxFuture<'static, ()>> {
        self.0.read_ahead(memo, record)
    }

    async fn read(
        &self,
        memo: &Memo,
        probes: &[Probe<DnsRecordKind>],
    ) -> Result<Vec<Observation<DnsRecordKind>>, Error> {
        let mut all = self.0.read(memo, probes).await?;
        for (probe, seen) in probes.iter().zip(&mut all) {
            let id = probe.recorded_id().filter(|id| is_vacant(Some(id)) && is_empty(&probe.fields));
            if let Some(id) = id.filter(|_| seen.objects.is_empty()) {
                seen.objects.push(Object::new(id.clone(), Claim::Unmarkable, probe.fields.clone()));
            }
        }
        Ok(all)
    }

    async fn write(&self, writes: &[Write<DnsRecordKind>]) -> Vec<Result<Written<DnsRecordKind>, Error>> {
        let mut results = Vec::new();
        for run in writes.chunk_by(|one, next| !is_special(one) && !is_special(next)) {
            match run {
                [write] if is_special(write) => results.push(self.write_special(write).await),
                ordinary => results.extend(self.0.write(ordinary).await),
            }
        }
        results
    }
}
