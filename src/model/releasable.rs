//! What a kind tells releases, rollbacks and restarts, which know no kind by name.

use jiff::Timestamp;

use super::{Address, Code, Expr, Fields, Image, Record, Resource, Running, ScopeName};

/// Each default suits a kind that runs no code.
pub trait Releasable: Sync {
    /// Whether releases record what such a resource runs.
    fn runs_code(&self) -> bool {
        false
    }

    /// Whether a release keeps those of its fields that follow from the version, so that they go back with the code.
    fn follows_version(&self) -> bool {
        self.is_variable()
    }

    /// Whether it is a variable. Those of a new app are one line in a plan.
    fn is_variable(&self) -> bool {
        false
    }

    /// The name by which `restart` knows the resource, such as `apps.web`, if it can be restarted.
    fn restart_name(&self, _address: &Address, _record: &Record) -> Option<String> {
        None
    }

    /// Whether a `restart` of a whole scope leaves it out.
    fn restarts_only_by_name(&self) -> bool {
        false
    }

    /// The deployment that puts the resource's code into effect, where a write alone does not.
    fn deployment(&self, _address: &Address) -> Option<Address> {
        None
    }

    /// For a deployment: the commit that it built.
    fn commit(&self, _record: &Record) -> Option<String> {
        None
    }

    /// The vendor's own names for what the resource runs.
    fn task_definitions(&self, _record: &Record) -> Vec<String> {
        Vec::new()
    }

    /// Whether a code field holds an image or its tag, as opposed to a branch, for example.
    fn holds_image(&self, _field: &str) -> bool {
        true
    }

    fn pinning(&self) -> Option<Pinning> {
        None
    }

    fn is_pin(&self, field: &str) -> bool {
        self.pinning().is_some_and(|pinning| pinning.pin == field)
    }

    /// Adds to the fields of a release whatever else it takes to bring back exactly what ran.
    fn restore(&self, _code: &mut Code, _running: &Running) {}

    /// What a user should know before the outputs that the kind `renews` are rotated.
    fn renewal_warning(&self, _after_leak: bool) -> Option<&'static str> {
        None
    }

    /// For a job: whether the record shows a run with these fields that ended well.
    fn has_run(&self, _fields: &Fields, _record: &Record) -> bool {
        false
    }

    /// For a job: when it last ended well.
    fn last_run(&self, _record: &Record) -> Option<Timestamp> {
        None
    }

    /// Whether it makes the code that others run. A release of only code takes it along.
    fn is_build(&self) -> bool {
        false
    }

    /// A lookup that gives the same value back, provided that what a code field names still exists.
    fn artifact(
        &self,
        _address: &Address,
        _record: &Record,
        _field: &str,
        _value: &str,
    ) -> Option<(Resource, Expr)> {
        None
    }

    /// For a lookup or a build: the image that its outputs describe.
    fn image_found(&self, _outputs: &Fields) -> Option<Image> {
        None
    }
}

impl Releasable for () {}

/// How a kind runs its image by digest.
pub struct Pinning {
    /// The field that names the image, and the one that holds the same with its digest.
    pub image: &'static str,
    pub pin: &'static str,
    /// The pin among recorded fields, unless it is that of another image.
    pub recorded: fn(&Fields) -> Option<String>,
    /// The lookup that resolves an image, and the pin that it gives.
    pub look_up: fn(&ScopeName, &Expr) -> Option<(Resource, Expr)>,
}
