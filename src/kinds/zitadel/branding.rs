//! The colours and images of an organization's sign-in pages.

use std::sync::Arc;

use super::tenant::Tenant;
use crate::declaration::prelude::*;
use crate::model::{Address, Docs, Each, Writes, kind, sha256_hex};

macro_rules! theme {
    ($name:ident $(with $span:ident)? { $($more:tt)* }) => {
        records! {
            pub struct $name $(with $span)? {
                /// The colour of buttons and links, such as `"#5469d4"`.
                pub primary_color: Option<Located<Color>>,
                /// The colour of the page.
                pub background_color: Option<Located<Color>>,
                /// The colour of text.
                pub font_color: Option<Located<Color>>,
                /// The colour of errors.
                pub warn_color: Option<Located<Color>>,
                /// An image of at most 512 KiB, shown above the form.
                pub logo: Option<LocalFile>,
                /// An image of at most 512 KiB, shown in the browser's tab.
                pub icon: Option<LocalFile>,
                $($more)*
            }
        }

        impl $name {
            fn colors(&self) -> impl Iterator<Item = (&'static str, &Color)> {
                let all = [&self.primary_color, &self.background_color, &self.font_color, &self.warn_color];
                COLORS.into_iter().zip(all).filter_map(|(name, color)| Some((name, &color.as_ref()?.value)))
            }
        }

        impl Rules for $name {
            fn check_fields(fields: &mut Fields) {
                for name in COLORS {
                    fields.not_left_empty(&format!("{name}_color"), "quotes around it, since `#` starts a comment");
                }
            }

            fn check_values(&mut self, cx: &mut Context) {
                self.logo.iter().chain(&self.icon).for_each(|file| check_image(file, cx));
            }
        }
    };
}

theme!(DarkTheme {});
theme!(Branding with span {
    /// The same for the dark theme. Its images default to those above.
    pub dark: Option<DarkTheme>,
});

pub const COLORS: [&str; 4] = ["primary", "background", "font", "warn"];
pub const IMAGES: [&str; 2] = ["logo", "icon"];
/// What the names of the dark theme's colours and images end in.
pub const DARK: &str = "_dark";
const LARGEST_IMAGE: usize = 512 << 10;

/// In lower case.
#[derive(Clone, Debug)]
pub struct Color(String);

impl Scalar for Color {
    const WANTED: &'static str = "a colour such as `\"#5469d4\"` or `\"#fff\"`";

    fn parse(text: &str) -> Option<Self> {
        let digits = text.trim().trim_start_matches('#');
        let is_color = [3, 6].contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_color.then(|| Self(format!("#{}", digits.to_lowercase())))
    }
}

/// An SVG is text, whose line ends must not depend on the checkout.
fn image(file: &LocalFile) -> Option<Arc<[u8]>> {
    if infer::is_image(&file.bytes) {
        return Some(file.bytes.clone());
    }
    file.text()
        .filter(|text| text.contains("<svg") && !text.contains("<html"))
        .map(|text| text.into_bytes().into())
}

fn check_image(file: &LocalFile, cx: &mut Context) {
    match image(file) {
        None => cx.error(&file.span, format!("{} is not an image", file.name), "use a PNG, a JPEG or an SVG"),
        Some(bytes) if bytes.len() > LARGEST_IMAGE => {
            cx.error(
                &file.span,
                format!("{} is larger than the 512 KiB that ZITADEL takes", file.name),
                "make it smaller",
            );
        }
        Some(_) => {}
    }
}

kind! {
    pub const BRANDING: BrandingKind = "zitadel.branding" {
        docs: Docs {
            summary: "An organization's own colours and images",
            example: "main",
            permissions: "`policy.read`, `policy.write`, `policy.delete`",
        },
        writes: Writes::UNIQUE,
    }
    fields {
        org: String => [Locates, Replaces],
        color: Each<String> = "color.",
        /// The digest of the attachment of the same name, such as `logo_dark`.
        image: Each<String> = "image.",
    }
    notes {
        /// ZITADEL shows only a name, which is new at each upload. This holds that name, a space, and the digest.
        uploaded: Each<String> = "uploaded.",
    }
}

impl Tenant<'_, '_, '_> {
    pub fn branding(&mut self, org: &Address) {
        let Some(light) = &self.auth.branding else { return };
        let mut branding =
            self.resource(&BRANDING, &org.name, "auth.branding", &light.span).within(BRANDING.org, org);
        light.colors().for_each(|(name, color)| branding.set(BRANDING.color.at(name), &color.0));
        for (name, color) in light.dark.iter().flat_map(DarkTheme::colors) {
            branding.set(BRANDING.color.at(format!("{name}{DARK}")), &color.0);
        }
        let dark =
            light.dark.as_ref().map(|dark| [dark.logo.as_ref(), dark.icon.as_ref()]).unwrap_or_default();
        for ((name, light), dark) in
            IMAGES.into_iter().zip([light.logo.as_ref(), light.icon.as_ref()]).zip(dark)
        {
            for (name, file) in [(name.to_owned(), light), (format!("{name}{DARK}"), dark.or(light))] {
                let Some(bytes) = file.and_then(image) else { continue };
                branding.set(BRANDING.image.at(&name), format!("{:.16}", sha256_hex(&bytes)));
                branding.attachments.insert(name, bytes);
            }
        }
        self.add(branding);
    }
}
