//! Every arrangement is read right, written back exactly, and kept through edits.

use std::io::Cursor;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use wootz_metallib::{Directory, Group, Library, UnknownTag, Uuid, Warning, WarningKind};

use crate::sketch::{Entry, GROUPS, Style, UUID, entry, fat, styles};
use crate::{position, rewritten, sample, seeded};

fn all_unknown(library: &Library) -> Vec<&UnknownTag> {
    library
        .unknown_tags()
        .chain(library.functions.iter().flat_map(|function| function.unknown_tags()))
        .collect()
}

fn full_entry(name: &str, seed: u8) -> Entry {
    let (reflection, archive, line) = (Some(seed), Some(seed % 2), Some(3));
    Entry { name: name.to_owned(), module: seed, reflection, archive, constants: 2, line, dependencies: 2 }
}

#[derive(Clone, Debug)]
enum Edit {
    Remove(Index),
    Swap(Index, Index),
    Duplicate(Index),
    Describe(Index, Entry),
    StripReflection(Index),
}

fn edit() -> impl Strategy<Value = Edit> {
    prop_oneof![
        any::<Index>().prop_map(Edit::Remove),
        any::<(Index, Index)>().prop_map(|(a, b)| Edit::Swap(a, b)),
        any::<Index>().prop_map(Edit::Duplicate),
        (any::<Index>(), entry()).prop_map(|(at, entry)| Edit::Describe(at, entry)),
        any::<Index>().prop_map(Edit::StripReflection),
    ]
}

/// Makes the same edit to the model and to the entries that it was written from.
fn apply(edit: Edit, library: &mut Library, entries: &mut Vec<Entry>) {
    let (functions, count) = (&mut library.functions, entries.len());
    match edit {
        _ if count == 0 => {}
        Edit::Remove(at) => drop((functions.remove(at.index(count)), entries.remove(at.index(count)))),
        Edit::Swap(a, b) => {
            functions.swap(a.index(count), b.index(count));
            entries.swap(a.index(count), b.index(count));
        }
        Edit::Duplicate(at) => {
            functions.push(at.get(functions).clone());
            entries.push(at.get(entries).clone());
        }
        Edit::Describe(at, new) => {
            new.describe(at.get_mut(functions));
            let entry = at.get_mut(entries);
            *entry = Entry { module: entry.module, reflection: entry.reflection, ..new };
        }
        Edit::StripReflection(at) => {
            (at.get_mut(functions).reflection_data, at.get_mut(entries).reflection) = (None, None)
        }
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_arrangement_is_read_and_written_back(style in styles(), entries in vec(entry(), 0..6), is_fat: bool) {
        let bytes = if is_fat { fat(&style.write(&entries)) } else { style.write(&entries) };
        let library = Library::from_bytes(bytes.clone()).unwrap();
        prop_assert!(library.to_bytes().unwrap() == bytes);

        let directory = Directory::read(Cursor::new(bytes)).unwrap();
        prop_assert_eq!((directory.header, directory.uuid), (library.header, Some(Uuid(UUID))));
        prop_assert_eq!((directory.functions.len(), library.functions.len()), (entries.len(), entries.len()));
        for ((read, listed), entry) in library.functions.iter().zip(directory.functions).zip(&entries) {
            let built = entry.to_function();
            prop_assert_eq!((&read.name, &read.module, &read.constants), (&built.name, &built.module, &built.constants));
            prop_assert_eq!((&read.debug_info, &read.dependencies), (&built.debug_info, &built.dependencies));
            prop_assert_eq!((&read.source_id, &read.reflection_data), (&built.source_id, &built.reflection_data));
            prop_assert_eq!((listed.name, listed.has_reflection), (built.name, entry.reflection.is_some()));
        }
    }

    #[test]
    fn edits_give_the_bytes_of_a_library_written_so(
        mut style in styles(),
        mut entries in vec(entry(), 1..6),
        edits in vec(edit(), 1..6),
    ) {
        // The naive writer places unknown tags by index, which agrees with "in place" only at a group's start.
        style.unknown.iter_mut().for_each(|tag| tag.1 = 0);
        style.has_reversed_pools = false;
        let (original, before) = (style.write(&entries), entries.clone());
        let mut library = Library::from_bytes(original.clone()).unwrap();
        edits.into_iter().for_each(|edit| apply(edit, &mut library, &mut entries));

        let expected = style.after(&before, &entries).write(&entries);
        prop_assert_eq!(rewritten(&library).uuid() == Some(Uuid(UUID)), expected == original);
        library.set_uuid(Some(Uuid(UUID)));
        prop_assert!(library.to_bytes().unwrap() == expected);
    }

    #[test]
    fn any_edits_of_any_arrangement_read_back(
        style in styles(),
        mut entries in vec(entry(), 0..5),
        edits in vec(edit(), 0..5),
        added in vec(entry(), 0..3),
        is_fat: bool,
    ) {
        let bytes = if is_fat { fat(&style.write(&entries)) } else { style.write(&entries) };
        let (mut library, before) = (Library::from_bytes(bytes).unwrap(), entries.clone());
        edits.into_iter().for_each(|edit| apply(edit, &mut library, &mut entries));
        library.functions.extend(added.iter().map(Entry::to_function));

        let read = rewritten(&library);
        prop_assert_eq!(&read.functions, &library.functions);
        let lacks = style.after(&before, &[entries, added].concat()).lacks_archive;
        library.sources.as_mut().unwrap().archives.retain(|archive| !lacks[usize::from(archive.id == "1")]);
        library.sources.take_if(|sources| sources.archives.is_empty());
        prop_assert_eq!(all_unknown(&read), all_unknown(&library));
        prop_assert_eq!((&read.sources, &read.scripts), (&library.sources, &library.scripts));
        prop_assert!(read.functions.iter().all(|function| function.module.stored_hash() == Some(function.module.sha256())));
        prop_assert!(read.to_bytes().unwrap() == library.to_bytes().unwrap());
    }
}

#[test]
fn an_unknown_tag_keeps_each_place_in_each_group_when_all_else_moves() {
    for (group, index) in GROUPS.into_iter().flat_map(|group| (0..9).map(move |index| (group, index))) {
        let style = Style { unknown: vec![(group, index, *b"NEWS", vec![1, 2, 3])], ..Style::default() };
        let entries = [full_entry("first", 0), full_entry("second", 1)];
        let mut library = Library::from_bytes(style.write(&entries)).unwrap();
        library.remove("first").unwrap();
        library.set_uuid(library.uuid());
        let expected = style.after(&entries, &entries[1..]).write(&entries[1..]);
        assert!(library.to_bytes().unwrap() == expected, "{group:?}, {index}");

        let tags = all_unknown(&library);
        assert_eq!(tags.len(), if group == Group::SourceArchive { 2 } else { 1 }, "{group:?}");
        assert_eq!((tags[0].group, &tags[0].id, &*tags[0].payload), (group, b"NEWS", &[1, 2, 3][..]));
    }
}

#[test]
fn a_function_takes_on_the_conventions_of_the_library_that_it_joins() {
    let tool = Style { is_tool: true, has_no_size: true, ..Style::default() };
    let entries = [full_entry("first", 0), Entry { dependencies: 1, ..full_entry("second", 1) }];
    let mut library = Library::from_bytes(Style::default().write(&entries[..1])).unwrap();
    library.add_from(&Library::from_bytes(tool.write(&entries[1..])).unwrap(), |_| true).unwrap();
    library.set_uuid(library.uuid());
    assert!(library.to_bytes().unwrap() == Style::default().write(&entries));
}

#[test]
fn an_edit_of_a_binary_archive_drops_the_slices_that_were_made_from_the_old_library() {
    let entries = [full_entry("first", 0), full_entry("second", 1)];
    let mut library = Library::from_bytes(fat(&Style::default().write(&entries))).unwrap();
    let others = library.fat_wrapper.as_ref().unwrap().other_slices();
    assert_eq!(others.iter().map(|slice| slice.data.len()).collect::<Vec<_>>(), [16, 4]);
    assert_eq!(library.warnings(), []);

    library.remove("second").unwrap();
    library.set_uuid(library.uuid());
    let expected = Style::default().after(&entries, &entries[..1]).write(&entries[..1]);
    let table = [0xCBFE_BABE, 1, 0x0100_0017, 9, 32, expected.len() as u32, 4, 0].map(u32::to_be_bytes);
    assert!(library.to_bytes().unwrap() == [table.as_flattened(), &expected].concat());
    assert_eq!(
        library.warnings().iter().map(Warning::kind).collect::<Vec<_>>(),
        [WarningKind::SlicesDropped]
    );
    library.fat_wrapper = None;
    assert!(library.to_bytes().unwrap() == expected);
}

#[test]
fn sections_that_are_not_decoded_are_kept_and_reported() {
    for (id, is_moved) in [(b"VLST", true), (b"NEWS", false)] {
        let mut bytes = sample().to_bytes().unwrap();
        let at = position(&bytes, b"ILST");
        bytes[at..at + 4].copy_from_slice(id);
        let mut library = Library::from_bytes(bytes.clone()).unwrap();
        assert!(library.to_bytes().unwrap() == bytes);
        assert_eq!(library.warnings()[0].kind(), WarningKind::OpaqueData);

        library.remove("foo").unwrap();
        let edited = library.to_bytes().unwrap();
        let locator = |bytes: &[u8]| bytes[position(bytes, id)..][..22].to_vec();
        assert_eq!(locator(&edited) != locator(&bytes), is_moved);
        assert!(position(&edited, b"_Z3onev") < position(&bytes, b"_Z3onev"));
    }
}

#[test]
fn reflection_that_no_function_refers_to_is_kept_until_stripped() {
    let mut bytes = sample().to_bytes().unwrap();
    let at = position(&bytes, b"RFLT");
    bytes[at..at + 4].copy_from_slice(b"NEWS");
    let mut library = Library::from_bytes(bytes.clone()).unwrap();
    assert!(library.functions[0].reflection_data.is_none() && library.to_bytes().unwrap() == bytes);
    library.strip_reflection();
    assert_eq!(crate::occurrences(&library.to_bytes().unwrap(), b"RLST"), 0);
}
