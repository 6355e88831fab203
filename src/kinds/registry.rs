//! Images in any OCI registry.

use crate::model::{At, Description, Docs, Expr, Resource, Role, ScopeName, Span, kind};

pub const ALL: &[&Description] = &[IMAGE.description()];

kind! {
    pub const IMAGE: ImageKind = "registry.image" {
        docs: Docs {
            summary: "The image of an app, a database or a compose file, read at its registry before anything stops",
            example: "nginx:1.27",
            permissions: "Any `docker login` that may pull it. Without one, the tag is used as it is written",
        },
        role: Role::Lookup,
    }
    fields { image: String, }
    outputs {
        /// The image with its digest, or empty text where that is not known.
        pin: String,
    }
}

/// The lookup of an image that the files spell out, and the pin that it gives.
pub fn lookup(scope: &ScopeName, image: &Expr, declared: &str, span: &Span) -> Option<(Resource, Expr)> {
    let image = image.constant().filter(|image| !image.is_sensitive())?;
    let image = image.expose().as_str()?;
    let lookup = Resource::new(At::new(scope, &IMAGE, image), declared, span).field(IMAGE.image, image);
    let pin = Expr::NonEmpty(Box::new(lookup.output(IMAGE.pin).into()));
    Some((Resource { on_demand: true, ..lookup.untyped() }, pin))
}
