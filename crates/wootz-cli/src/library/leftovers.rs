//! What an edited library still holds of the functions that were taken out of it.

use std::collections::HashSet;

use wootz_file::excerpt;
use wootz_metallib::{Function, Library, SourceArchive};

/// One sentence for each source archive that has their source, and one for the modules that have their code.
pub fn find(library: &Library, removed: &[Function], replaced: &[Function]) -> Vec<String> {
    if removed.is_empty() && replaced.is_empty() {
        return Vec::new();
    }
    let gone = || removed.iter().chain(replaced);
    let ids = |functions: &mut dyn Iterator<Item = &Function>| -> HashSet<_> {
        functions.filter_map(|function| function.source_id.clone()).collect()
    };
    let (wanted, released) = (ids(&mut library.functions.iter()), ids(&mut gone()));
    let archives = library.sources.iter().flat_map(|sources| &sources.archives);
    let mut sentences = Vec::new();
    for archive in archives.filter(|archive| wanted.contains(&archive.id) || !released.contains(&archive.id))
    {
        // A header that defines a function is in the archive of every file that includes it.
        let words = if removed.is_empty() { HashSet::new() } else { words_in(archive) };
        let is_own = |function: &&Function| function.source_id.as_ref() == Some(&archive.id);
        let held =
            removed.iter().filter(|function| is_own(function) || words.contains(function.name.as_bytes()));
        sentences.extend(listed(held.chain(replaced.iter().filter(is_own))).map(|names| {
            let id = excerpt(&archive.id);
            format!(
                "source archive `{id}` stays, and holds the source of {names}; --strip sources removes it"
            )
        }));
    }
    let address = |function: &Function| function.module.bytes().as_ptr_range();
    let modules: HashSet<_> = library.functions.iter().map(address).collect();
    let shared = listed(gone().filter(|function| modules.contains(&address(function))));
    sentences.extend(
        shared.map(|names| format!("the code of {names} stays, in a module that other functions share")),
    );
    sentences
}

/// The identifiers in an archive's files. One that is damaged has none.
fn words_in(archive: &SourceArchive) -> HashSet<Vec<u8>> {
    let mut words = HashSet::new();
    for file in archive.files().unwrap_or_default() {
        for word in file.contents.split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_') {
            if !words.contains(word) {
                words.insert(word.to_vec());
            }
        }
    }
    words
}

/// `` `a`, `b`, `c` and 7 more ``, or nothing for no functions.
fn listed<'a>(mut functions: impl Iterator<Item = &'a Function>) -> Option<String> {
    let names: Vec<_> =
        functions.by_ref().take(3).map(|function| format!("`{}`", excerpt(&function.name))).collect();
    let more = Some(functions.count()).filter(|&more| more > 0).map(|more| format!(" and {more} more"));
    (!names.is_empty()).then(|| names.join(", ") + &more.unwrap_or_default())
}
