//! The one rule for what a vendor gives: a value that holds a known secret is sensitive, whichever
//! driver it came through. What refers to such a value is then sensitive too, as with any secret.

use super::{Address, Desired, Expr, Fields, Missing, Records, Ref, Role, Rule, Value};

/// Each of these says whether it sealed anything.
impl Desired {
    /// Also seals the outputs that the files mark as sensitive, whatever they hold.
    pub fn seal_outputs(&self, address: &Address, outputs: &mut Fields, notes: &mut Fields) -> bool {
        let marked = |name: &str| {
            let mut defined = self.outputs.get(&address.scope).into_iter().flat_map(|all| all.values());
            defined.any(|expr| {
                matches!(expr, Expr::Ref(to) if to.sensitive && to.output == name && to.address == *address)
            })
        };
        // A lookup is sent nothing, and a value that the files spell out gives nothing away. Both may
        // still have a word in common with some `${env.*}`.
        let leaks = |value: &Value| {
            address.kind.role != Role::Lookup
                && value.holds_secret()
                && !self.spells_out(address, value, &Records::new())
        };
        outputs.seal(|name, value| marked(name) || leaks(value)) | notes.seal(|_, value| leaks(value))
    }

    /// The outputs in `records` are sealed already. Code is left plain, since releases must record it.
    pub fn seal_fields(&self, address: &Address, fields: &mut Fields, records: &Records) -> bool {
        let is_code = |name: &str| {
            address.kind.field_is(Rule::Code, name)
                || self.resources.get(address).is_some_and(|it| it.code.iter().any(|code| code == name))
        };
        fields.seal(|name, value| {
            value.holds_secret() && !is_code(name) && !self.spells_out(address, value, records)
        })
    }

    /// Whether one of the resource's fields is this value, built from nothing sensitive.
    fn spells_out(&self, address: &Address, value: &Value, records: &Records) -> bool {
        let recorded = |to: &Ref| {
            records.get(&to.address).and_then(|record| record.output(&to.output)).ok_or(Missing::Unknown)
        };
        self.resources.get(address).is_some_and(|resource| {
            let declared = resource.eval(records.get(address), &recorded).known;
            declared.iter().any(|(_, own)| own == value && !own.is_sensitive())
        })
    }
}
