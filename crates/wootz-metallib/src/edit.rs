//! Edits that keep the parts of a library consistent with one another.

use std::collections::{HashMap, HashSet};

use crate::{Bytes, Error, Function, FunctionType, Library, Result, SourceArchive, Sources, derive};

impl Library {
    /// Adds a function at the end.
    ///
    /// # Errors
    /// The library already has a function of that name.
    pub fn add(&mut self, function: Function) -> Result<()> {
        if self.function(&function.name).is_some() {
            return Err(taken(&function.name));
        }
        self.functions.push(function);
        Ok(())
    }

    /// Puts a function in the place of the one with the same name, and returns that.
    ///
    /// # Errors
    /// The library has no function of that name.
    pub fn replace(&mut self, function: Function) -> Result<Function> {
        let index = self.index_of(&function.name)?;
        Ok(std::mem::replace(&mut self.functions[index], function))
    }

    /// Removes a function and returns it. To remove many, use `functions.retain`.
    ///
    /// Its module and reflection data go with it, unless another function shares them. Source archives stay.
    ///
    /// # Errors
    /// The library has no function of that name.
    pub fn remove(&mut self, name: &str) -> Result<Function> {
        Ok(self.functions.remove(self.index_of(name)?))
    }

    /// Adds those of another library's functions that `select` accepts, with what they need from it: their source
    /// archives, under new ids where the old ones are taken, and its linked libraries and imports.
    ///
    /// # Errors
    /// This library already has a function of one of the names. It is then unchanged.
    pub fn add_from(&mut self, other: &Library, mut select: impl FnMut(&Function) -> bool) -> Result<()> {
        let mut added: Vec<_> = other.functions.iter().filter(|function| select(function)).cloned().collect();
        check_names(self.functions.iter(), &added)?;
        self.adopt(other, &mut added);
        self.functions.append(&mut added);
        Ok(())
    }

    /// Replaces a function with its namesake in another library, bringing along what [`add_from`](Self::add_from)
    /// does, and returns the old one.
    ///
    /// # Errors
    /// Either library has no function of that name. This one is then unchanged.
    pub fn replace_from(&mut self, other: &Library, name: &str) -> Result<Function> {
        let index = self.index_of(name)?;
        let mut function = other.functions[other.index_of(name)?].clone();
        self.adopt(other, std::slice::from_mut(&mut function));
        Ok(std::mem::replace(&mut self.functions[index], function))
    }

    /// Removes the embedded sources, and each function's `source_id`.
    pub fn strip_sources(&mut self) {
        self.sources = None;
        self.functions.iter_mut().for_each(|function| function.source_id = None);
    }

    /// Removes each function's `debug_info` and `dependencies`. Line tables and paths inside the modules stay.
    pub fn strip_debug_info(&mut self) {
        for function in &mut self.functions {
            function.debug_info = None;
            function.dependencies.clear();
        }
    }

    /// Removes all reflection data.
    pub fn strip_reflection(&mut self) {
        self.layout.forget_reflection();
        self.functions.iter_mut().for_each(|function| function.reflection_data = None);
    }

    /// Gives each kernel, visible function and dynamic export the reflection data of
    /// [`Function::derive_reflection`]. Other functions keep what they have.
    ///
    /// # Errors
    /// Those of [`Reflection::derive`](crate::reflection::Reflection::derive). The library is then unchanged.
    pub fn derive_reflection(&mut self) -> Result<()> {
        let mut derived = Vec::new();
        for indices in self.functions_by_module() {
            let mut parsed = None;
            // Like Apple's linker, store once what several functions of a module have in common.
            let mut previous = Bytes::default();
            for index in indices {
                let function = &self.functions[index];
                if ![FunctionType::KERNEL, FunctionType::VISIBLE, FunctionType::UNQUALIFIED]
                    .contains(&function.function_type)
                {
                    continue;
                }
                let module = match &parsed {
                    Some(module) => module,
                    None => parsed.insert(derive::parse(function.module.bytes()).map_err(function.blame())?),
                };
                let data = function.derive_from(module)?.encode().map_err(function.blame())?;
                if function.reflection_data.as_deref() != Some(&data) {
                    if *previous != *data {
                        previous = data.into();
                    }
                    derived.push((index, previous.clone()));
                }
            }
        }
        for (index, data) in derived {
            self.functions[index].reflection_data = Some(data);
        }
        Ok(())
    }

    /// For each distinct module, in order of first use, the indices of the functions that share it.
    pub(crate) fn functions_by_module(&self) -> Vec<Vec<usize>> {
        let (mut positions, mut groups) = (HashMap::new(), Vec::<Vec<_>>::new());
        for (index, function) in self.functions.iter().enumerate() {
            let position = *positions.entry(function.module.bytes.identity()).or_insert(groups.len());
            groups.resize_with(groups.len().max(position + 1), Vec::new);
            groups[position].push(index);
        }
        groups
    }

    fn index_of(&self, name: &str) -> Result<usize> {
        let index = self.functions.iter().position(|function| function.name == name);
        index.ok_or_else(|| Error::invalid(format!("the library has no function `{name}`")))
    }

    /// Copies in what `functions` need of `other`, and points them at the copies.
    fn adopt(&mut self, other: &Library, functions: &mut [Function]) {
        if functions.is_empty() {
            return;
        }
        let mut new_ids = HashMap::new();
        for function in functions {
            function.source_id = function.source_id.take().and_then(|id| {
                let sources = other.sources.as_ref()?;
                let adopt = |id: &String| Some(self.adopt_archive(sources, sources.archive(id)?));
                new_ids.entry(id).or_insert_with_key(adopt).clone()
            });
        }
        for name in other.dynamic_header.iter().flat_map(|header| &header.linked_libraries) {
            let linked = &mut self.dynamic_header.get_or_insert_default().linked_libraries;
            if !linked.contains(name) {
                linked.push(name.clone());
            }
        }
        let present: HashSet<_> = self.imports.iter().map(|import| import.name.clone()).collect();
        self.imports.extend(other.imports.iter().filter(|import| !present.contains(&import.name)).cloned());
    }

    /// Returns the id that the archive has here.
    fn adopt_archive(&mut self, from: &Sources, archive: &SourceArchive) -> String {
        let has_directory = self.header.file_version >= crate::Header::FIRST_WITH_PLATFORM;
        let sources = self.sources.get_or_insert_with(|| Sources {
            link_options: from.link_options.clone(),
            working_directory: has_directory.then(|| from.working_directory.clone().unwrap_or_default()),
            archives: Vec::new(),
        });
        if let Some(same) = sources.archives.iter().find(|present| present.data == archive.data) {
            return same.id.clone();
        }
        let taken: HashSet<_> = sources.archives.iter().map(|archive| &archive.id).collect();
        let (mut id, mut next) = (archive.id.clone(), taken.len());
        while taken.contains(&id) {
            (id, next) = (next.to_string(), next + 1);
        }
        sources.archives.push(SourceArchive { id: id.clone(), ..archive.clone() });
        id
    }
}

/// Fails if one of the `new` functions has the name of an `old` one, or of another new one.
pub(crate) fn check_names<'a>(old: impl Iterator<Item = &'a Function>, new: &'a [Function]) -> Result<()> {
    let mut names: HashSet<_> = old.map(|function| &function.name).collect();
    new.iter()
        .find(|function| !names.insert(&function.name))
        .map_or(Ok(()), |function| Err(taken(&function.name)))
}

fn taken(name: &str) -> Error {
    Error::invalid(format!("the library already has a function `{}`", name.escape_debug()))
}
