//! An organization's label policy: a preview that takes every write, and the copy of it that was last activated.

use std::convert::Infallible;

use futures::{FutureExt, stream};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::failure::{EXISTS, INVALID, NOT_FOUND, Outcome, PRECONDITION};
use super::instance::CONTEXT;
use super::proto::Kind::{Bool, Enum, Text};
use super::proto::{may, pruned};
use super::{Call, INSTANCE_ID, Method, Stamp, Zitadel};
use crate::sandbox::exchange::{Reply, Request};
use crate::sandbox::json::{Read, merged};

pub const UPLOADS: &str = "/assets/v1/org/policy/label/";
const COLORS: [(&str, &str); 8] = [
    ("primaryColor", "#5469d4"),
    ("backgroundColor", "#fafafa"),
    ("warnColor", "#cd3d56"),
    ("fontColor", "#000000"),
    ("primaryColorDark", "#2073c4"),
    ("backgroundColorDark", "#111827"),
    ("warnColorDark", "#ff3b5b"),
    ("fontColorDark", "#ffffff"),
];
/// The end of the path that uploads each, that of the path that removes it, and its field.
const IMAGES: [(&str, &str, &str); 4] = [
    ("logo", "logo", "logoUrl"),
    ("logo/dark", "logo_dark", "logoUrlDark"),
    ("icon", "icon", "iconUrl"),
    ("icon/dark", "icon_dark", "iconUrlDark"),
];

pub const SETTINGS: &[Method] = &[Method("GetBrandingSettings", &[CONTEXT], |zitadel, call| {
    let own = zitadel.orgs.get(call.part("ctx").text("orgId")).and_then(|org| org.branding.active.clone());
    let owner = if own.is_some() { "RESOURCE_OWNER_TYPE_ORG" } else { "RESOURCE_OWNER_TYPE_INSTANCE" };
    let policy = own.unwrap_or_else(instance_policy);
    let names = ["primaryColor", "backgroundColor", "warnColor", "fontColor", "logoUrl", "iconUrl"];
    let theme =
        |end: &str| Value::from_iter(names.map(|name| (name, policy.part(&format!("{name}{end}")).clone())));
    let settings = json!({"lightTheme": theme(""), "darkTheme": theme("Dark"), "resourceOwnerType": owner});
    Ok(json!({"details": Stamp::default().details(INSTANCE_ID), "settings": settings}))
})];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Branding {
    preview: Option<Value>,
    active: Option<Value>,
}

pub fn instance_policy() -> Value {
    let rest = json!({"details": Stamp::default().details(INSTANCE_ID), "isDefault": true});
    merged(COLORS.into_iter().collect(), rest)
}

/// What a request leaves out is blank.
fn written(request: &Request, now: Timestamp) -> Outcome {
    let switches = [
        may("hideLoginNameSuffix", Bool),
        may("disableWatermark", Bool),
        may("themeMode", Enum("THEME_MODE_", "UNSPECIFIED AUTO DARK LIGHT")),
    ];
    let fields = Vec::from_iter(COLORS.iter().map(|(name, _)| may(name, Text(0, 50))).chain(switches));
    let message = Call::of(request, &fields, now)?.message;
    let is_color = |text: &str| {
        text.strip_prefix('#')
            .is_some_and(|it| [3, 6].contains(&it.len()) && it.bytes().all(|b| b.is_ascii_hexdigit()))
    };
    match COLORS.iter().map(|(name, _)| message.text(name)).all(|text| text.is_empty() || is_color(text)) {
        true => Ok(pruned(message)),
        false => Err(INVALID.with("POLICY-391dG", "Errors.Policy.Label.Invalid.PrimaryColor")),
    }
}

impl Branding {
    /// `path` is what follows `policies/label`, and `details` the reply to a write.
    pub fn handle(&mut self, request: &Request, path: &[&str], details: Value, now: Timestamp) -> Outcome {
        let show = |own: &Option<Value>| json!({"policy": own.clone().map_or_else(instance_policy, |own| merged(own, details.clone())), "isDefault": own.is_none()});
        match (request.method.as_str(), path, &mut self.preview) {
            ("GET", [], _) => return Ok(show(&self.active)),
            ("GET", ["_preview"], preview) => return Ok(show(preview)),
            ("POST", [], Some(_)) => {
                return Err(EXISTS.with("Org-2B0ps", "Errors.Org.LabelPolicy.AlreadyExists"));
            }
            ("POST", [], preview) => *preview = Some(written(request, now)?),
            (_, _, None) => return Err(NOT_FOUND.with("Org-0K9dq", "Errors.Org.LabelPolicy.NotFound")),
            ("PUT", [], Some(preview)) => {
                let images = IMAGES.iter().map(|(.., field)| (*field, preview.part(field).clone()));
                let new = pruned(merged(written(request, now)?, images.collect()));
                if new == *preview {
                    return Err(PRECONDITION.with("Org-8nfSr", "Errors.Org.LabelPolicy.NotChanged"));
                }
                *preview = new;
            }
            ("POST", ["_activate"], preview) => self.active.clone_from(preview),
            ("DELETE", [], _) => *self = Self::default(),
            ("DELETE", [name], Some(preview)) => {
                let (.., field) = IMAGES
                    .iter()
                    .find(|image| image.1 == *name)
                    .ok_or_else(|| NOT_FOUND.plain("Not Found"))?;
                *preview = pruned(merged(preview.take(), json!({ *field: null })));
            }
            _ => return Err(NOT_FOUND.plain("Not Found")),
        }
        Ok(details)
    }
}

fn file(request: &Request) -> Option<bytes::Bytes> {
    let read = async {
        let boundary = multer::parse_boundary(request.header("content-type")?).ok()?;
        let mut form =
            multer::Multipart::new(stream::iter([Ok::<_, Infallible>(request.body.clone())]), boundary);
        let field = form
            .next_field()
            .await
            .ok()?
            .filter(|it| it.name() == Some("file") && it.file_name().is_some())?;
        field.bytes().await.ok()
    };
    read.now_or_never().flatten()
}

impl Zitadel {
    /// This route answers in plain text, or with nothing.
    pub(super) fn upload(&mut self, request: &Request) -> Reply {
        let refuse =
            |status: u16, text: &str| Reply::typed(status, "text/plain; charset=utf-8", format!("{text}\n"));
        let image = IMAGES.iter().find(|image| request.path.strip_prefix(UPLOADS) == Some(image.0));
        let (Some((_, name, field)), Some(org)) = (image, request.header("x-zitadel-orgid")) else {
            return refuse(404, "404 page not found");
        };
        let Some(file) = file(request) else { return refuse(400, "http: no such file") };
        let starts: [&[u8]; 5] = [b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF", b"\0\0\x01\0"];
        if !starts.iter().any(|start| file.starts_with(start))
            && !String::from_utf8_lossy(&file).contains("<svg")
        {
            return refuse(400, "invalid content-type");
        } else if file.len() > 1 << 19 {
            return refuse(400, "file too big, max file size is 512KB");
        }
        let url = format!(
            "https://{}/assets/v1/{org}/policy/label/{}-{}",
            self.host.clone(),
            name.replace('_', "-"),
            self.take_id("")
        );
        match self.orgs.get_mut(org).and_then(|org| org.branding.preview.as_mut()) {
            Some(preview) => preview[*field] = url.into(),
            None => return refuse(404, "upload failed: Errors.Org.LabelPolicy.NotFound (ORG-23BMs)"),
        }
        Reply::empty(200)
    }
}
