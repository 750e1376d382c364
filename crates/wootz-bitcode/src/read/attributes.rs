//! The two attribute blocks: groups, and lists of groups.

use super::{Fields, Reader};
use crate::ArgumentAttributes;
use crate::bitstream::{Header, Record};
use crate::error::Result;

const LIST: u64 = 2;
const GROUP: u64 = 3;
const KEY_ALIGN: u64 = 1;
const KEY_BY_VALUE: u64 = 3;

impl Reader<'_> {
    pub(super) fn read_attributes(&mut self, header: &Header) -> Result<()> {
        let (mut block, mut record) = (self.stream.enter(header), Record::default());
        while self.stream.next_record(&mut block, &mut record)? {
            let mut fields = Fields::new(&record);
            match record.code {
                LIST => self.module.attributes.lists.push(fields.rest().to_vec()),
                GROUP => {
                    let (id, subject) = (fields.next()?, fields.next()?);
                    self.module.attributes.groups.insert(id, (subject, group(&mut fields)?));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Attributes are sorted, so those wanted here come before strings and any newer form.
fn group(fields: &mut Fields<'_>) -> Result<ArgumentAttributes> {
    let mut attributes = ArgumentAttributes::default();
    while fields.remaining() > 0 {
        let (key, value) = match fields.next()? {
            0 | 5 => (fields.next()?, 0),
            1 | 6 => (fields.next()?, fields.next()?),
            _ => break,
        };
        match key {
            KEY_ALIGN => attributes.align = u32::try_from(value).ok().filter(|align| align.is_power_of_two()),
            KEY_BY_VALUE => attributes.by_value = true,
            _ => {}
        }
    }
    Ok(attributes)
}
