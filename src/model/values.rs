//! The values of one kind, reached through its typed keys.

use std::fmt::Debug;
use std::marker::PhantomData;

use super::{
    Each, Error, Field, FieldType, Fields, Has, InFields, InNotes, InOutputs, Key, Known, Owner, Value,
};

/// The fields of a `K`. Like [`Fields`], it keeps no nulls and is cheap to copy.
#[derive(Debug)]
pub struct Values<K, S = InFields>(Fields, PhantomData<fn() -> (K, S)>);

pub type Outputs<K> = Values<K, InOutputs>;
pub type Notes<K> = Values<K, InNotes>;

type View<'a, F> = <<F as Key>::Type as FieldType>::View<'a>;

impl<K, S> Values<K, S> {
    pub fn new() -> Self {
        Self(Fields::new(), PhantomData)
    }

    /// The caller knows from an address which kind the fields belong to.
    pub fn of(fields: &Fields) -> Self {
        Self(fields.clone(), PhantomData)
    }

    /// The value with its sensitivity.
    pub fn value<F: Key<Set = S>>(&self, field: F) -> Option<&Value>
    where
        K: Has<F::Group>,
    {
        self.0.get(field.name())
    }

    pub fn has<F: Key<Set = S>>(&self, field: F) -> bool
    where
        K: Has<F::Group>,
    {
        self.value(field).is_some()
    }

    pub fn get<F: Key<Set = S>>(&self, field: F) -> Option<View<'_, F>>
    where
        K: Has<F::Group>,
    {
        F::Type::view(self.value(field)?.expose())
    }

    /// A field that the kind always has.
    pub fn need<F: Key<Set = S>>(&self, field: F) -> Result<View<'_, F>, Error>
    where
        K: Has<F::Group>,
    {
        self.0.get(field.name()).and_then(|value| F::Type::view(value.expose())).ok_or_else(|| {
            Error::new(format!("the field `{}` is missing or has the wrong type", field.name()))
                .hint("check the value that it refers to; if state was edited by hand, restore its backup")
        })
    }

    /// An absent flag is off.
    pub fn flag<F: Key<Set = S, Type = bool>>(&self, field: F) -> bool
    where
        K: Has<F::Group>,
    {
        self.get(field) == Some(true)
    }

    /// An absent list is empty.
    pub fn list<F: Key<Set = S, Type = Vec<String>>>(&self, field: F) -> Vec<String>
    where
        K: Has<F::Group>,
    {
        self.get(field).unwrap_or_default()
    }

    /// The members of a family, each by what follows the prefix.
    pub fn under<G, T>(&self, family: Field<G, Each<T>, S>) -> impl Iterator<Item = (&str, &Value)>
    where
        K: Has<G>,
    {
        let prefix = family.name();
        self.0.iter().filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?, value)))
    }

    pub fn insert<F: Key<Set = S>>(&mut self, field: F, value: impl Known<F::Type>)
    where
        K: Has<F::Group>,
    {
        self.0.insert(field.name(), value.value());
    }

    pub fn with<F: Key<Set = S>>(mut self, field: F, value: impl Known<F::Type>) -> Self
    where
        K: Has<F::Group>,
    {
        self.insert(field, value);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter()
    }

    /// Those whose names pass the test.
    pub fn only(&self, is_kept: impl Fn(&str) -> bool) -> Self {
        Self(
            self.iter().filter(|(name, _)| is_kept(name)).map(|(name, it)| (name, it.clone())).collect(),
            PhantomData,
        )
    }

    /// The value under a name that came from [`Self::iter`], or from the engine's list of changes.
    pub fn named(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    pub fn overlay(&mut self, other: &Self) {
        self.0.overlay(&other.0);
    }

    /// The same values, for code that knows only the group `G`.
    pub fn part<G>(&self) -> Values<G, S>
    where
        K: Has<G>,
    {
        Values::of(&self.0)
    }

    /// The values of a group, as those of a kind that shares it.
    pub fn whole<Whole: Has<K>>(&self) -> Values<Whole, S> {
        Values::of(&self.0)
    }

    pub fn untyped(self) -> Fields {
        self.0
    }
}

impl<K, S> Default for Values<K, S> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K, S> Clone for Values<K, S> {
    fn clone(&self) -> Self {
        Self::of(&self.0)
    }
}

impl<K, S> PartialEq for Values<K, S> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

/// How a record, a probe or a write holds its values: typed for the driver of one kind, or by name for the engine.
pub trait Shape: Copy + Debug + 'static {
    type Of<S: Debug>: Clone + Debug + Default + PartialEq + Send + Sync;

    fn wrap<S: Debug>(fields: Fields) -> Self::Of<S>;
    fn unwrap<S: Debug>(values: Self::Of<S>) -> Fields;

    fn convert<To: Shape, S: Debug>(values: Self::Of<S>) -> To::Of<S> {
        To::wrap(Self::unwrap(values))
    }
}

/// The shape of the engine, which treats all kinds alike.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct AnyKind;

impl Shape for AnyKind {
    type Of<S: Debug> = Fields;

    fn wrap<S: Debug>(fields: Fields) -> Fields {
        fields
    }

    fn unwrap<S: Debug>(fields: Fields) -> Fields {
        fields
    }
}

impl<K: Owner> Shape for K {
    type Of<S: Debug> = Values<K, S>;

    fn wrap<S: Debug>(fields: Fields) -> Values<K, S> {
        Values(fields, PhantomData)
    }

    fn unwrap<S: Debug>(values: Values<K, S>) -> Fields {
        values.0
    }
}
