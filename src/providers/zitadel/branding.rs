//! An organization's label policy. Writes change a preview, which shows only once it is activated.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use super::api::{Api, Receipt};
use super::failure::{Cause, Failure, allowing};
use super::identity::{located, unmarked};
use super::org::unless_gone;
use crate::http::Method;
use crate::kinds::zitadel::{BRANDING, BrandingKind, COLORS, DARK, IMAGES};
use crate::model::{Cleared, Error, Fault, Memo, Notes, Observation, Op, Probe, Single, Write, Written};

pub const ACTIVE: &str = "/policies/label";
pub const INSTANCE_DEFAULT: &str = "/policies/default/label";
const PREVIEW: &str = "/policies/label/_preview";
/// What a write takes besides the colours.
const SWITCHES: [&str; 3] = ["hideLoginNameSuffix", "disableWatermark", "themeMode"];
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
pub struct Policy(Map<String, Json>);

/// The names of these colours or images in both themes.
pub fn in_both_themes(names: &[&str]) -> Vec<String> {
    names.iter().flat_map(|name| [(*name).to_owned(), format!("{name}{DARK}")]).collect()
}

/// ZITADEL's name for one, as `logoUrlDark` is for `logo_dark` with the `sort` of `Url`.
fn spelt(name: &str, sort: &str) -> String {
    name.strip_suffix(DARK).map_or_else(|| format!("{name}{sort}"), |name| format!("{name}{sort}Dark"))
}

impl Policy {
    pub async fn fetch(api: &Api, org: &str, path: &str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Reply {
            policy: Policy,
        }
        let policy = api.manage::<Reply>(org, Method::GET, path, None).await?.policy;
        if policy.0.is_empty() { Err(Failure::empty(path).into()) } else { Ok(policy) }
    }

    pub fn is_own(&self) -> bool {
        self.0.get("isDefault") != Some(&Json::Bool(true))
    }

    pub fn color(&self, name: &str) -> Option<String> {
        self.0.get(&spelt(name, "Color"))?.as_str().map(str::to_lowercase)
    }

    /// The name of its upload, without the host that the URL has.
    pub fn image(&self, name: &str) -> Option<&str> {
        self.0.get(&spelt(name, "Url")).filter(|_| self.is_own())?.as_str()?.rsplit('/').next()
    }

    /// The digest of the image, if the notes say that it is one that orgform uploaded.
    fn digest<'n>(&self, name: &str, notes: &'n Notes<BrandingKind>) -> Option<&'n str> {
        let (upload, digest) = notes.get(BRANDING.uploaded.at(name))?.split_once(' ')?;
        (self.image(name) == Some(upload)).then_some(digest)
    }
}

pub struct Brandings(pub Arc<Api>);

impl Brandings {
    /// A colour that was never declared stays as it is, and one that no longer is goes back to the instance's.
    async fn paint(&self, write: &Write<BrandingKind>, org: &str) -> Result<(), Error> {
        let api = &*self.0;
        let (active, default) =
            tokio::try_join!(Policy::fetch(api, org, ACTIVE), Policy::fetch(api, org, INSTANCE_DEFAULT))?;
        let mut body = Map::from_iter(
            SWITCHES.iter().filter_map(|name| Some(((*name).to_owned(), active.0.get(*name)?.clone()))),
        );
        for name in in_both_themes(&COLORS) {
            let field = || BRANDING.color.at(&name);
            let is_dropped = matches!(&write.op, Op::Update(update) if update.changes(field()));
            let color =
                write
                    .fields
                    .get(field())
                    .map(str::to_owned)
                    .or(if is_dropped { &default } else { &active }.color(&name));
            body.insert(spelt(&name, "Color"), color.unwrap_or_default().into());
        }
        let body = Json::from(body);
        if !active.is_own() {
            // A preview may be there that was never activated.
            match api.manage::<Receipt>(org, Method::POST, ACTIVE, Some(&body)).await.map_err(Error::from) {
                Err(error) if error.fault == Fault::Exists => {}
                made => return made.map(drop),
            }
        }
        Ok(allowing(Cause::Unchanged, api.manage(org, Method::PUT, ACTIVE, Some(&body)).await)?)
    }

    /// Waits for a preview of the organization's own that passes the test.
    async fn preview(
        &self,
        write: &Write<BrandingKind>,
        org: &str,
        test: impl Fn(&Policy) -> bool + Sync,
    ) -> Result<Policy, Error> {
        let shown = || async {
            Ok(Some(Policy::fetch(&self.0, org, PREVIEW).await?).filter(|it| it.is_own() && test(it)))
        };
        write.wait_for("ZITADEL's preview to show the change", PATIENCE, shown).await
    }

    async fn illustrate(&self, write: &Write<BrandingKind>, org: &str) -> Result<Notes<BrandingKind>, Error> {
        let (mut preview, mut notes) = (self.preview(write, org, |_| true).await?, Notes::new());
        for name in in_both_themes(&IMAGES) {
            let (wanted, before) =
                (write.fields.get(BRANDING.image.at(&name)), preview.image(&name).map(str::to_owned));
            if let Some((digest, bytes)) = wanted.zip(write.attachments.get(&name)) {
                if preview.digest(&name, &write.record.notes) != wanted {
                    self.0
                        .upload(
                            org,
                            &format!("/assets/v1/org/policy/label/{}", name.replace('_', "/")),
                            bytes,
                        )
                        .await?;
                    preview = self
                        .preview(write, org, |it| {
                            it.image(&name).is_some_and(|now| Some(now) != before.as_deref())
                        })
                        .await?;
                    notes.insert(
                        BRANDING.uploaded.at(&name),
                        format!("{} {digest}", preview.image(&name).unwrap_or_default()),
                    );
                }
            } else if matches!(&write.op, Op::Update(update) if update.changes(BRANDING.image.at(&name))) {
                if before.is_some() {
                    self.0.manage::<Receipt>(org, Method::DELETE, &format!("{ACTIVE}/{name}"), None).await?;
                }
                notes.insert(BRANDING.uploaded.at(&name), Cleared);
            }
        }
        Ok(notes)
    }
}

#[async_trait]
impl Single for Brandings {
    type Kind = BrandingKind;

    async fn read(&self, _: &Memo, probe: &Probe<BrandingKind>) -> Result<Observation<BrandingKind>, Error> {
        let (api, org) = (&*self.0, probe.fields.need(BRANDING.org)?);
        let active = unless_gone(api, org, Policy::fetch(api, org, ACTIVE).await).await?;
        let Some(active) = active.filter(Policy::is_own) else { return Ok(Observation::default()) };
        let (recorded, notes) =
            probe.record.as_ref().map(|it| (it.fields.clone(), it.notes.clone())).unwrap_or_default();
        let mut fields = located(probe);
        for name in in_both_themes(&COLORS) {
            let field = || BRANDING.color.at(&name);
            if probe.fields.has(field()) || recorded.has(field()) {
                fields.insert(field(), active.color(&name));
            }
        }
        for name in in_both_themes(&IMAGES) {
            let field = || BRANDING.image.at(&name);
            if probe.fields.has(field()) || recorded.has(field()) {
                fields.insert(
                    field(),
                    active.digest(&name, &notes).or(active.image(&name).map(|_| "another image")),
                );
            }
        }
        Ok(Observation::of([unmarked(probe, org, fields)]))
    }

    async fn write(&self, write: &Write<BrandingKind>) -> Result<Written<BrandingKind>, Error> {
        let (api, org) = (&*self.0, write.fields.need(BRANDING.org)?);
        match &write.op {
            Op::Update(update) if update.changed.is_empty() => return Ok(Written::default()),
            Op::Delete(_) => {
                let deleted = allowing(Cause::NotFound, api.manage(org, Method::DELETE, ACTIVE, None).await);
                return unless_gone(api, org, deleted.map_err(Error::from)).await.map(|_| Written::default());
            }
            _ => {}
        }
        self.paint(write, org).await?;
        let notes = self.illustrate(write, org).await?;
        api.manage::<Receipt>(org, Method::POST, &format!("{ACTIVE}/_activate"), Some(&json!({}))).await?;
        Ok(Written { notes, ..Written::id(org) })
    }
}
