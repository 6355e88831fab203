//! The planner alone, on made-up kinds: who owns an object, in what order steps run, and how one is replaced.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Inputs, Request, Work, plan};
use crate::model::{
    Address, Claim, Condition, Description, Desired, End, Fields, Object, Observation, Phase, Record,
    Records, RemoteId, Resource, ScopeName, Span, Takeover, Token, Value, Values, kind,
};

kind! {
    pub const PLAIN: PlainKind = "test.plain" {}
    fields {
        size: String,
        shape: String => [Replaces],
    }
}

kind! {
    pub const STORE: StoreKind = "test.store" { end: End::LosesData, }
    shares PLAIN: PlainKind { shape => [Replaces], }
}

kind! {
    pub const OVERLAPPING: OverlappingKind = "test.overlapping" { takeover: Takeover::Overlaps, }
    shares PLAIN: PlainKind { shape => [Replaces], }
}

const P: &Description = PLAIN.description();
const MARKED: Claim = Claim::Ours { intent: None, adopted: false, outdated: false };

fn acme() -> ScopeName {
    "acme".parse().unwrap()
}

/// `size=1 shape=round` as fields.
fn fields(text: &str) -> Fields {
    let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    pairs.map(|(name, value)| (name, Value::plain(value))).collect()
}

/// One org. A resource is known by its name, and its recorded object's id is that name too.
#[derive(Default)]
struct World {
    desired: Desired,
    records: Records,
    observed: BTreeMap<Address, Observation>,
    request: Request,
    addresses: BTreeMap<&'static str, Address>,
}

impl World {
    fn of(resources: &[(&'static str, &'static Description)]) -> Self {
        let mut world = Self::default();
        world
            .addresses
            .extend(resources.iter().map(|(name, kind)| (*name, Address::new(&acme(), kind, *name))));
        world.desired.scopes.insert(acme());
        world.request.scopes.insert(acme());
        // An org with marked objects and no record at all counts as one whose state is lost.
        world.addresses.insert("anchor", Address::new(&acme(), P, "anchor"));
        world.applied("anchor", "", &[]).declared("anchor", "", &[])
    }

    fn declared(mut self, name: &str, values: &str, after: &[&str]) -> Self {
        let address = self.addresses[name].clone();
        let mut resource = Resource::blank(address.clone(), name, &Span::default())
            .after(after.iter().map(|other| self.addresses[other].clone()));
        resource.fields.extend(fields(values).iter().map(|(name, it)| (name.to_owned(), it.clone().into())));
        self.desired.order.push(address.clone());
        self.desired.resources.insert(address.clone(), resource);
        self.observed.entry(address).or_default();
        self
    }

    fn recorded(mut self, name: &str, change: impl FnOnce(&mut Record)) -> Self {
        let address = self.addresses[name].clone();
        self.observed.entry(address.clone()).or_default();
        let fresh =
            || Record { id: Some(RemoteId::new(name)), ..Record::new(Phase::Live, Timestamp::UNIX_EPOCH) };
        change(self.records.entry(address).or_insert_with(fresh));
        self
    }

    fn live(mut self, name: &str, id: &str, claim: Claim, values: &str) -> Self {
        let object = Object::<PlainKind>::new(RemoteId::new(id), claim, Values::of(&fields(values)));
        self.observed.entry(self.addresses[name].clone()).or_default().objects.push(object.recast());
        self
    }

    fn applied(self, name: &str, values: &str, after: &[&str]) -> Self {
        let after = after.iter().map(|other| self.addresses[other].clone()).collect();
        let keep = |record: &mut Record| (record.fields, record.edges.after) = (fields(values), after);
        self.recorded(name, keep).live(name, name, MARKED, values)
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    /// Each step with the steps that it waits for, then what is blocked, and what is kept.
    fn plan(&self) -> Vec<String> {
        let Self { desired, records, observed, request, .. } = self;
        let plan = plan(&Inputs { desired, records, observed, request, now: Timestamp::UNIX_EPOCH });
        let title = |place: &usize| {
            let step = &plan.steps[*place];
            let verb = match (&step.work, step.shown) {
                (Work::Remove { .. }, false) => "remove old",
                (Work::Retire, _) => "retire old",
                _ => step.action.as_str(),
            };
            format!("{verb} {}", step.address.name)
        };
        let steps = plan.steps.iter().enumerate().map(|(place, step)| {
            let loss = if step.shown && step.data_loss == Some(true) { " (loses data)" } else { "" };
            let after: String = step.after.iter().map(|other| format!(" < {}", title(other))).collect();
            format!("{}{loss}{after}", title(&place))
        });
        let blocked = plan.blocked.iter().map(|it| format!("blocked {}", it.address.name));
        steps.chain(blocked).chain(plan.kept.iter().map(|it| format!("keep {}", it.address.name))).collect()
    }
}

fn check(rows: Vec<(&str, World, &[&str])>) {
    let wrong = rows.iter().filter(|(_, world, expected)| world.plan() != *expected);
    let wrong: Vec<_> = wrong.map(|(case, world, _)| format!("{case}: {:?}", world.plan())).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn ownership() {
    let wanted = || World::of(&[("a", P)]).declared("a", "size=1", &[]);
    let found = |claim| wanted().live("a", "x", claim, "size=1");
    let adopt = |world: &mut World| world.request.adopt = true;
    let theirs = || Claim::Other("elsewhere/acme/a".to_owned());
    let token = Token::random();
    let intended = || Claim::Ours { intent: Some(token.clone()), adopted: false, outdated: false };
    let cut_short = |record: &mut Record| {
        (record.phase, record.id, record.token) = (Phase::Creating, None, Some(token.clone()));
    };
    let departed = || World::of(&[("a", P)]).applied("a", "", &[]);
    check(vec![
        ("nothing is there", wanted(), &["create a"]),
        ("recorded and unchanged", wanted().applied("a", "size=1", &[]), &[]),
        ("recorded and gone", wanted().recorded("a", |_| {}), &["create a"]),
        ("marked and not recorded", found(MARKED), &["recover a"]),
        ("two bear the mark", found(MARKED).live("a", "y", MARKED, "size=1"), &["blocked a"]),
        ("a stranger is in the way", found(Claim::Unmarked), &["blocked a"]),
        ("a stranger is adopted", found(Claim::Unmarked).with(adopt), &["adopt a"]),
        ("another's is never adopted", found(theirs()).with(adopt), &["blocked a"]),
        (
            "another's has the recorded id",
            wanted().recorded("a", |_| {}).live("a", "a", theirs(), "size=1"),
            &["blocked a"],
        ),
        ("a shared one is used as it is", found(Claim::Shared), &[]),
        ("no mark and no intent", found(Claim::Unmarkable), &["blocked a"]),
        (
            "no mark, after a create was sent",
            found(Claim::Unmarkable).recorded("a", cut_short),
            &["recover a"],
        ),
        (
            "a stranger, after a create was sent",
            found(Claim::Unmarked).recorded("a", cut_short),
            &["blocked a"],
        ),
        (
            "one create made two",
            found(intended()).live("a", "y", intended(), "size=1").recorded("a", cut_short),
            &["recover a", "retire old a < recover a"],
        ),
        ("ours leaves", departed(), &["delete a"]),
        (
            "an adopted one leaves",
            departed().recorded("a", |record| record.adopted = true),
            &["forget a", "keep a"],
        ),
    ]);
}

#[test]
fn order() {
    let three = || World::of(&[("a", P), ("b", P), ("c", P)]);
    let chain =
        |world: World| world.declared("c", "", &[]).declared("b", "", &["c"]).declared("a", "", &["b"]);
    let made = || three().applied("a", "", &[]).applied("b", "", &["a"]).applied("c", "", &["b"]);
    check(vec![
        (
            "creates follow the edges",
            chain(three()),
            &["create c", "create b < create c", "create a < create b"],
        ),
        (
            "strangers do not wait",
            three().declared("a", "", &[]).declared("b", "", &[]),
            &["create a", "create b"],
        ),
        ("deletes go backwards", made(), &["delete c", "delete b < delete c", "delete a < delete b"]),
        (
            "order holds across what needs no step",
            chain(three().applied("b", "", &["c"])),
            &["create c", "create a < create c"],
        ),
        (
            "a user lets go before the deletion",
            three().applied("a", "", &[]).applied("b", "size=1", &["a"]).declared("b", "size=2", &[]),
            &["update b", "delete a < update b"],
        ),
        (
            "a block holds up only what depends on it",
            chain(three().live("b", "x", Claim::Unmarked, "")),
            &["create c", "blocked b", "blocked a"],
        ),
    ]);
}

#[test]
fn replacement() {
    let changed =
        |kind, to| World::of(&[("a", kind), ("b", P)]).applied("a", "shape=1", &[]).declared("a", to, &[]);
    let store = || changed(STORE.description(), "shape=2");
    let defunct = |world: &mut World| {
        let seen = world.observed.get_mut(&world.addresses["a"]).unwrap();
        seen.objects[0].condition = Condition::Defunct("it never started".to_owned());
    };
    let with_user = |world: World| world.applied("b", "size=1", &["a"]).declared("b", "size=2", &["a"]);
    check(vec![
        ("a plain field changes in place", changed(P, "shape=1 size=2"), &["update a"]),
        ("the old one goes first", changed(P, "shape=2"), &["remove old a", "replace a < remove old a"]),
        ("data is lost", store(), &["remove old a", "replace a (loses data) < remove old a"]),
        ("a defunct one has none", store().with(defunct), &["remove old a", "replace a < remove old a"]),
        ("an adopted one is never replaced", store().recorded("a", |it| it.adopted = true), &["blocked a"]),
        (
            "the old one outlives its users",
            with_user(changed(OVERLAPPING.description(), "shape=2")),
            &["replace a", "update b < replace a", "retire old a < replace a < update b"],
        ),
    ]);
}
