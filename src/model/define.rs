//! The macros that declare a kind, and a group of fields that several kinds share.

use std::ops::Deref;

use super::{Address, Description, FieldType, Has, ID, InOutputs, Key, Owner, Ref};

/// A kind, as the type of its constant. That constant holds the keys of its fields, as in `APP.port`.
pub trait KindDef: Owner + Deref<Target = Description> {
    const DESCRIPTION: &'static Description;
}

/// The address of a resource of the kind `K`.
#[derive(Debug, Clone)]
pub struct At<K>(Address, std::marker::PhantomData<K>);

impl<K: KindDef> At<K> {
    pub fn new(scope: &super::ScopeName, _kind: &K, name: impl Into<String>) -> Self {
        Self(Address::new(scope, K::DESCRIPTION, name), std::marker::PhantomData)
    }

    pub fn output<F: Key<Set = InOutputs>>(&self, output: F) -> Ref
    where
        K: Has<F::Group>,
    {
        Ref::to(&self.0, output)
    }
}

impl<K> Deref for At<K> {
    type Target = Address;

    fn deref(&self) -> &Address {
        &self.0
    }
}

impl<K> From<At<K>> for Address {
    fn from(at: At<K>) -> Self {
        at.0
    }
}

impl Ref {
    pub(super) fn to<F: Key<Set = InOutputs>>(address: &Address, output: F) -> Self {
        Self { address: address.clone(), output: output.name().to_owned(), sensitive: F::Type::IS_SECRET }
    }
}

impl Address {
    pub fn id(&self) -> Ref {
        Ref { address: self.clone(), output: ID.to_owned(), sensitive: false }
    }
}

/// Declares keys. Each is `member: Type`, and then `= "name"` where its stored name is not the member's.
/// The name of a family, whose type is `Each<…>`, is its prefix and ends in a dot.
macro_rules! group {
    (
        $(#[$meta:meta])*
        pub const $constant:ident: $owner:ident;
        $(fields { $($(#[$field_meta:meta])* $field:ident: $field_type:ty $(= $field_name:literal)?,)* })?
        $(outputs { $($(#[$output_meta:meta])* $output:ident: $output_type:ty $(= $output_name:literal)?,)* })?
        $(notes { $($(#[$note_meta:meta])* $note:ident: $note_type:ty $(= $note_name:literal)?,)* })?
    ) => {
        #[derive(Debug, Clone, Copy)]
        pub struct $owner {
            $($($(#[$field_meta])* pub $field: $crate::model::Field<$owner, $field_type>,)*)?
            $($($(#[$output_meta])* pub $output: $crate::model::Field<$owner, $output_type, $crate::model::InOutputs>,)*)?
            $($($(#[$note_meta])* pub $note: $crate::model::Field<$owner, $note_type, $crate::model::InNotes>,)*)?
        }

        $(#[$meta])*
        pub const $constant: $owner = $owner {
            $($($field: $crate::model::Field::new([$($field_name,)? stringify!($field)][0]),)*)?
            $($($output: $crate::model::Field::new([$($output_name,)? stringify!($output)][0]),)*)?
            $($($note: $crate::model::Field::new([$($note_name,)? stringify!($note)][0]),)*)?
        };

        impl $crate::model::Owner for $owner {}
    };
}
pub(crate) use group;

/// Declares a kind: its name, the settings of its [`Description`], the groups that it `shares`, and its own
/// keys as in [`group`]. A field may be followed by `=> [Rule, …]`. docs/architecture.md has an example.
macro_rules! kind {
    (
        $(#[$meta:meta])*
        pub const $constant:ident: $owner:ident = $name:literal { $($setting:ident: $value:expr,)* }
        $(shares $group:ident: $group_type:ty { $($shared:ident => [$($shared_rule:ident),*],)* })*
        $(fields {
            $($(#[$field_meta:meta])* $field:ident: $type:ty $(= $field_name:literal)? $(=> [$($rule:ident),*])?,)*
        })?
        $(outputs { $($outputs:tt)* })?
        $(notes { $($notes:tt)* })?
    ) => {
        $crate::model::group! {
            $(#[$meta])*
            pub const $constant: $owner;
            $(fields { $($(#[$field_meta])* $field: $type $(= $field_name)?,)* })?
            $(outputs { $($outputs)* })?
            $(notes { $($notes)* })?
        }

        $(impl $crate::model::Has<$group_type> for $owner {})*

        impl $crate::model::KindDef for $owner {
            const DESCRIPTION: &'static $crate::model::Description = &$crate::model::Description {
                name: $name,
                fields: &[
                    $($(($group.$shared.name(), &[$($crate::model::Rule::$shared_rule),*]),)*)*
                    $($(($constant.$field.name(), &[$($($crate::model::Rule::$rule),*)?]),)*)?
                ],
                $($setting: $value,)*
                ..$crate::model::Description::OBJECT
            };
        }

        impl $owner {
            pub const fn description(self) -> &'static $crate::model::Description {
                <Self as $crate::model::KindDef>::DESCRIPTION
            }
        }

        impl std::ops::Deref for $owner {
            type Target = $crate::model::Description;

            fn deref(&self) -> &Self::Target {
                self.description()
            }
        }
    };
}
pub(crate) use kind;
