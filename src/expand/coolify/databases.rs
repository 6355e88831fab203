//! A database and its backup schedule.

use super::{look_up, placed, reach, with_limits};
use crate::declaration::{Database, Entry};
use crate::expand::context::Cx;
use crate::model::kinds::coolify::{BACKUP, DATABASE};

pub fn outputs(cx: &mut Cx<'_, '_>, key: &str, database: &Database) {
    let address = cx.address(&DATABASE, key);
    let runtime = database.runtime_role.then(|| address.secret("runtime_url"));
    for internal in [address.secret("url"), address.output("host")].into_iter().chain(runtime) {
        let reach = reach(cx, database.server.as_ref());
        cx.define_within(format!("databases.{key}.{}", internal.output), internal, reach);
    }
    for output in ["port", "user", "name"]
        .map(|name| address.output(name))
        .into_iter()
        .chain([address.secret("password")])
    {
        cx.define(format!("databases.{key}.{}", output.output), output);
    }
}

pub fn resources(cx: &mut Cx<'_, '_>, key: &str, database: &Entry<Database>) {
    let (mut resource, owner) = placed(cx, &DATABASE, "databases", key, database, database.server.as_ref());
    let image = database.image.as_ref().map(|image| cx.plain_text(image, None));
    if let Some(image) = &image {
        look_up(cx, &mut resource, image);
    }
    let resource = with_limits(resource, database.limits.as_ref())
        .field("engine", database.engine.as_str())
        .field("image", image)
        .field("runtime_role", database.runtime_role.then_some(true));
    cx.add(resource);
    if let Some(backup) = &database.backup {
        let resource = owner
            .part(&BACKUP, ".backup", &backup.span, str::to_owned)
            .field("schedule", backup.schedule.to_string())
            .field("storage", backup.storage.as_ref().map(|name| name.value.clone()))
            .field("keep_days", backup.keep_days.as_ref().map(|days| days.value).filter(|days| *days > 0));
        cx.add(resource);
    }
}
