//! Typed keys for the fields, outputs and notes of a kind.
//!
//! State and the planner hold values by name, as `Fields`. A kind and its driver see the same values as
//! `Values`, through keys that know their kind and their type. So `APP.prot`, a `bool` for `APP.port`, and
//! `APP.port` of a database all fail to compile.

use std::fmt;
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::{Expr, Ref, Value};

/// The three sets of values that an object has.
#[derive(Debug, Clone, Copy)]
pub struct InFields;
#[derive(Debug, Clone, Copy)]
pub struct InOutputs;
#[derive(Debug, Clone, Copy)]
pub struct InNotes;

/// A kind, or a group of fields that several kinds share.
pub trait Owner: Copy + fmt::Debug + Send + Sync + 'static {}

/// A kind has its own fields, and those of each group that it shares.
pub trait Has<Group>: Owner {}

impl<K: Owner> Has<K> for K {}

/// The key of one value of type `T`, which belongs to the kind or the group `G` and is kept in the set `S`.
pub struct Field<G, T, S = InFields>(&'static str, PhantomData<Marks<G, T, S>>);

/// One member of a family, such as `env.PORT`.
pub struct Member<G, T, S = InFields>(String, PhantomData<Marks<G, T, S>>);

type Marks<G, T, S> = fn() -> (G, T, S);

pub trait Key {
    type Group;
    type Type: FieldType;
    type Set;

    /// The name in state and in a plan.
    fn name(&self) -> &str;
}

impl<G, T, S> Field<G, T, S> {
    pub const fn new(name: &'static str) -> Self {
        Self(name, PhantomData)
    }

    /// For a family, this is the start of its members' names.
    pub const fn name(self) -> &'static str {
        self.0
    }
}

impl<G, T, S> Field<G, Each<T>, S> {
    pub fn at(self, key: impl fmt::Display) -> Member<G, T, S> {
        Member(format!("{}{key}", self.0), PhantomData)
    }

    /// Whether `name` is a member's.
    pub fn holds(self, name: &str) -> bool {
        name.starts_with(self.0)
    }

    /// What follows the family's prefix, if `name` is a member's.
    pub fn key_of(self, name: &str) -> Option<&str> {
        name.strip_prefix(self.0)
    }
}

impl<G, T, S> From<Member<G, T, S>> for String {
    fn from(member: Member<G, T, S>) -> Self {
        member.0
    }
}

impl<G, T, S> Clone for Field<G, T, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<G, T, S> Copy for Field<G, T, S> {}

impl<G, T, S> fmt::Debug for Field<G, T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl<G, T: FieldType, S> Key for Field<G, T, S> {
    type Group = G;
    type Type = T;
    type Set = S;

    fn name(&self) -> &str {
        self.0
    }
}

impl<G, T: FieldType, S> Key for Member<G, T, S> {
    type Group = G;
    type Type = T;
    type Set = S;

    fn name(&self) -> &str {
        &self.0
    }
}

impl<K: Key> Key for &K {
    type Group = K::Group;
    type Type = K::Type;
    type Set = K::Set;

    fn name(&self) -> &str {
        K::name(self)
    }
}

/// The type of a family: any number of values whose names share a prefix.
pub struct Each<T>(PhantomData<T>);

/// The type of text that is never shown. Only a [`Value`] can be put into such a field.
pub struct Secret;

/// The type of a value that is stored as serde writes a `T`.
pub struct Stored<T>(pub T);

/// What a vendor gave for a field, which need not be of the field's type. A plan then shows it as drift.
pub struct AsRead<T>(pub T);

/// A write cannot remove a note, so this takes the place of one that no longer holds.
pub struct Cleared;

pub trait FieldType {
    type View<'a>;
    const IS_SECRET: bool = false;

    /// `None` where the value is of another type.
    fn view(json: &Json) -> Option<Self::View<'_>>;
}

impl FieldType for String {
    type View<'a> = &'a str;

    fn view(json: &Json) -> Option<&str> {
        json.as_str()
    }
}

impl FieldType for Secret {
    type View<'a> = &'a str;
    const IS_SECRET: bool = true;

    fn view(json: &Json) -> Option<&str> {
        json.as_str()
    }
}

impl FieldType for Json {
    type View<'a> = &'a Self;

    fn view(json: &Json) -> Option<&Self> {
        Some(json)
    }
}

impl<T: DeserializeOwned> FieldType for Stored<T> {
    type View<'a> = T;

    fn view(json: &Json) -> Option<T> {
        T::deserialize(json).ok()
    }
}

/// A value that a field of type `T` can hold.
pub trait Known<T> {
    fn value(self) -> Value;
}

/// What a declaration can give a field of type `T`: a value, or for text also one that is still to come.
pub trait Input<T> {
    fn expr(self) -> Expr;
}

macro_rules! plain {
    ($($type:ty: $($source:ty),*;)*) => {$($(
        impl Known<$type> for $source {
            fn value(self) -> Value {
                Value::plain(serde_json::json!(self))
            }
        }

        impl Input<$type> for $source {
            fn expr(self) -> Expr {
                Known::<$type>::value(self).into()
            }
        }
    )*)*};
}

macro_rules! deserialised {
    ($($type:ty),*) => {$(
        impl FieldType for $type {
            type View<'a> = Self;

            fn view(json: &Json) -> Option<Self> {
                Stored::view(json)
            }
        }
    )*};
}

deserialised!(bool, u8, u16, u32, u64, Vec<String>);

plain! {
    String: String, &String, &str;
    bool: bool;
    u8: u8;
    u16: u16;
    u32: u32;
    u64: u64;
    Json: Json;
}

/// A [`Value`] keeps its sensitivity, so it fits wherever text may be a secret.
macro_rules! sensitive {
    ($($type:ty),*) => {$(
        impl Known<$type> for Value {
            fn value(self) -> Value {
                self
            }
        }

        impl Input<$type> for Value {
            fn expr(self) -> Expr {
                self.into()
            }
        }

        impl Input<$type> for Expr {
            fn expr(self) -> Expr {
                self
            }
        }
    )*};
}

sensitive!(String, Secret, Json);

impl Input<String> for Ref {
    fn expr(self) -> Expr {
        self.into()
    }
}

impl<T, V: Known<T>> Known<T> for Option<V> {
    fn value(self) -> Value {
        self.map_or_else(|| Value::plain(Json::Null), V::value)
    }
}

impl<T, V: Input<T>> Input<T> for Option<V> {
    fn expr(self) -> Expr {
        self.map(V::expr).into()
    }
}

impl<V: AsRef<str>> Known<Vec<String>> for Vec<V> {
    fn value(self) -> Value {
        Value::plain(Json::from_iter(self.iter().map(AsRef::as_ref)))
    }
}

impl<V: Input<String>> Input<Vec<String>> for Vec<V> {
    fn expr(self) -> Expr {
        Expr::List(self.into_iter().map(V::expr).collect())
    }
}

impl<T: Serialize> Known<Stored<T>> for Stored<T> {
    fn value(self) -> Value {
        Value::plain(serde_json::to_value(self.0).unwrap_or_default())
    }
}

impl<T: Serialize> Input<Stored<T>> for Stored<T> {
    fn expr(self) -> Expr {
        self.value().into()
    }
}

impl<T, V: Into<Json>> Known<T> for AsRead<V> {
    fn value(self) -> Value {
        Value::plain(self.0)
    }
}

impl<T> Known<T> for Cleared {
    fn value(self) -> Value {
        Value::plain(false)
    }
}

/// A list whose order means nothing, as a field holds it: sorted, and absent when it is empty.
pub fn sorted(items: impl IntoIterator<Item = impl Into<String>>) -> Option<Vec<String>> {
    let items: std::collections::BTreeSet<String> = items.into_iter().map(Into::into).collect();
    (!items.is_empty()).then(|| Vec::from_iter(items))
}

#[cfg(test)]
#[allow(dead_code, reason = "only the types of these kinds are used")]
mod tests {
    use super::*;
    use crate::model::{group, kind};

    group! {
        pub const SHARED: Shared;
    }

    kind! {
        pub const ONE: One = "test.one" {}
        shares SHARED: Shared {}
    }

    kind! {
        pub const OTHER: Other = "test.other" {}
    }

    /// Whether the compiler accepts a bound. An inherent constant hides that of a trait, but only where its
    /// own bound holds.
    macro_rules! compiles {
        ($type:ty: $($bound:tt)*) => {{
            trait Otherwise {
                const HOLDS: bool = false;
            }
            struct Check<T>(PhantomData<T>);
            impl<T> Otherwise for Check<T> {}
            impl<T: $($bound)*> Check<T> {
                const HOLDS: bool = true;
            }
            Check::<$type>::HOLDS
        }};
    }

    /// A misspelt field needs no row here, since a field is a member of a struct.
    #[test]
    fn a_wrong_type_or_another_kinds_field_does_not_compile() {
        let accepted = [
            compiles!(One: Has<One>),
            compiles!(One: Has<Shared>),
            compiles!(u16: Input<u16>),
            compiles!(Option<&'static str>: Input<String>),
            compiles!(Value: Input<Secret>),
        ];
        let refused = [
            compiles!(Other: Has<One>),
            compiles!(Other: Has<Shared>),
            compiles!(bool: Input<u16>),
            compiles!(Ref: Known<String>),
            compiles!(&'static str: Input<Secret>),
        ];
        assert_eq!((accepted, refused), ([true; 5], [false; 5]));
    }
}
