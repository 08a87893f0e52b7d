//! A service's bindings, kept so that each new connection can be told of them.

use std::collections::HashMap;

use casemate_wire::Violation;
use casemate_wire::database::{Field, Handle, MAX_HANDLES, Parameter, Shape, Signature};

/// The most memory in one channel's signatures: 4 KiB for each handle.
const MAX_BYTES: usize = 16 * 1024 * 1024;

#[derive(Default)]
pub(super) struct Handles {
    signatures: HashMap<Handle, Signature>,
    bytes: usize,
}

impl Handles {
    pub(super) fn bind(&mut self, handle: Handle, signature: Signature) -> Result<(), Violation> {
        if handle.0 as usize >= MAX_HANDLES || self.signatures.contains_key(&handle) {
            return Err(Violation::Rule("it bound a handle that is not free"));
        }
        if !signature.is_well_named() {
            return Err(Violation::Rule("it bound a name that no SQL file can have"));
        }
        self.bytes += size(&signature);
        if self.bytes > MAX_BYTES {
            return Err(Violation::Rule("it bound more than 16 MiB of signatures"));
        }
        self.signatures.insert(handle, signature);
        Ok(())
    }

    pub(super) fn get(&self, handle: Handle) -> Option<&Signature> {
        self.signatures.get(&handle)
    }
}

fn size(signature: &Signature) -> usize {
    let text = |text: &String| size_of::<String>() + text.len();
    let field = |field: &Field| size_of::<Field>() + field.name.len();
    let parameter = |parameter: &Parameter| {
        let inner: usize = match &parameter.shape {
            Shape::One(_) | Shape::List(_) => 0,
            Shape::Records(fields) => fields.iter().map(field).sum(),
            Shape::Choice(choices) => choices.iter().map(text).sum(),
        };
        size_of::<Parameter>() + parameter.name.len() + inner
    };
    text(&signature.name)
        + signature.parameters.iter().map(parameter).sum::<usize>()
        + signature.columns.iter().map(field).sum::<usize>()
}
