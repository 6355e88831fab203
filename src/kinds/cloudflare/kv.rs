//! The entries of `kv`.

use crate::declaration::prelude::*;
use crate::kinds::expand::Cx;
use crate::model::{Docs, End, Writes, kind};

records! {
    pub struct KvNamespace {}
}

impl Rules for KvNamespace {}

kind! {
    pub const KV_NAMESPACE: KvNamespaceKind = "cloudflare.kv_namespace" {
        docs: Docs {
            summary: "A Workers KV namespace",
            example: "sessions",
            permissions: "Workers KV Storage Write",
        },
        end: End::LosesData,
        writes: Writes::UNIQUE,
    }
    fields { name: String => [Locates], }
}

pub fn outputs(cx: &mut Cx<'_, '_>) {
    for key in cx.scope.kv.keys() {
        cx.define(format!("kv.{key}.id"), cx.address(&KV_NAMESPACE, key).id());
    }
}

pub fn resources(cx: &mut Cx<'_, '_>) {
    for (key, declared) in &cx.scope.kv {
        let name = cx.remote_name("KV namespace", key, &declared.span);
        cx.add(cx.entry(&KV_NAMESPACE, "kv", key, declared).field(KV_NAMESPACE.name, name));
    }
}
