//! R2 buckets, and the tokens that open them.

use crate::declaration::prelude::*;
use crate::kinds::expand::Cx;
use crate::model::{Docs, End, Field, KindDef, Resource, Role, Secret, Writes, kind};

choices! {
    pub enum BucketLocation: "a bucket location" {
        Apac = "apac", Eeur = "eeur", Enam = "enam", Weur = "weur", Wnam = "wnam", Oc = "oc",
    }
}

records! {
    pub struct Bucket {
        /// Where the bucket should be placed. Only a hint, used when it is created.
        pub location: Option<Located<BucketLocation>>,
    }
}

impl Rules for Bucket {}

kind! {
    /// A bucket's id is its name.
    pub const BUCKET: BucketKind = "cloudflare.bucket" {
        docs: Docs {
            summary: "An R2 bucket",
            example: "uploads",
            permissions: "Workers R2 Storage Write",
        },
        end: End::LosesData,
        writes: Writes::UNIQUE,
    }
    fields { name: String => [Locates, Replaces], location: String, }
}

kind! {
    /// A token's id is the S3 key id.
    pub const BUCKET_TOKEN: BucketTokenKind = "cloudflare.bucket_token" {
        docs: Docs {
            summary: "S3 credentials for one bucket, minted when something refers to them",
            example: "uploads",
            permissions: "Account API Tokens Write, Workers R2 Storage Write",
        },
        role: Role::Key,
    }
    fields { bucket: String => [Replaces], }
    outputs { secret_access_key: Secret, }
}

const LONGEST_NAME: usize = 63;

pub fn outputs(cx: &mut Cx<'_, '_>) {
    let account = cx.platform.cloudflare.as_ref().map_or("", |cloudflare| cloudflare.account_id.as_str());
    for key in cx.scope.buckets.keys() {
        let token = cx.address(&BUCKET_TOKEN, key);
        // A renamed bucket keeps its name, so the name does not follow from the files.
        cx.define(format!("buckets.{key}.name"), cx.address(&BUCKET, key).id());
        cx.define(format!("buckets.{key}.endpoint"), format!("https://{account}.r2.cloudflarestorage.com"));
        cx.define(format!("buckets.{key}.access_key_id"), token.id());
        cx.define(format!("buckets.{key}.secret_access_key"), token.output(BUCKET_TOKEN.secret_access_key));
    }
}

pub fn resources(cx: &mut Cx<'_, '_>) {
    for (key, declared) in &cx.scope.buckets {
        let bucket = named(cx, &BUCKET, BUCKET.name, "buckets", "bucket", key, declared)
            .field(BUCKET.location, declared.location.as_ref().map(|location| location.as_str()));
        let mut token = cx
            .entry(&BUCKET_TOKEN, "buckets", key, declared)
            .field(BUCKET_TOKEN.bucket, bucket.address.id())
            .after([bucket.address.clone()]);
        token.on_demand = true;
        cx.add(bucket);
        cx.add(token);
    }
}

/// The resource of an entry whose remote name cannot change.
pub fn named<K: KindDef, T>(
    cx: &mut Cx<'_, '_>,
    kind: &K,
    field: Field<K, String>,
    section: &str,
    what: &'static str,
    key: &str,
    entry: &Entry<T>,
) -> Resource<K> {
    let name = cx.remote_name(what, key, &entry.span);
    if name.len() > LONGEST_NAME {
        let message = format!("the {what} name `{name}` is longer than {LONGEST_NAME} characters");
        cx.error(&entry.span, message, "shorten the key");
    }
    if let Some(former) = &entry.renamed_from {
        cx.remote_name(what, former, &former.span);
    }
    let mut resource = cx.entry(kind, section, key, entry).field(field, name);
    resource.sticky.push(field.name().to_owned());
    resource
}
