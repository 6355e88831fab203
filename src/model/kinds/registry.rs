//! Images in any OCI registry.

use crate::model::{Address, Description, Expr, Resource, Role, ScopeName, Span};

pub const ALL: &[&Description] = &[&IMAGE];

/// Fields: `image`. Output: `pin`, which is the image with its digest, or empty where that is not known.
pub const IMAGE: Description = Description {
    name: "registry.image",
    summary: "The image of an app, a database or a compose file, read at its registry before anything stops",
    example: "nginx:1.27",
    permissions: "Any `docker login` that may pull it. Without one, the tag is used as it is written",
    role: Role::Lookup,
    ..Description::OBJECT
};

/// The lookup of an image that the files spell out.
pub fn lookup(scope: &ScopeName, image: &Expr, declared: &str, span: &Span) -> Option<Resource> {
    let image = image.constant().filter(|image| !image.is_sensitive())?;
    let image = image.expose().as_str()?;
    let lookup = Resource::new(Address::new(scope, &IMAGE, image), declared, span).field("image", image);
    Some(Resource { on_demand: true, ..lookup })
}

/// What a lookup found, as a field.
pub fn pin(lookup: &Resource) -> Expr {
    Expr::NonEmpty(Box::new(lookup.address.output("pin").into()))
}
