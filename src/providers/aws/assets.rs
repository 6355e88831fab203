//! Uploads the files that a stack's template names.

use std::fs;
use std::io::{self, Cursor};
use std::path::Path;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::cdk::publisher;
use super::session::{Aws, Session};
use crate::kinds::aws::{FILE_ASSETS, FileAsset, STACK, StackKind, content_digest};
use crate::kinds::sources::{self, Choice, Content};
use crate::model::{Block, Error, Fault, Write};

const UPLOADS_AT_ONCE: usize = 4;

/// Uploads those whose keys are `wanted`, unless they are there.
pub async fn publish(
    aws: &Aws,
    session: &Session,
    write: &Write<StackKind>,
    wanted: impl Fn(&str) -> bool,
) -> Result<(), Error> {
    let Some(listed) = write.attachments.get(FILE_ASSETS) else { return Ok(()) };
    let mut assets: Vec<FileAsset> = serde_json::from_slice(listed)
        .map_err(|_| Error::of(Fault::Refused, "the path of an asset is not valid Unicode"))?;
    assets.retain(|asset| wanted(&asset.key));
    assets.sort_by(|one, other| (&one.key, &one.bucket).cmp(&(&other.key, &other.bucket)));
    assets.dedup_by(|one, other| {
        (&one.key, &one.bucket, &one.region) == (&other.key, &other.bucket, &other.region)
    });
    let from = &publisher(aws, session, &write.fields).await?;
    let uploads = stream::iter(assets).map(|asset| async move {
        let session = aws.cdk_session(from, asset.role.as_deref(), asset.region.as_deref()).await?;
        let bucket = asset.bucket.as_deref().map_or_else(|| write.fields.need(STACK.artifact_bucket), Ok)?;
        let (bucket, key) = (session.fill(bucket), session.fill(&asset.key));
        let content = async {
            write.journal.note(&format!("uploading {key}"));
            let own = asset.clone();
            let read = tokio::task::spawn_blocking(move || content(&own)).await;
            read.map_err(io::Error::from).flatten().map(Bytes::from).map_err(|error| {
                let reason = format!("cannot read the asset {key} at `{}`: {error}", asset.path.display());
                Block::new(reason, if asset.digest.is_some() { "plan again" } else { "run `orgform synth`" })
                    .into()
            })
        };
        aws.publish(&session, &write.fields, &bucket, &key, content).await
    });
    uploads.buffer_unordered(UPLOADS_AT_ONCE).try_collect().await
}

fn content(asset: &FileAsset) -> io::Result<Vec<u8>> {
    let FileAsset { path, zip, text, digest, .. } = asset;
    let bytes = match text {
        Some(text) => text.clone().into_bytes(),
        None if *zip => zipped(path, if digest.is_some() { &Choice::Code } else { &Choice::Everything })?,
        None => fs::read(path)?,
    };
    // A key is never written twice, so other content under it would stay there for good.
    match digest {
        Some(digest) if content_digest(path, *zip)? != *digest => {
            Err(io::Error::other("it has changed since the plan was made"))
        }
        _ => Ok(bytes),
    }
}

/// The same files always give the same archive: sorted, and with one fixed time.
fn zipped(path: &Path, choice: &Choice) -> io::Result<Vec<u8>> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for item in sources::list(path, choice)? {
        let Content::File { is_executable } = item.content else { continue };
        // Lambda runs as another user, who must be able to read every file and run a `bootstrap`.
        let mode = if is_executable { 0o755 } else { 0o644 };
        archive.start_file(item.name, SimpleFileOptions::DEFAULT.unix_permissions(mode))?;
        io::copy(&mut fs::File::open(item.path)?, &mut archive)?;
    }
    Ok(archive.finish()?.into_inner())
}
