//! What a stack of a cloud assembly needs first: a recent bootstrap, and its assets.

use std::fs;
use std::io::{self, Cursor};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::failure::{Call, incomplete};
use super::lookups::find_image;
use super::session::{Aws, Session};
use crate::kinds::aws::{FILE_ASSETS, FileAsset, InAccount, PLACE, STACK, StackKind};
use crate::model::{Block, Error, Fault, Values, Write};

const UPLOADS_AT_ONCE: usize = 4;
/// Ends a loop of symbolic links.
const DEEPEST_FOLDER: usize = 64;

/// The session from which the roles for assets are assumed, since the deploy role may not.
pub async fn publisher(
    aws: &Aws,
    session: &Session,
    fields: &Values<StackKind>,
) -> Result<Arc<Session>, Error> {
    let own = Values::<InAccount>::new()
        .with(PLACE.region, session.region.as_str())
        .with(PLACE.role, fields.get(PLACE.role));
    aws.session(&own, None).await
}

pub async fn outdated_bootstrap(
    session: &Session,
    fields: &Values<StackKind>,
) -> Result<Option<Block>, Error> {
    let Some(needed) = fields.get(STACK.bootstrap_version) else { return Ok(None) };
    let name = fields.get(STACK.bootstrap_parameter).unwrap_or("/cdk-bootstrap/hnb659fds/version");
    let reply = session.ssm().get_parameter().name(session.fill(name)).send().await.named("ssm:GetParameter");
    let found: Option<u32> = match reply {
        Err(failure) if failure.is("ParameterNotFound") => None,
        reply => {
            let value = reply?.parameter.and_then(|parameter| parameter.value);
            value.ok_or_else(|| incomplete("ssm:GetParameter"))?.parse().ok()
        }
    };
    let state = match found {
        Some(version) if version >= needed => return Ok(None),
        Some(version) => format!("has version {version}"),
        None => "is not bootstrapped".to_owned(),
    };
    Ok(Some(Block::new(
        format!("the stack needs version {needed} of CDK's bootstrap, and {} {state}", session.place()),
        "declare `aws.bootstrap` with a current template, or run `cdk bootstrap`",
    )))
}

pub async fn unpublished_image(
    aws: &Aws,
    session: &Session,
    fields: &Values<StackKind>,
) -> Result<Option<Block>, Error> {
    for image in fields.get(STACK.images).unwrap_or_default() {
        let from = publisher(aws, session, fields).await?;
        let session = aws.cdk_session(&from, image.role.as_deref(), image.region.as_deref()).await?;
        let repository = session.fill(&image.repository);
        if find_image(&session, None, &repository, &image.tag).await?.is_none() {
            return Ok(Some(Block::new(
                format!(
                    "the Docker asset {repository}:{} is not in ECR, and orgform builds no images",
                    image.tag
                ),
                "publish it with `npx cdk-assets publish --path cdk.out/STACK.assets.json`, then apply again",
            )));
        }
    }
    Ok(None)
}

pub async fn publish_files(aws: &Aws, session: &Session, write: &Write<StackKind>) -> Result<(), Error> {
    let Some(listed) = write.attachments.get(FILE_ASSETS) else { return Ok(()) };
    let assets: Vec<FileAsset> = serde_json::from_slice(listed)
        .map_err(|_| Error::of(Fault::Refused, "the path of a CDK asset is not valid Unicode"))?;
    let from = &publisher(aws, session, &write.fields).await?;
    let uploads = stream::iter(assets).map(|asset| async move {
        let session = aws.cdk_session(from, asset.role.as_deref(), asset.region.as_deref()).await?;
        let (bucket, key) = (session.fill(&asset.bucket), session.fill(&asset.key));
        let content = async {
            write.journal.note(&format!("uploading {key}"));
            let path = asset.path.clone();
            let read =
                tokio::task::spawn_blocking(move || if asset.zip { zipped(&path) } else { fs::read(path) });
            read.await.unwrap_or_else(|stopped| Err(stopped.into())).map(Bytes::from).map_err(|error| {
                let reason =
                    format!("cannot read the CDK asset {key} at `{}`: {error}", asset.path.display());
                Block::new(reason, "run `orgform synth`").into()
            })
        };
        aws.publish(&session, &write.fields, &bucket, &key, content).await
    });
    uploads.buffer_unordered(UPLOADS_AT_ONCE).try_collect().await
}

/// The same folder always gives the same archive: sorted, and with one fixed time.
fn zipped(folder: &Path) -> io::Result<Vec<u8>> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    add_folder(&mut archive, folder, "")?;
    Ok(archive.finish()?.into_inner())
}

fn add_folder(archive: &mut ZipWriter<Cursor<Vec<u8>>>, folder: &Path, prefix: &str) -> io::Result<()> {
    if prefix.matches('/').count() > DEEPEST_FOLDER {
        return Err(io::Error::other("its folders are nested too deeply"));
    }
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let (path, name) = (entry.path(), format!("{prefix}{}", entry.file_name().to_string_lossy()));
        let metadata = fs::metadata(&path)?;
        if metadata.is_dir() {
            add_folder(archive, &path, &format!("{name}/"))?;
        } else if metadata.is_file() {
            // Lambda runs as another user, who must be able to read every file and run a `bootstrap`.
            let mode = if is_executable(&metadata) { 0o755 } else { 0o644 };
            archive.start_file(name, SimpleFileOptions::DEFAULT.unix_permissions(mode))?;
            io::copy(&mut fs::File::open(path)?, archive)?;
        }
    }
    Ok(())
}

#[cfg(unix)]
fn is_executable(metadata: &fs::Metadata) -> bool {
    std::os::unix::fs::MetadataExt::mode(metadata) & 0o111 != 0
}

/// There is no such bit to read, and a file that must run is worse off without it.
#[cfg(not(unix))]
fn is_executable(_: &fs::Metadata) -> bool {
    true
}
