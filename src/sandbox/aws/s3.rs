//! Path-style S3 with conditional writes, and R2's departures from it.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::{SignedDuration, Timestamp};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Knobs;
use super::wire::{Answer, Fault, element, hash, iso, page};
use crate::sandbox::exchange::{Reply, Request};

const EXPECTED_OWNER: &str = "x-amz-expected-bucket-owner";

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct S3 {
    pub buckets: BTreeMap<String, Bucket>,
    /// The accounts of those buckets that are not their caller's own.
    #[serde(default)]
    pub owners: BTreeMap<String, String>,
}

type Bucket = BTreeMap<String, Object>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Object {
    base64: String,
    size: usize,
    etag: String,
    modified: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    kms_key: Option<String>,
}

impl Object {
    fn bytes(&self) -> Vec<u8> {
        STANDARD.decode(&self.base64).unwrap_or_default()
    }

    fn matches(&self, etag: &str) -> bool {
        etag == "*" || etag.trim_matches('"') == self.etag.trim_matches('"')
    }
}

fn locate(path: &str) -> (String, String) {
    let path = percent_decode_str(path.trim_start_matches('/')).decode_utf8_lossy();
    let (bucket, key) = path.split_once('/').unwrap_or((&path, ""));
    (bucket.to_owned(), key.to_owned())
}

pub fn action(request: &Request) -> Option<&'static str> {
    let on_bucket = locate(&request.path).1.is_empty();
    Some(match (request.method.as_str(), on_bucket) {
        ("PUT", true) => "CreateBucket",
        ("HEAD", true) => "HeadBucket",
        ("GET", true) if request.param("list-type") == Some("2") => "ListObjectsV2",
        ("POST", true) if request.param("delete").is_some() => "DeleteObjects",
        ("PUT", false) if request.header("x-amz-copy-source").is_none() => "PutObject",
        ("GET", false) => "GetObject",
        ("HEAD", false) => "HeadObject",
        ("DELETE", false) => "DeleteObject",
        _ => return None,
    })
}

fn no_key() -> Fault {
    Fault::new("NoSuchKey", "The specified key does not exist.").status(404)
}

fn precondition() -> Fault {
    Fault::new("PreconditionFailed", "At least one of the pre-conditions you specified did not hold")
        .status(412)
}

impl S3 {
    pub fn create_bucket(&mut self, name: &str) {
        self.buckets.entry(name.to_owned()).or_default();
    }

    /// The object at a path-style or virtual-hosted URL. Plain HTTP passes only for loopback.
    pub fn fetch(&self, url: &str) -> Option<Vec<u8>> {
        let (bucket, key) = Self::place(url)?;
        Some(self.buckets.get(&bucket)?.get(&key)?.bytes())
    }

    /// The object's text, or `None` where its bucket is not in the sandbox, and so may be a real one.
    pub fn fetch_if_held(&self, url: &str) -> Result<Option<String>, String> {
        if Self::place(url).is_none_or(|(bucket, _)| !self.buckets.contains_key(&bucket)) {
            return Ok(None);
        }
        let bytes = self.fetch(url).ok_or("S3 error: The specified key does not exist.")?;
        Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// The bucket and the key.
    fn place(url: &str) -> Option<(String, String)> {
        let url = url::Url::parse(url).ok()?;
        let host = url.host_str()?;
        if url.scheme() != "https" && !(url.scheme() == "http" && host == "127.0.0.1") {
            return None;
        }
        Some(match host.rsplit_once(".s3.") {
            Some((bucket, _)) => locate(&format!("{bucket}{}", url.path())),
            None => locate(url.path()),
        })
    }

    pub(super) fn handle(
        &mut self,
        action: &str,
        request: &Request,
        caller: &str,
        knobs: &mut Knobs,
        now: Timestamp,
    ) -> Answer<Reply> {
        let (name, key) = locate(&request.path);
        if action == "CreateBucket" {
            if self.buckets.contains_key(&name) {
                return Err(Fault::new("BucketAlreadyOwnedByYou", "You already own this bucket.").status(409));
            }
            self.create_bucket(&name);
        }
        let bucket = (self.buckets.get_mut(&name))
            .ok_or_else(|| Fault::new("NoSuchBucket", "The specified bucket does not exist").status(404))?;
        // Another account's bucket may let anyone in, so only this header tells it from one's own.
        let owner = self.owners.get(&name).map_or(caller, String::as_str);
        if let Some(expected) = request.header(EXPECTED_OWNER) {
            let signed = request.header("authorization").is_some_and(|text| text.contains(EXPECTED_OWNER));
            if expected != owner || !signed {
                return Err(Fault::new("AccessDenied", "Access Denied").status(403));
            }
        }
        let mismatch = |object: &Object| request.header("if-match").is_some_and(|etag| !object.matches(etag));
        match action {
            "PutObject" => put(bucket, key, request, knobs, now),
            "GetObject" | "HeadObject" => {
                let object = bucket.get(&key).ok_or_else(no_key)?;
                if mismatch(object) {
                    return Err(precondition());
                }
                let reply = if request.header("if-none-match").is_some_and(|etag| object.matches(etag)) {
                    Reply::empty(304)
                } else {
                    // The server drops the body of a reply to HEAD and keeps its length.
                    Reply::typed(200, "application/octet-stream", object.bytes())
                        .with_header("content-length", object.size)
                };
                let modified = object.modified.strftime("%a, %d %b %Y %H:%M:%S GMT");
                Ok(reply.with_header("etag", &object.etag).with_header("last-modified", modified))
            }
            "DeleteObject" => {
                if !knobs.r2 && bucket.get(&key).is_some_and(mismatch) {
                    return Err(precondition());
                }
                bucket.remove(&key);
                Ok(Reply::empty(204))
            }
            "DeleteObjects" => {
                let mut deleted = String::new();
                let body = String::from_utf8_lossy(&request.body);
                for (key, _) in body.split("<Key>").skip(1).filter_map(|rest| rest.split_once("</Key>")) {
                    let entities =
                        [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&apos;", "'"), ("&amp;", "&")];
                    let key = entities.iter().fold(key.to_owned(), |key, (from, to)| key.replace(from, to));
                    bucket.remove(&key);
                    deleted += &element("Deleted", &json!({ "Key": key }));
                }
                Ok(Reply::typed(200, "application/xml", format!("<DeleteResult>{deleted}</DeleteResult>")))
            }
            "ListObjectsV2" => list(bucket, request, knobs),
            _ => Ok(Reply::empty(200)),
        }
    }
}

fn put(
    bucket: &mut Bucket,
    key: String,
    request: &Request,
    knobs: &mut Knobs,
    now: Timestamp,
) -> Answer<Reply> {
    let (absent, expected) = (request.header("if-none-match"), request.header("if-match"));
    if absent.is_some_and(|value| value != "*" || expected.is_some()) || expected == Some("*") {
        let message = "A header you provided implies functionality that is not implemented";
        return Err(Fault::new("NotImplemented", message).status(501));
    }
    if absent.or(expected).is_some() && knobs.s3_conflicts > 0 {
        knobs.s3_conflicts -= 1;
        let message = "A conflicting conditional operation is currently in progress against this resource.";
        return Err(Fault::new("ConditionalRequestConflict", message).status(409));
    }
    match bucket.get(&key) {
        Some(old) if knobs.r2 && now.duration_since(old.modified) < SignedDuration::from_secs(1) => {
            let message = "Reduce your concurrent request rate for the same object.";
            return Err(Fault::new("TooManyRequests", message).status(429));
        }
        Some(old) if absent.is_some() || expected.is_some_and(|etag| !old.matches(etag)) => {
            return Err(precondition());
        }
        None if expected.is_some() => return Err(no_key()),
        _ => {}
    }
    // Equal bodies share an ETag.
    let etag = format!("\"{}\"", hash(&request.body, 32));
    let reply = Reply::empty(200).with_header("etag", &etag);
    let (base64, size) = (STANDARD.encode(&request.body), request.body.len());
    let is_kms = request.header("x-amz-server-side-encryption") == Some("aws:kms");
    let kms_key =
        request.header("x-amz-server-side-encryption-aws-kms-key-id").filter(|_| is_kms).map(str::to_owned);
    bucket.insert(key, Object { base64, size, etag, modified: now, kms_key });
    Ok(reply)
}

fn list(bucket: &Bucket, request: &Request, knobs: &Knobs) -> Answer<Reply> {
    let [prefix, delimiter, after] =
        ["prefix", "delimiter", "start-after"].map(|name| request.param(name).unwrap_or_default());
    let mut folders = BTreeSet::new();
    let mut rows = Vec::new();
    for (key, object) in bucket.iter().filter(|(key, _)| key.as_str() > after) {
        let Some(rest) = key.strip_prefix(prefix) else { continue };
        match rest.split_once(delimiter).filter(|_| !delimiter.is_empty()) {
            Some((folder, _)) if folders.insert(folder) => {
                rows.push(element(
                    "CommonPrefixes",
                    &json!({ "Prefix": format!("{prefix}{folder}{delimiter}") }),
                ));
            }
            Some(_) => {}
            None => {
                let Object { size, etag, modified, .. } = object;
                let row = json!({ "Key": key, "Size": size, "ETag": etag, "LastModified": iso(*modified) });
                rows.push(element("Contents", &row));
            }
        }
    }
    let size = request.param("max-keys").and_then(|size| size.parse().ok()).unwrap_or(1000).clamp(1, 1000);
    let (mut rows, next) = page(rows, request.param("continuation-token"), knobs.page(size))?;
    rows.push(element("IsTruncated", &json!(next.is_some())));
    rows.push(element("NextContinuationToken", &json!(next)));
    Ok(Reply::typed(
        200,
        "application/xml",
        format!("<ListBucketResult>{}</ListBucketResult>", rows.concat()),
    ))
}
